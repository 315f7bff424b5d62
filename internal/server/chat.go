package server

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"fullstep/internal/progress"
)

// chatFields is a set of those parts of a chat request that some servers refuse.
type chatFields uint32

const (
	extraFields      chatFields = 1 << iota // top_k and the penalties, most of which OpenAI does not define
	maxTokensField                          // OpenAI's reasoning models take max_completion_tokens instead
	temperatureField                        // and they take only their own temperature
	topPField
)

type chatMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type chatRequest struct {
	Model               string        `json:"model"`
	Messages            []chatMessage `json:"messages"`
	Seed                uint64        `json:"seed"`
	Stop                []string      `json:"stop,omitempty"`
	MaxTokens           int           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int           `json:"max_completion_tokens,omitempty"`
	Temperature         *float64      `json:"temperature,omitempty"`
	TopP                *float64      `json:"top_p,omitempty"`
	TopK                int           `json:"top_k,omitempty"`
	*penalties
}

func newChatRequest(s Sampling, text string, without chatFields) chatRequest {
	request := chatRequest{Model: s.Model, Messages: []chatMessage{{"user", text}}, Seed: seed(s.Seed), Stop: s.Stop}
	if without&extraFields == 0 {
		request.TopK = allTokens
		request.penalties = &noPenalties
	}
	if without&maxTokensField == 0 {
		request.MaxTokens = s.MaxTokens
	} else {
		request.MaxCompletionTokens = s.MaxTokens
	}
	if without&temperatureField == 0 {
		request.Temperature = &s.Temperature
	}
	if without&topPField == 0 {
		request.TopP = &s.TopP
	}
	return request
}

// refusedFields says what to leave out after an error. Not every server names an unknown field, so any refusal costs the extra ones.
func refusedFields(err error) chatFields {
	refused, _ := errors.AsType[refusal](err)
	if refused.code != http.StatusBadRequest && refused.code != http.StatusUnprocessableEntity {
		return 0
	}
	fields := extraFields
	if strings.Contains(refused.text, "max_completion_tokens") {
		fields |= maxTokensField
	}
	if !strings.Contains(refused.text, "support") { // some servers quote the whole request, whatever is wrong with it
		return fields
	}
	if strings.Contains(refused.text, "temperature") {
		fields |= temperatureField
	}
	if strings.Contains(refused.text, "top_p") {
		fields |= topPField
	}
	return fields
}

// Chat answers each message with the server's own template, for a model whose files are not at hand.
// A field that the server refuses is left out from then on.
func (c *Client) Chat(ctx context.Context, sampling Sampling, messages []string) ([]Reply, error) {
	return Each(ctx, c, messages, func(ctx context.Context, text string) (Reply, error) { return c.chat(ctx, sampling, text) })
}

func (c *Client) chat(ctx context.Context, sampling Sampling, text string) (Reply, error) {
	for {
		without := chatFields(c.refuses.Load())
		replies, err := c.generate(ctx, "/chat/completions", newChatRequest(sampling, text, without), &sampling, 0)
		if err == nil {
			return replies[0], nil
		}
		refused := refusedFields(err) &^ without
		if refused == 0 {
			return Reply{}, err
		}
		known := chatFields(c.refuses.Or(uint32(refused)))
		if refused&^known&temperatureField != 0 {
			progress.Warnf("%s takes no temperature, so its replies are sampled at its own, and may differ from run to run", c.Flag)
		}
	}
}

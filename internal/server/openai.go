package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// Sampling is sent whole, since servers' defaults differ and vLLM's come from the model's files.
type Sampling struct {
	Model       string   `json:"model"`
	MaxTokens   int      `json:"max_tokens"`
	Temperature float64  `json:"temperature"`
	TopP        float64  `json:"top_p"`
	Seed        uint64   `json:"seed"`
	Stop        []string `json:"stop,omitempty"`
}

// penalties are the settings beyond Sampling that change what a model writes.
type penalties struct {
	MinP       float64 `json:"min_p"`
	Presence   float64 `json:"presence_penalty"`
	Frequency  float64 `json:"frequency_penalty"`
	Repetition float64 `json:"repetition_penalty"`
	Repeat     float64 `json:"repeat_penalty"` // llama.cpp's name
}

var noPenalties = penalties{Repetition: 1, Repeat: 1}

// Request asks for continuations of a prompt. It goes as ids, so that the server adds no start token and
// takes none of a user's text for a control token.
type Request struct {
	Sampling
	Prompt  []int32 `json:"prompt"`
	N       int     `json:"n"`
	TopK    int     `json:"top_k"` // 0 for all
	StopIDs []int32 `json:"stop_token_ids,omitempty"`
}

// allTokens is the servers' top_k for no limit.
const allTokens = -1

// Reply is one continuation.
type Reply struct {
	Text   string
	CutOff bool // it was truncated
	NoRoom bool // the server's context has no room for it, so nothing was generated
}

// Blank reports whether the reply has nothing but white space.
func (r Reply) Blank() bool { return strings.TrimSpace(r.Text) == "" }

type response struct {
	Choices []struct {
		Text         string
		Message      struct{ Content string }
		FinishReason string `json:"finish_reason"`
	}
	Usage struct {
		PromptTokens int `json:"prompt_tokens"`
	}
}

// hasVersion matches an address with a version in its path, such as /v1, /api/v4 or /v1beta/openai.
var hasVersion = regexp.MustCompile(`://[^/]+.*/v\d\w*(/|$)`)

// prefixes lists what may go between the address and a path of the protocol, the likelier first.
func (c *Client) prefixes() []string {
	switch known := c.prefix.Load(); {
	case known != nil:
		return []string{*known}
	case strings.HasSuffix(c.URL, "/v1"):
		return []string{""}
	case hasVersion.MatchString(c.URL):
		return []string{"", "/v1"}
	}
	return []string{"/v1", ""}
}

// callAPI is Call for OpenAI's protocol. The address may be a base URL as OpenAI's clients take it, or lack its "/v1".
func (c *Client) callAPI(ctx context.Context, path string, request, reply any) error {
	var first error
	for _, prefix := range c.prefixes() {
		err := c.Call(ctx, prefix+path, request, reply)
		if err == nil {
			c.prefix.Store(&prefix)
		}
		if refused, _ := errors.AsType[refusal](err); refused.code != http.StatusNotFound {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

var (
	// tooLong is what the servers' refusals of a long prompt have in common.
	tooLong = regexp.MustCompile(`(?i)context[ _](length|size)|maximum model length`)
	// contextLength finds the limit in such a refusal.
	contextLength = regexp.MustCompile(`(?i)(?:context[ _](?:length|size)|model length)\D{1,12}(\d+)`)
	// aboutChoices tells a refusal of "n" from a failure, since llama.cpp answers both with 500.
	aboutChoices = regexp.MustCompile(`(?i)completion choice|n_cmpl`)
	// refusesIDs matches Ollama's refusal of a prompt that is not a string.
	refusesIDs = regexp.MustCompile(`(?i)cannot unmarshal array into .*\.prompt of type string`)
)

// checkGenerated refuses a generation that the server gave up, so that Call asks again.
func checkGenerated(text []byte) error {
	var r response
	_ = json.Unmarshal(text, &r) // Call reports what is not JSON
	for _, choice := range r.Choices {
		if choice.FinishReason == "abort" || choice.FinishReason == "error" {
			return fmt.Errorf("it ended a reply with %q", choice.FinishReason)
		}
	}
	return nil
}

// generate posts a request that has sampling in it. Where prompt and reply would pass the server's
// context, it asks for as many tokens as there is room for. PromptTokens is 0 if it is not known.
func (c *Client) generate(ctx context.Context, path string, request any, sampling *Sampling, promptTokens int) ([]Reply, error) {
	const mostClamps = 2 // some servers keep the last position free
	for clamps := 0; ; clamps++ {
		var r response
		err := c.callAPI(ctx, path, request, &r)
		if err == nil {
			return c.replies(ctx, path, r)
		}
		refused, _ := errors.AsType[refusal](err)
		if refused.code != http.StatusBadRequest || !tooLong.MatchString(refused.text) {
			return nil, err
		}
		room := 0
		if limit := contextLength.FindStringSubmatch(refused.text); limit != nil && promptTokens > 0 {
			length, _ := strconv.Atoi(limit[1]) // only digits
			room = min(length-promptTokens, sampling.MaxTokens-1)
		}
		c.warning.Do(func() {
			progress.Warnf("%s has too little room for some prompts and their replies: %q", c.Flag, refused.text)
		})
		if room <= 0 || clamps == mostClamps {
			return []Reply{{CutOff: true, NoRoom: true}}, nil
		}
		sampling.MaxTokens = room
	}
}

func (c *Client) replies(ctx context.Context, path string, r response) (replies []Reply, err error) {
	if len(r.Choices) == 0 {
		return nil, c.explain(ctx, c.prefixes()[0]+path, c.unexpected([]byte(`it has no "choices"`)))
	}
	for _, choice := range r.Choices {
		replies = append(replies, Reply{Text: choice.Text + choice.Message.Content, CutOff: choice.FinishReason != "stop"})
	}
	return replies, nil
}

// Model names the one model that the server has.
func (c *Client) Model(ctx context.Context) (string, error) {
	var listed struct{ Data []struct{ ID string } }
	if err := c.callAPI(ctx, "/models", nil, &listed); err != nil {
		return "", err
	}
	if len(listed.Data) != 1 {
		return "", input.Errorf("%s %s serves %d models; name one with %[1]s-model", c.Flag, c.URL, len(listed.Data))
	}
	return listed.Data[0].ID, nil
}

// CountTokens says how many tokens the server makes of a text, or 0 if it does not say.
func (c *Client) CountTokens(ctx context.Context, model, text string) (int, error) {
	var r response
	err := c.callAPI(ctx, "/completions", struct {
		Sampling
		Prompt string `json:"prompt"`
	}{Sampling{Model: model, MaxTokens: 1, TopP: 1}, text}, &r)
	return r.Usage.PromptTokens, err
}

// seed fits every server's range. llama.cpp's has 32 bits, of which all ones means a random seed.
func seed(n uint64) uint64 { return n % (1 << 31) }

// Complete gives each request its N continuations. From a server that ignores or refuses "n", it asks
// for them one by one.
func (c *Client) Complete(ctx context.Context, requests []Request) ([][]Reply, error) {
	replies := make([][]Reply, len(requests))
	for {
		var owners []int // for each call, the index of its request
		var calls []Request
		for i, request := range requests {
			for _, call := range c.remainingCalls(request, len(replies[i])) {
				owners = append(owners, i)
				calls = append(calls, call)
			}
		}
		if calls == nil {
			return replies, nil
		}
		got, err := Each(ctx, c, calls, c.complete)
		if err != nil {
			return nil, err
		}
		for n, i := range owners {
			replies[i] = append(replies[i], got[n]...)
		}
	}
}

// remainingCalls asks for a request's continuations after the first done: in one call, or in one call each.
func (c *Client) remainingCalls(request Request, done int) []Request {
	perCall := request.N - done
	if c.oneChoice.Load() {
		perCall = 1
	}
	var calls []Request
	for next := done; next < request.N; next += perCall {
		call := request
		call.N = perCall
		call.Seed = seed(request.Seed + uint64(next))
		call.TopK = cmp.Or(request.TopK, allTokens)
		calls = append(calls, call)
	}
	return calls
}

func (c *Client) complete(ctx context.Context, request Request) ([]Reply, error) {
	body := struct {
		Request
		penalties
	}{request, noPenalties}
	replies, err := c.generate(ctx, "/completions", &body, &body.Sampling, len(request.Prompt))
	if err == nil && replies[0].NoRoom {
		return slices.Repeat(replies, request.N), nil
	}
	refused, _ := errors.AsType[refusal](err)
	ignoresN := err == nil && len(replies) < request.N
	mayRefuseN := refused.code == http.StatusBadRequest || refused.code == http.StatusInternalServerError && aboutChoices.MatchString(refused.text)
	if request.N > 1 && (ignoresN || mayRefuseN && !c.manyChoices.Load()) {
		c.oneChoice.Store(true)
		return replies, nil // Complete asks again for the rest
	}
	if err == nil && request.N > 1 {
		c.manyChoices.Store(true)
	}
	return replies[:min(len(replies), request.N)], err
}

// Each does the calls as many at a time as the client allows, and stops at the first failure.
func Each[In, Out any](ctx context.Context, c *Client, calls []In, do func(context.Context, In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(calls))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.Concurrency)
	waiting := progress.Wait("a reply from " + c.Flag + " " + c.URL)
	defer waiting.Done()
	for i, call := range calls {
		group.Go(func() (err error) {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			results[i], err = do(ctx, call)
			waiting.Restart()
			return err
		})
	}
	return results, group.Wait()
}

package server

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/input"
)

// fake counts its calls from 1.
func fake(t *testing.T, handle func(call int, w http.ResponseWriter, r *http.Request)) *Client {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(int(calls.Add(1)), w, r) }))
	t.Cleanup(server.Close)
	c, err := New(Options{Flag: "--generator", URL: server.URL + "/", KeyVariable: "TEST_KEY", Concurrency: 3, Timeout: time.Minute, Retries: 3})
	require.NoError(t, err)
	c.http.RetryWaitMin = time.Millisecond
	return c
}

func say(w http.ResponseWriter, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

const oneChoice = `{"choices": [{"text": "ok", "finish_reason": "stop"}]}`

func TestEverySampleArrivesWhateverAServerMakesOfN(t *testing.T) {
	for _, manner := range []string{"honours", "ignores", "refuses"} {
		var busy, most, calls atomic.Int32
		c := fake(t, func(_ int, w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			if now := busy.Add(1); now > most.Load() {
				most.Store(now)
			}
			defer busy.Add(-1)
			time.Sleep(2 * time.Millisecond)
			var request Request
			assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
			assert.Equal(t, "/v1/completions", r.URL.Path)
			assert.Equal(t, -1, request.TopK)
			if manner == "refuses" && request.N > 1 {
				http.Error(w, "only one choice is allowed", http.StatusBadRequest)
				return
			} else if manner == "ignores" {
				request.N = 1
			}
			var choices []string
			for i := range request.N {
				choices = append(choices, fmt.Sprintf(`{"text": "%d/%d", "finish_reason": "length"}`, request.Prompt[0], int(request.Seed)+i))
			}
			say(w, `{"choices": [%s]}`, strings.Join(choices, ","))
		})
		replies, err := c.Complete(t.Context(), slices.Repeat([]Request{{Prompt: []int32{7}, N: 3}, {Prompt: []int32{8}, N: 1}}, 4))
		require.NoError(t, err)
		assert.Equal(t, slices.Repeat([][]Reply{{{"7/0", true, false}, {"7/1", true, false}, {"7/2", true, false}}, {{"8/0", true, false}}}, 4), replies, manner)
		assert.LessOrEqual(t, most.Load(), int32(3))
		assert.EqualValues(t, map[string]int{"honours": 8, "ignores": 16, "refuses": 20}[manner], calls.Load())
	}
}

func TestPassingFaultsAreWaitedOut(t *testing.T) {
	var limited time.Time
	c := fake(t, func(call int, w http.ResponseWriter, r *http.Request) {
		switch call {
		case 1:
			limited = time.Now()
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case 2: // a reply that breaks off
			assert.GreaterOrEqual(t, time.Since(limited), time.Second)
			w.Header().Set("Content-Length", "1000")
			say(w, "%s", oneChoice[:20])
		case 3: // silence
			_ = json.NewDecoder(r.Body).Decode(new(Request))
			<-r.Context().Done()
		default:
			say(w, oneChoice)
		}
	})
	c.http.HTTPClient.Timeout = time.Second
	replies, err := c.Complete(t.Context(), []Request{{N: 1}})
	require.NoError(t, err)
	assert.Equal(t, [][]Reply{{{"ok", false, false}}}, replies)
}

func TestLastingFaultsAreNamedAndTheKeyNeverIs(t *testing.T) {
	t.Setenv("TEST_KEY", "sk-secret")
	for _, c := range []struct {
		code       int
		body, told string
		bad        bool
	}{
		{401, "wrong key %s", `wrong key Bearer [key]"; put its key in TEST_KEY`, true},
		{503, "loading %s", "no answer in 4 tries", false},
		{200, "<html>%s", "not the protocol's JSON", true},
		{200, `{"error": "%s"}`, "has no", true},
		{400, "json: cannot unmarshal array into Go struct field CompletionRequest.prompt of type string%.0s", "Ollama can be a --teacher but no generator", true},
		{408, "%s", "no answer in 4 tries", false},
		{307, "%s", "307", true},
	} {
		_, err := fake(t, func(_ int, w http.ResponseWriter, r *http.Request) {
			assert.NotEqual(t, "/elsewhere", r.URL.Path)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.code)
			say(w, c.body, r.Header.Get("Authorization"))
		}).Chat(t.Context(), Sampling{}, []string{"hello"})
		require.ErrorContains(t, err, c.told)
		assert.NotContains(t, err.Error(), "sk-secret")
		assert.Equal(t, c.bad, input.IsBad(err))
	}
	for _, address := range []string{"http://me:sk-secret@127.0.0.1", "http://127.0.0.1/?key=sk-secret", "127.0.0.1:8000"} {
		err := CheckURL("--generator", address)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "sk-secret")
	}
}

func TestAPromptTooLongForTheServerCostsOnlyItself(t *testing.T) {
	replies, err := fake(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		var request Request
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
		if request.N == 2 {
			http.Error(w, "request (9000 tokens) exceeds the available context size", http.StatusBadRequest)
		} else {
			say(w, oneChoice)
		}
	}).Complete(t.Context(), []Request{{N: 2}, {N: 1}})
	require.NoError(t, err)
	assert.Equal(t, [][]Reply{{{"", true, true}, {"", true, true}}, {{Text: "ok"}}}, replies)
}

func TestAReplyThatWasGivenUpIsAskedForAgainAndOneWithoutAReasonIsTruncated(t *testing.T) {
	c := fake(t, func(call int, w http.ResponseWriter, _ *http.Request) {
		reason := `"abort"`
		if call == 2 {
			reason = "null"
		}
		say(w, `{"choices": [{"text": "%d", "finish_reason": %s}]}`, call, reason)
	})
	replies, err := c.Complete(t.Context(), []Request{{N: 1}})
	require.NoError(t, err)
	assert.Equal(t, [][]Reply{{{Text: "2", CutOff: true}}}, replies)

	_, err = c.Complete(t.Context(), []Request{{N: 1}})
	require.ErrorContains(t, err, `no answer in 4 tries (it ended a reply with "abort")`)
	assert.False(t, input.IsBad(err))
}

func TestAReplyIsClampedToTheServersContext(t *testing.T) {
	for _, most := range []int{7, 6} { // some keep the last position free
		replies, err := fake(t, func(_ int, w http.ResponseWriter, r *http.Request) {
			var request Request
			assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
			if request.MaxTokens > most {
				http.Error(w, "This model's maximum context length is 10 tokens. However, you requested 103 tokens", http.StatusBadRequest)
				return
			}
			say(w, `{"choices": [{"text": "%d", "finish_reason": "stop"}]}`, request.MaxTokens)
		}).Complete(t.Context(), []Request{{Sampling: Sampling{MaxTokens: 100}, Prompt: []int32{1, 2, 3}, N: 1}})
		require.NoError(t, err)
		assert.Equal(t, [][]Reply{{{Text: fmt.Sprint(most)}}}, replies)
	}
}

func TestALastingFailureIsNotTakenForARefusalOfN(t *testing.T) {
	for message, refusesN := range map[string]bool{`out of memory\n`: false, "Only one completion choice is allowed": true} {
		c := fake(t, func(_ int, w http.ResponseWriter, r *http.Request) {
			var request Request
			assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
			if request.N > 1 {
				http.Error(w, message, http.StatusInternalServerError)
				return
			}
			say(w, oneChoice)
		})
		_, err := c.Complete(t.Context(), []Request{{N: 2}})
		assert.Equal(t, refusesN, err == nil, message)
	}
}

func TestATimeoutAndHalfAReplyAreTriedAgain(t *testing.T) {
	replies, err := fake(t, func(call int, w http.ResponseWriter, _ *http.Request) {
		switch call {
		case 1:
			w.WriteHeader(http.StatusRequestTimeout)
		case 2:
			say(w, "%s", oneChoice[:20])
		case 3:
			w.(http.Flusher).Flush() // headers without a length, and then nothing
		default:
			say(w, oneChoice)
		}
	}).Complete(t.Context(), []Request{{N: 1}})
	require.NoError(t, err)
	assert.Equal(t, [][]Reply{{{Text: "ok"}}}, replies)
}

func TestAnAddressMayBeAnyBaseURL(t *testing.T) {
	for _, c := range []struct {
		given, served string
		misses        int
	}{
		{"", "/v1", 0}, {"/v1", "/v1", 0}, {"/proxy", "/proxy/v1", 0}, {"/v1beta/openai", "/v1beta/openai", 0}, {"/api/v4", "/api/v4", 0},
		{"/openai", "/openai", 1}, {"/v2/pod", "/v2/pod/v1", 1},
	} {
		var misses atomic.Int32
		client := fake(t, func(_ int, w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != c.served+"/chat/completions" {
				misses.Add(1)
				http.NotFound(w, r)
				return
			}
			say(w, oneChoice)
		})
		client.URL += c.given
		for range 2 {
			_, err := client.Chat(t.Context(), Sampling{}, []string{"hello"})
			require.NoError(t, err, c.given)
		}
		assert.EqualValues(t, c.misses, misses.Load(), c.given)
	}
}

func TestNoPenaltyIsLeftToTheServer(t *testing.T) {
	c := fake(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for _, field := range []string{`"temperature":0,`, `"top_k":-1`, `"min_p":0`, `"presence_penalty":0`, `"frequency_penalty":0`, `"repetition_penalty":1`} {
			assert.Contains(t, string(body), field, r.URL.Path)
		}
		say(w, oneChoice)
	})
	_, err := c.Complete(t.Context(), []Request{{N: 1}})
	require.NoError(t, err)
	_, err = c.Chat(t.Context(), Sampling{}, []string{"hello"})
	require.NoError(t, err)
}

func TestAChatDoesWithoutTheFieldsThatAReasoningModelRefuses(t *testing.T) {
	var refusals atomic.Int32
	c := fake(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for field, message := range map[string]string{
			"_penalty":    "Unknown parameter",
			"max_tokens":  "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
			"temperature": "'temperature' does not support 0 with this model.",
			"top_p":       "'top_p' is not supported with this model.",
		} {
			if strings.Contains(string(body), field) {
				refusals.Add(1)
				http.Error(w, message, http.StatusBadRequest)
				return
			}
		}
		assert.Contains(t, string(body), `"max_completion_tokens":9`)
		say(w, oneChoice)
	})
	for range 2 {
		refusals.Store(0)
		replies, err := c.Chat(t.Context(), Sampling{MaxTokens: 9}, []string{"a", "b", "c", "d"})
		require.NoError(t, err)
		assert.Equal(t, slices.Repeat([]Reply{{Text: "ok"}}, 4), replies)
	}
	assert.Zero(t, refusals.Load(), "what was refused is not sent again")
}

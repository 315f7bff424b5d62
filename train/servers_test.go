package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
)

// dropConnection is the reply that makes a fake server hang up.
const dropConnection = "(drop the connection)"

// fakeServer speaks OpenAI's API for one model. It calls reply with a chat's first message, or with a prompt's token ids.
func fakeServer(t *testing.T, reply func(message string, ids []int32) string) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/models" {
			_, _ = w.Write([]byte(`{"data": [{"id": "served"}]}`))
			return
		}
		var request struct {
			Model    string
			Prompt   json.RawMessage
			Messages []data.Message
		}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
		assert.Equal(t, "served", request.Model)
		var ids []int32
		var text string
		if request.Messages != nil {
			text = reply(request.Messages[0].Content, nil)
		} else if err := json.Unmarshal(request.Prompt, &ids); err == nil {
			text = reply("", ids)
		}
		if text == dropConnection {
			panic(http.ErrAbortHandler)
		}
		quoted, _ := json.Marshal(text) // a string cannot fail
		_, _ = fmt.Fprintf(w, `{"choices": [{"text": %s, "finish_reason": "stop"}]}`, quoted)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestAGeneratorContinuesOurOwnPrompt(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	encoder, err := data.NewEncoder(filepath.Join(model, "final"), data.Format{})
	require.NoError(t, err)
	generator := fakeServer(t, func(_ string, ids []int32) string {
		if encoder.Decode(ids) == "<|user|>1+1+1?<|assistant|>Step 1: 2\n" {
			return "The answer is: 3"
		}
		return "The answer is: 0"
	})
	solutions := write(t, "s.jsonl", `{"question": "1+1+1?", "answer": 3, "completion": "Step 1: 2\nStep 2: 4\nThe answer is: 4"}`)
	p := succeed(t, "label --method rollout --samples 3 --model", model, "--generator", generator.URL, "--data", solutions, shortCompletions)
	assert.Contains(t, p.stdout.String(), `"labels":[true,false,false]`)
	assert.NotContains(t, p.stderr.String(), "device:")
}

func TestLosingTheGeneratorPausesTheRun(t *testing.T) {
	t.Parallel()
	problems := write(t, "p.jsonl", slices.Repeat([]string{`{"question": "1?", "answer": 3}`}, 3)...)
	out := tempPath(t, "samples")
	const key = "sk-secret"
	sample := func(generator *httptest.Server) *process {
		p := command(t.Context(), "sample --samples 512 --server-retries 0 --model", tinyModel(t), "--data", problems, shortCompletions,
			"--out", out, "--generator", generator.URL)
		p.Env = append(p.Env, "FULLSTEP_GENERATOR_KEY="+key)
		return p
	}

	var calls atomic.Int32
	paused := sample(fakeServer(t, func(string, []int32) string {
		if calls.Add(1) > 1024 {
			return dropConnection
		}
		return "The answer is: 3"
	}))
	require.Error(t, paused.Run())
	assert.Regexp(t, "--generator .* gave no answer in 1 tries .* the same command goes on", paused.stderr.String())
	assert.NotContains(t, paused.stderr.String(), key)
	assert.NotContains(t, read(t, out+".partial", "stage.json"), key)

	resumed := sample(fakeServer(t, func(string, []int32) string { return "The answer is: 0" }))
	require.NoError(t, resumed.Run(), &resumed.stderr)
	assert.Equal(t, 1024, slices.Index(column[bool](t, out, "correct"), false), "the first server's samples were kept")
}

func TestAGeneratorWithAnotherTokenizerIsRefused(t *testing.T) {
	t.Parallel()
	generator := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"usage": {"prompt_tokens": 40}}`))
	}))
	defer generator.Close()
	message := refuse(t, "solve --generator-model m --model", tinyModel(t), "--generator", generator.URL, "--data", sumProblems(t), shortCompletions)
	assert.Contains(t, message, "makes 40 tokens")
}

func TestAnLLMJudgesUnreadableVerdictIsRetriedAndThenCounted(t *testing.T) {
	t.Parallel()
	replies := []string{"Step 1: Sound. Verdict: good", "Step 2: It slips. Verdict: bad", "I cannot say."}
	var calls atomic.Int32
	judge := fakeServer(t, func(prompt string, _ []int32) string {
		assert.Contains(t, prompt, "must not give away: 3")
		call := calls.Add(1)
		return replies[call-1]
	})
	solutions := write(t, "s.jsonl", `{"question": "q", "answer": 3, "completion": "a\nb\nc"}`)
	p := succeed(t, "label --judge teacher --teacher", judge.URL, "--data", solutions)
	assert.Contains(t, p.stdout.String(), `"labels":[true,false,null],"rationales":["Sound.","It slips.",""],"labelled_by":"model"`)
	assert.Contains(t, p.stderr.String(), "1 of 3 steps got no readable verdict in 3 tries")
}

func TestATeacherWritesQuestionsThatNeedOnlyDocuments(t *testing.T) {
	t.Parallel()
	teacher := fakeServer(t, func(prompt string, _ []int32) string {
		if strings.Contains(prompt, "Passage 1 (Red)") {
			return "**Question:** Where is the maker of Red from?\nAnswer: Oslo\nSearch 1: Red\nFact 1: Ann Lee made it."
		}
		return "Question: Which is it, then?\nAnswer: something made up"
	})
	documents := filepath.Dir(write(t, "notes.md", "# Red", "Red is by Ann Lee.", "# Ann Lee", "Ann Lee is from Oslo.", "# Moss", "It grows."))
	index := tempPath(t, "index")
	succeed(t, "index", documents, "--out", index)
	assert.Contains(t, stderrOf(t, "index", documents, "--out", index), "up to date")

	questions := tempPath(t, "questions")
	assert.Contains(t, stderrOf(t, "questions --index", index, "--teacher", teacher.URL, "--out", questions), "questions: 1 from 3 passages")
	trajectories := stdoutOf(t, "sample --draw facts --passages 1 --index", index, "--data", questions)
	assert.Contains(t, trajectories, `<think>Ann Lee made it. I need to look up Ann Lee.</think>`)

	out := t.TempDir()
	message := refuse(t, "--recipe pro-step --model", tinyModel(t), "--documents", documents, "--teacher", teacher.URL, "--out", out)
	assert.Contains(t, message, "has 1 distinct problems")
	assert.Equal(t, read(t, questions), read(t, out, "questions/rows.jsonl"))
}

func TestWhatAServerNeverGeneratedIsNoWrongAnswerAndNoLabel(t *testing.T) {
	t.Parallel()
	silent := fakeServer(t, func(string, []int32) string { return "" })
	p := command(t.Context(), "eval --model", tinyModel(t), "--generator", silent.URL, "--data", sumProblems(t), shortCompletions)
	require.Error(t, p.Run())
	assert.Contains(t, p.stderr.String(), "wrote nothing for any of 64 prompts")

	cramped := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Prompt []int32 }
		if json.NewDecoder(r.Body).Decode(&request) != nil { // the check of the tokenizer sends text
			_, _ = w.Write([]byte("{}"))
			return
		}
		http.Error(w, "the maximum context length is 2 tokens", http.StatusBadRequest)
	}))
	defer cramped.Close()
	for _, verb := range [][]any{{"sample --data", sumProblems(t)}, {"label --method rollout --data", sampledSolutions(t)}} {
		assert.Contains(t, refuse(t, verb, "--generator-model m --model", tinyModel(t), "--generator", cramped.URL, shortCompletions), "--generator has no room")
	}
}

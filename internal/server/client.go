// Package server talks to the servers that a user names: OpenAI-compatible ones that generate, and
// any other that takes and gives JSON.
package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// Options says where a server is, and the limits on requests to it.
type Options struct {
	Flag        string // the flag that named the server, for messages
	URL         string
	KeyVariable string // the environment variable that may hold its key
	Concurrency int
	Timeout     time.Duration // for one try
	Retries     int
}

// Client is safe for concurrent use.
type Client struct {
	Options
	key       string
	http      *retryablehttp.Client
	warning   sync.Once
	lastPause struct { // that was announced
		sync.Mutex
		at     time.Time
		length time.Duration
	}
	oneChoice   atomic.Bool // the server has ignored or refused "n", so each request asks for one choice
	manyChoices atomic.Bool // it has honoured "n"

	prefix  atomic.Pointer[string] // what goes between URL and the paths of OpenAI's protocol, once that has worked
	refuses atomic.Uint32          // the chatFields that the server does not take
}

// CheckURL refuses an address that could carry a secret, since addresses are shown and saved.
func CheckURL(flag, address string) error {
	parsed, err := url.Parse(address)
	switch {
	case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return input.Errorf("%s is not a server's address; give one such as http://127.0.0.1:8000", flag)
	case parsed.User != nil || parsed.RawQuery != "":
		return input.Errorf("%s has a password or a query in it, which would be saved with the run; put the key in the environment, as --help says", flag)
	}
	return nil
}

// New contacts nothing yet. Pauses between tries double from half a second, or follow Retry-After.
func New(o Options) (*Client, error) {
	if err := CheckURL(o.Flag, o.URL); err != nil {
		return nil, err
	}
	o.URL = strings.TrimRight(o.URL, "/")
	o.Concurrency = max(1, o.Concurrency)
	client := retryablehttp.NewClient()
	client.Logger = nil
	client.ErrorHandler = retryablehttp.PassthroughErrorHandler
	client.CheckRetry = shouldRetry
	client.RetryMax = o.Retries
	client.RetryWaitMin = time.Second / 2
	client.HTTPClient.Timeout = o.Timeout
	client.HTTPClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // the key goes nowhere else
	c := &Client{Options: o, key: strings.TrimSpace(os.Getenv(o.KeyVariable)), http: client}
	client.Backoff = c.announcePause
	return c, nil
}

// shouldRetry adds a request that timed out to the usual reasons.
func shouldRetry(ctx context.Context, response *http.Response, err error) (bool, error) {
	if ctx.Err() == nil && response != nil && response.StatusCode == http.StatusRequestTimeout {
		return true, nil
	}
	return retryablehttp.DefaultRetryPolicy(ctx, response, err)
}

// announcePause is the usual back-off. Many requests fail together, so it speaks for one now and then.
func (c *Client) announcePause(shortest, longest time.Duration, try int, response *http.Response) time.Duration {
	pause := retryablehttp.DefaultBackoff(shortest, longest, try, response)
	failure := "gave no whole reply"
	if response != nil && response.StatusCode != http.StatusOK {
		failure = fmt.Sprint("answered ", response.StatusCode)
	}
	c.lastPause.Lock()
	defer c.lastPause.Unlock()
	if pause > c.lastPause.length || time.Since(c.lastPause.at) > 30*time.Second {
		c.lastPause.length = pause
		c.lastPause.at = time.Now()
		progress.Printf("%s %s %s; try %d of %d follows in %v", c.Flag, c.URL, failure, try+2, c.Retries+1, pause.Round(time.Millisecond))
	}
	return pause
}

// refusal is an answer other than 200.
type refusal struct {
	code int
	text string
}

func (r refusal) Error() string {
	return fmt.Sprintf("it answered %d %s: %q", r.code, http.StatusText(r.code), r.text)
}

// Call posts a request to a path, or gets the path if the request is nil, and decodes the reply.
// A reply that breaks off, or that the server gave up generating, is tried again.
func (c *Client) Call(ctx context.Context, path string, request, reply any) error {
	method := http.MethodGet
	var body any
	if request != nil {
		encoded, err := json.Marshal(request)
		if err != nil {
			return err
		}
		method = http.MethodPost
		body = encoded
	}
	call, err := retryablehttp.NewRequestWithContext(ctx, method, c.URL+path, body)
	if err != nil {
		return err
	}
	call.Header.Set("Content-Type", "application/json")
	if c.key != "" {
		call.Header.Set("Authorization", "Bearer "+c.key)
	}
	const longestReply = 256 << 20
	var text []byte
	call.SetResponseHandler(func(response *http.Response) (err error) {
		text, err = io.ReadAll(io.LimitReader(response.Body, longestReply))
		if err == nil && response.StatusCode == http.StatusOK {
			return cmp.Or(checkWhole(text, response.ContentLength), checkGenerated(text))
		}
		return err
	})
	response, err := c.http.Do(call)
	if response != nil {
		if response.StatusCode != http.StatusOK {
			rest, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // what could be read explains enough
			err = refusal{response.StatusCode, c.excerpt(append(text, rest...))}
		}
		_ = response.Body.Close() // only read from
	}
	if err == nil && json.Unmarshal(text, reply) != nil {
		err = c.unexpected(text)
	}
	return c.explain(ctx, path, err)
}

// checkWhole refuses JSON that stops short. HTTP cannot tell when a reply without a length breaks off, or when a proxy passes on half.
func checkWhole(text []byte, declaredLength int64) error {
	err := json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage))
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) && declaredLength < 0 {
		return errors.New("its reply broke off")
	}
	return nil
}

func (c *Client) unexpected(text []byte) error {
	return refusal{http.StatusOK, "not the protocol's JSON: " + c.excerpt(text)}
}

// excerpt leaves out the key, which some servers repeat in refusing it.
func (c *Client) excerpt(body []byte) string {
	const longest = 300
	text := strings.TrimSpace(string(body))
	if c.key != "" {
		text = strings.ReplaceAll(text, c.key, "[key]")
	}
	return text[:min(len(text), longest)]
}

func (c *Client) explain(ctx context.Context, path string, err error) error {
	refused, answered := errors.AsType[refusal](err)
	place := c.Flag + " " + c.URL + path
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case refused.code == http.StatusUnauthorized || refused.code == http.StatusForbidden:
		return input.Errorf("%s: %w; put its key in %s", place, err, c.KeyVariable)
	case answered && refusesIDs.MatchString(refused.text):
		return input.Errorf("%s: %w; it takes no prompt of token ids. Ollama can be a --teacher but no generator, so use vLLM, SGLang or llama.cpp", place, err)
	case answered && refused.code < 500 && refused.code != http.StatusTooManyRequests && refused.code != http.StatusRequestTimeout:
		return input.Errorf("%s: %w; check the address, the model's name and the server's context length", place, err)
	default:
		return fmt.Errorf("%s gave no answer in %d tries (%w). Check the server, or raise --server-timeout; with --out, the same command goes on from what was saved", place, c.Retries+1, err)
	}
}

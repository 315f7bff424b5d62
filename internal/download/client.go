package download

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"fullstep/internal/progress"
)

// A Client holds the limits on retries and waiting. Start from [Default].
type Client struct {
	Attempts int           // tries in a row that may fail without a new byte
	Backoff  time.Duration // the first pause between tries, doubled each time
	Stall    time.Duration // the silence after which a connection is dropped

	RateLimitWait time.Duration // the longest pause for the end of a rate limit's window
}

// Default gives up after 15 seconds of failures, but waits out a rate limit. The hub's windows are 5 minutes long.
func Default() Client {
	return Client{Attempts: 5, Backoff: time.Second, Stall: time.Minute, RateLimitWait: 6 * time.Minute}
}

// A StatusError is a server's refusal.
type StatusError struct {
	Code   int
	Header http.Header
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", e.Code, http.StatusText(e.Code))
}

// permanent marks an error after which a request is not retried.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

func retryable(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code >= 500 || status.Code == http.StatusTooManyRequests || status.Code == http.StatusRequestTimeout
	}
	return err != nil && !errors.As(err, new(permanent))
}

// Head returns the headers of address. It follows no redirect that leaves the host or describes the file,
// because the hub describes a large file in the answer that points to its storage.
func (c Client) Head(ctx context.Context, address, token string) (http.Header, error) {
	request, err := newRequest(ctx, http.MethodHead, address, token)
	if err != nil {
		return nil, err
	}
	var header http.Header
	request.SetResponseHandler(func(response *http.Response) error {
		if response.StatusCode >= 400 {
			return &StatusError{response.StatusCode, response.Header}
		}
		header = response.Header
		if response.StatusCode != http.StatusOK {
			header.Del("Content-Length") // it is the length of the redirect
		}
		return nil
	})
	err = c.send(request, nil)
	return header, err
}

// Retry is for a library's function that makes its own request, which retryablehttp therefore cannot
// repeat. It calls that until it succeeds, giving each call the Stall time.
func (c Client) Retry(ctx context.Context, call func(context.Context) error) error {
	for attempt := 0; ; attempt++ {
		limited, cancel := context.WithTimeoutCause(ctx, c.Stall, errStalled)
		err := call(limited)
		cancel()
		if !retryable(err) || attempt+1 >= c.Attempts {
			return explain(ctx, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(c.Backoff << attempt):
		}
	}
}

func newRequest(ctx context.Context, method, address, token string) (*retryablehttp.Request, error) {
	request, err := retryablehttp.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "fullstep")
	request.Header.Set("Accept-Encoding", "identity") // sizes and ranges must count the file's own bytes
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request, nil
}

// send repeats a request until its response handler, which also judges the status, accepts a response.
// beforeRetry may be nil.
func (c Client) send(request *retryablehttp.Request, beforeRetry retryablehttp.PrepareRetry) error {
	client := &retryablehttp.Client{
		HTTPClient:   &http.Client{Transport: stallTransport{c.Stall}, CheckRedirect: checkRedirect},
		RetryMax:     c.Attempts - 1,
		RetryWaitMin: c.Backoff,
		RetryWaitMax: c.Backoff << max(c.Attempts-2, 0), // the pause before the last try
		Backoff:      c.pause,
		CheckRetry: func(ctx context.Context, _ *http.Response, err error) (bool, error) {
			return retryable(err) && ctx.Err() == nil, nil
		},
		PrepareRetry: beforeRetry,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
	response, err := client.Do(request)
	if response != nil {
		_ = response.Body.Close() // only read from
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		// Only the host is named: a redirect's address carries a signature.
		err = fmt.Errorf("%s: %w", request.URL.Host, failure.Err)
	}
	return explain(request.Context(), err)
}

// windowEnd finds the seconds until a spent quota is renewed, in a RateLimit header such as "api";r=0;t=55.
var windowEnd = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d{1,6})`)

// pause is the time before the next try. Only a rate limit makes it longer than longest, and that is announced.
func (c Client) pause(first, longest time.Duration, attempt int, response *http.Response) time.Duration {
	asked := retryablehttp.DefaultBackoff(first, longest, attempt, response) // which follows Retry-After
	if response == nil || response.StatusCode != http.StatusTooManyRequests {
		return min(asked, longest)
	}
	if match := windowEnd.FindStringSubmatch(response.Header.Get("RateLimit")); match != nil {
		seconds, _ := strconv.Atoi(match[1])                     // only digits
		asked = max(asked, time.Duration(seconds+1)*time.Second) // the header rounds down
	}
	pause := min(asked, max(longest, c.RateLimitWait))
	if pause > longest {
		progress.Printf("%s has had too many requests; the next try follows in %v", response.Request.URL.Host, pause.Round(time.Second))
	}
	return pause
}

// explain adds the remedy to the error of the last try.
func explain(ctx context.Context, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case retryable(err):
		return fmt.Errorf("%w; check the network and run the command again, which continues from here", err)
	}
	return err
}

// checkRedirect is stricter than net/http, which would pass the token to subdomains and other ports.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= 10 {
		return permanent{errors.New("too many redirects")}
	}
	if next.Method == http.MethodHead && next.Response.Header.Get("X-Linked-Etag") != "" {
		return http.ErrUseLastResponse // the storage's own Etag is no checksum of the file
	}
	if first := earlier[0].URL; next.URL.Host == first.Host && next.URL.Scheme == first.Scheme {
		return nil
	}
	if next.Method == http.MethodHead {
		return http.ErrUseLastResponse
	}
	next.Header.Del("Authorization")
	return nil
}

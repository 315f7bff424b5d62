package download

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// A Client says how patient to be. Start from [Default].
type Client struct {
	Attempts int           // tries in a row that may fail without a new byte
	Backoff  time.Duration // the first pause between tries, doubled each time
	Stall    time.Duration // the silence after which a connection is dropped
}

// Default waits out a quarter of a minute of failures.
func Default() Client { return Client{Attempts: 5, Backoff: time.Second, Stall: time.Minute} }

// A StatusError is a server's refusal.
type StatusError struct {
	Code   int
	Header http.Header
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", e.Code, http.StatusText(e.Code))
}

// final marks a failure that another try would not cure.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// Head returns the headers of address. It follows redirects only within the host, because the hub
// describes a large file in the answer that points to its storage.
func (c Client) Head(ctx context.Context, address, token string) (header http.Header, err error) {
	err = c.Retry(ctx, func(ctx context.Context) error {
		response, err := send(ctx, http.MethodHead, address, token, 0)
		if err != nil {
			return err
		}
		header = response.Header
		if response.StatusCode != http.StatusOK {
			header.Del("Content-Length") // it is the length of the redirect
		}
		return response.Body.Close()
	})
	return header, err
}

// Retry calls a short request until it succeeds, giving each call the Stall time.
func (c Client) Retry(ctx context.Context, request func(context.Context) error) error {
	return c.retry(ctx, func() (bool, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, c.Stall, errStalled)
		defer cancel()
		return false, request(ctx)
	})
}

func (c Client) retry(ctx context.Context, attempt func() (advanced bool, err error)) error {
	for failures := 1; ; failures++ {
		advanced, err := attempt()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !transient(err):
			return err
		case advanced:
			failures = 0
		case failures >= c.Attempts:
			return fmt.Errorf("%w; check the network and run the command again, which continues from here", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(c.Backoff << max(failures-1, 0)):
		}
	}
}

func transient(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code >= 500 || status.Code == http.StatusTooManyRequests || status.Code == http.StatusRequestTimeout
	}
	return !errors.As(err, new(final))
}

// send makes one request for the bytes from offset on. A status of 400 or more is an error.
func send(ctx context.Context, method, address, token string, offset int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, final{err}
	}
	request.Header.Set("User-Agent", "fullstep")
	request.Header.Set("Accept-Encoding", "identity") // sizes and ranges must count the file's own bytes
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := (&http.Client{CheckRedirect: checkRedirect}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		// Only the host is named: a redirect's address carries a signature.
		return nil, fmt.Errorf("%s: %w", request.URL.Host, failure.Err)
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode >= 400 || response.StatusCode >= 300 && method == http.MethodGet {
		_ = response.Body.Close()
		return nil, &StatusError{response.StatusCode, response.Header}
	}
	return response, nil
}

// checkRedirect is stricter than net/http, which would pass the token to subdomains and other ports.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= 10 {
		return final{errors.New("too many redirects")}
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

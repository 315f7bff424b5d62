package download

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

var errStalled = errors.New("the server stopped sending")

// stallTransport cancels a request whose server is silent for longer than limit, before its headers or
// within its body. http.Client's Timeout would also end a large download that is going well.
type stallTransport struct{ limit time.Duration }

func (t stallTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog := time.AfterFunc(t.limit, func() { cancel(errStalled) })
	response, err := http.DefaultTransport.RoundTrip(request.WithContext(ctx))
	watchdog.Stop()
	if err != nil {
		cancel(nil)
		return nil, orStalled(ctx, err)
	}
	response.Body = &watchedBody{body: response.Body, ctx: ctx, cancel: cancel, watchdog: watchdog, limit: t.limit}
	return response, nil
}

// A watchedBody runs the watchdog only while it waits for bytes.
type watchedBody struct {
	body     io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	limit    time.Duration
}

func (b *watchedBody) Read(buffer []byte) (int, error) {
	b.watchdog.Reset(b.limit)
	defer b.watchdog.Stop()
	count, err := b.body.Read(buffer)
	return count, orStalled(b.ctx, err)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// orStalled names the stall as the cause, where net/http says only that the request was cancelled.
func orStalled(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), errStalled) {
		return errStalled
	}
	return err
}

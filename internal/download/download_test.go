package download

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	os.Exit(m.Run())
}

const payload = "the quick brown fox jumps over the lazy dog"

var eager = Client{Attempts: 3, Stall: time.Minute}

func sendPayload(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(payload))
}

// serve offers the payload through handler, which is told each request's number from 1.
func serve(t *testing.T, handler func(request int32, w http.ResponseWriter, r *http.Request)) (File, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler(requests.Add(1), w, r) }))
	t.Cleanup(server.Close)
	return File{Label: "fox", URL: server.URL, Path: filepath.Join(t.TempDir(), "fox"), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(payload)))}, requests
}

func requireFetched(t require.TestingT, client Client, file File) {
	require.NoError(t, client.Fetch(context.Background(), file))
	text, err := os.ReadFile(file.Path)
	require.NoError(t, err)
	require.Equal(t, payload, string(text))
	require.NoFileExists(t, file.Path+".incomplete")
}

// cutting drops the connection after so many bytes of the body.
type cutting struct {
	http.ResponseWriter
	after int
}

func (c cutting) Write(p []byte) (int, error) {
	return c.ResponseWriter.Write(p[:min(len(p), c.after)])
}

func TestDroppedConnectionsFetchNoByteTwice(t *testing.T) {
	var each atomic.Int32
	file, requests := serve(t, func(_ int32, w http.ResponseWriter, r *http.Request) { sendPayload(cutting{w, int(each.Load())}, r) })
	rapid.Check(t, func(t *rapid.T) {
		kept, size := rapid.IntRange(0, len(payload)-1).Draw(t, "kept"), rapid.IntRange(4, 50).Draw(t, "each")
		require.NoError(t, os.WriteFile(file.Path+".incomplete", []byte(payload[:kept]), 0o666))
		each.Store(int32(size))
		requests.Store(0)
		requireFetched(t, eager, file)
		require.EqualValues(t, (len(payload)-kept+size-1)/size, requests.Load())
	})
}

func TestAnyLeftoverEndsAsTheRightFile(t *testing.T) {
	for _, leftover := range []string{"the quick", "rubbish", payload, payload + " and more"} {
		for _, size := range []int64{0, int64(len(payload))} {
			for _, ranges := range []bool{true, false} {
				file, _ := serve(t, func(_ int32, w http.ResponseWriter, r *http.Request) {
					if !ranges {
						r.Header.Del("Range")
					}
					sendPayload(w, r)
				})
				file.Size = size
				require.NoError(t, os.WriteFile(file.Path+".incomplete", []byte(leftover), 0o666))
				requireFetched(t, eager, file)
			}
		}
	}
}

func TestAWrongChecksumNeverGetsTheRealName(t *testing.T) {
	file, _ := serve(t, func(_ int32, w http.ResponseWriter, r *http.Request) { sendPayload(w, r) })
	file.SHA256 = strings.Repeat("0", 64)
	assert.ErrorContains(t, eager.Fetch(t.Context(), file), "its checksum is")
	assert.NoFileExists(t, file.Path)
}

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	for code, tries := range map[int]int32{503: 3, 429: 3, 404: 1, 401: 1} {
		file, requests := serve(t, func(_ int32, w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
		assert.ErrorContains(t, eager.Fetch(t.Context(), file), fmt.Sprint("answered ", code))
		assert.Equal(t, tries, requests.Load())
	}
}

func TestAServerThatAlwaysStartsAgainIsGivenUp(t *testing.T) {
	file, _ := serve(t, func(_ int32, w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Range")
		sendPayload(cutting{w, 5}, r)
	})
	assert.ErrorContains(t, eager.Fetch(t.Context(), file), "run the command again")
}

func TestASilentServerIsDropped(t *testing.T) {
	file, _ := serve(t, func(_ int32, _ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	assert.ErrorIs(t, Client{Attempts: 1, Stall: 10 * time.Millisecond}.Fetch(t.Context(), file), errStalled)
}

func TestADownloadThatStallsHalfwayIsResumed(t *testing.T) {
	file, _ := serve(t, func(request int32, w http.ResponseWriter, r *http.Request) {
		if request > 1 {
			assert.Equal(t, "bytes=5-", r.Header.Get("Range"))
			sendPayload(w, r)
			return
		}
		sendPayload(cutting{w, 5}, r)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	requireFetched(t, Client{Attempts: 1, Stall: 500 * time.Millisecond}, file)
}

func TestALongRetryAfterIsNotWaitedFor(t *testing.T) {
	file, requests := serve(t, func(_ int32, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	assert.ErrorContains(t, eager.Fetch(t.Context(), file), "answered 429")
	assert.EqualValues(t, 3, requests.Load())
}

func TestCancellingStopsTheRetries(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	file, requests := serve(t, func(_ int32, _ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() })
	assert.ErrorIs(t, eager.Fetch(ctx, file), context.Canceled)
	assert.EqualValues(t, 1, requests.Load())
}

func TestTheTokenStaysWithItsHost(t *testing.T) {
	storage, _ := serve(t, func(_ int32, w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		sendPayload(w, r)
	})
	file, _ := serve(t, func(request int32, w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer made-up", r.Header.Get("Authorization"))
		http.Redirect(w, r, map[int32]string{1: "/renamed", 2: storage.URL}[request], http.StatusFound)
	})
	file.Token = "made-up"
	requireFetched(t, eager, file)
}

func TestALockIsWaitedFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "locks", "a")
	unlock, err := Lock(t.Context(), path, "fox")
	require.NoError(t, err)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Lock(cancelled, path, "fox")
	assert.ErrorIs(t, err, context.Canceled)
	unlock()
	unlock, err = Lock(cancelled, path, "fox")
	require.NoError(t, err)
	unlock()
}

func TestARateLimitIsWaitedOutUntilItsWindowEnds(t *testing.T) {
	const longest = 8 * time.Second
	for _, c := range []struct {
		code          int
		header, value string
		want          time.Duration
	}{
		{429, "RateLimit", `"resolvers";r=0;t=280`, 281 * time.Second},
		{429, "RateLimit", `"pages";r=9;t=200, "api";r=0;t=55`, 56 * time.Second},
		{429, "Retry-After", "120", 2 * time.Minute},
		{429, "Retry-After", "86400", 6 * time.Minute},
		{429, "RateLimit", "unreadable", time.Second},
		{503, "Retry-After", "120", longest},
	} {
		response := &http.Response{StatusCode: c.code, Header: http.Header{}, Request: httptest.NewRequest(http.MethodGet, "/", nil)}
		response.Header.Set(c.header, c.value)
		assert.Equal(t, c.want, Default().pause(time.Second, longest, 0, response), c.value)
	}

	file, _ := serve(t, func(request int32, w http.ResponseWriter, r *http.Request) {
		if request > 1 {
			sendPayload(w, r)
			return
		}
		w.Header().Set("RateLimit", `"api";r=0;t=55`)
		w.WriteHeader(http.StatusTooManyRequests)
	})
	client := Client{Attempts: 2, Stall: time.Minute, RateLimitWait: 20 * time.Millisecond}
	start := time.Now()
	requireFetched(t, client, file)
	assert.GreaterOrEqual(t, time.Since(start), client.RateLimitWait)
}

func TestHeadStopsAtTheRedirectThatDescribesTheFile(t *testing.T) {
	file, requests := serve(t, func(request int32, w http.ResponseWriter, r *http.Request) {
		if request == 2 {
			w.Header().Set("X-Linked-Etag", "checksum")
		}
		http.Redirect(w, r, fmt.Sprint("/", request), http.StatusFound)
	})
	header, err := eager.Head(t.Context(), file.URL, "")
	require.NoError(t, err)
	assert.Equal(t, "checksum", header.Get("X-Linked-Etag"))
	assert.EqualValues(t, 2, requests.Load())
}

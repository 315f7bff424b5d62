// Package download fetches large files over unreliable networks.
//
// Bytes go to PATH.incomplete, which a later attempt or a later run continues with a range request.
// The file gets its real name only when its size and checksum are right, so a file that exists
// under that name can be trusted without the network.
package download

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"fullstep/internal/progress"
)

// A File is something to download, and what is known of it beforehand.
type File struct {
	Label   string // its name in progress lines and errors
	URL     string
	Token   string // a bearer token, sent only to URL's own host
	Path    string
	Size    int64  // 0 if unknown
	SHA256  string // in hexadecimal; empty if unknown
	GitSHA1 string // the Git blob id, which is all that the hub gives for small files
}

var (
	errDamaged     = errors.New("the download is damaged")
	errInterrupted = errors.New("the connection broke after new bytes had come")
)

// Fetch downloads file to its Path. The caller holds a [Lock] that keeps other processes from it.
func (c Client) Fetch(ctx context.Context, file File) error {
	if err := os.MkdirAll(filepath.Dir(file.Path), 0o777); err != nil {
		return err
	}
	partial, err := os.OpenFile(file.Path+".incomplete", os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	t := &transfer{client: c, file: file, partial: partial}
	if info, err := partial.Stat(); err == nil {
		t.have = info.Size()
	}
	err = t.downloadAndVerify(ctx)
	if t.bar != nil {
		t.bar.Done()
	}
	if err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err != nil {
		return fmt.Errorf("downloading %s: %w", file.Label, err)
	}
	return os.Rename(partial.Name(), file.Path)
}

// A transfer is the state of one file across requests.
type transfer struct {
	client   Client
	file     File
	partial  *os.File
	have     int64 // bytes in partial
	furthest int64 // the most that partial has held, so that a server that ignores ranges makes no progress
	bar      *progress.Bar
}

// downloadAndVerify starts again after one wrong checksum, which may come from an earlier run's
// leftover. A second means that the server has another file.
func (t *transfer) downloadAndVerify(ctx context.Context) error {
	var damage error
	for range 2 {
		if err := t.download(ctx); err != nil {
			return err
		}
		damage = t.verify()
		if !errors.Is(damage, errDamaged) {
			return damage
		}
		if err := t.restart(); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w; check any proxy or mirror in between", damage)
}

// download fetches the bytes that partial lacks. Whenever new ones have come, it starts a new series
// of tries, so that Attempts limits only the failures in a row.
func (t *transfer) download(ctx context.Context) error {
	t.furthest = t.have
	for t.file.Size == 0 || t.have < t.file.Size {
		request, err := newRequest(ctx, http.MethodGet, t.file.URL, t.file.Token)
		if err != nil {
			return err
		}
		t.setRange(request.Request)
		request.SetResponseHandler(t.handle)
		err = t.client.send(request, func(retry *http.Request) error {
			t.setRange(retry)
			return nil
		})
		if !errors.Is(err, errInterrupted) {
			return err
		}
	}
	return nil
}

func (t *transfer) setRange(request *http.Request) {
	request.Header = request.Header.Clone() // the transport may still hold an earlier try's
	request.Header.Del("Range")
	if t.have > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", t.have))
	}
}

// handle takes one response, and ends the series of tries if it failed after bringing new bytes.
func (t *transfer) handle(response *http.Response) error {
	err := t.receive(response)
	if err == nil && t.have < t.file.Size {
		err = fmt.Errorf("only %d of %d bytes came", t.have, t.file.Size)
	}
	if retryable(err) && t.have > t.furthest {
		t.furthest = t.have
		return permanent{errInterrupted}
	}
	return err
}

// receive appends a response's body to partial.
func (t *transfer) receive(response *http.Response) error {
	switch {
	case response.StatusCode == http.StatusRequestedRangeNotSatisfiable && t.have > 0:
		return nil // nothing is left to send, and verify judges what is here
	case response.StatusCode >= 300:
		return &StatusError{response.StatusCode, response.Header}
	case response.StatusCode != http.StatusPartialContent: // the server sends the whole file
		if err := t.restart(); err != nil {
			return err
		}
	case !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.have)):
		return errors.Join(errors.New("the server sent the wrong part of the file"), t.restart())
	}
	if t.bar == nil {
		t.bar = progress.Start(t.file.Label, "bytes", int(max(t.file.Size, t.have+response.ContentLength)))
		t.bar.Skip(int(t.have))
	}
	buffer := make([]byte, 1<<18)
	for t.file.Size == 0 || t.have <= t.file.Size {
		count, readErr := response.Body.Read(buffer)
		if _, err := t.partial.Write(buffer[:count]); err != nil {
			return permanent{err}
		}
		t.have += int64(count)
		t.bar.Add(count)
		if errors.Is(readErr, io.EOF) {
			break
		}
		if readErr != nil {
			return readErr
		}
	}
	return nil
}

func (t *transfer) restart() error {
	if t.bar != nil {
		t.bar.Skip(-int(t.have))
	}
	t.have = 0
	if err := t.partial.Truncate(0); err != nil {
		return permanent{err}
	}
	return nil
}

func (t *transfer) verify() error {
	if t.file.Size > 0 && t.have != t.file.Size {
		return fmt.Errorf("%w: it is longer than the expected %d bytes", errDamaged, t.file.Size)
	}
	var digest hash.Hash
	var want string
	switch {
	case t.file.SHA256 != "":
		digest = sha256.New()
		want = t.file.SHA256
	case t.file.GitSHA1 != "":
		digest = sha1.New()
		want = t.file.GitSHA1
		_, _ = fmt.Fprintf(digest, "blob %d\x00", t.have) // a hash never fails
	default:
		return nil
	}
	if _, err := io.Copy(digest, io.NewSectionReader(t.partial, 0, t.have)); err != nil {
		return err
	}
	if got := hex.EncodeToString(digest.Sum(nil)); got != want {
		return fmt.Errorf("%w: its checksum is %s, not %s", errDamaged, got, want)
	}
	return nil
}

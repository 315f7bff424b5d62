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
	"time"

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
	errDamaged = errors.New("the download is damaged")
	errStalled = errors.New("the server stopped sending")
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
		t.have, t.furthest = info.Size(), info.Size()
	}
	err = c.retry(ctx, func() (advanced bool, err error) {
		before := t.furthest
		err = t.attempt(ctx)
		t.furthest = max(t.furthest, t.have)
		return t.furthest > before, err
	})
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

// A transfer is the state of one file across attempts.
type transfer struct {
	client   Client
	file     File
	partial  *os.File
	have     int64 // bytes in partial
	furthest int64 // the most it has ever held: starting again is not progress
	damaged  bool  // whether a checksum has failed before
	bar      *progress.Bar
}

func (t *transfer) attempt(ctx context.Context) error {
	if t.file.Size == 0 || t.have < t.file.Size {
		if err := t.receive(ctx); err != nil {
			return err
		}
	}
	if t.have < t.file.Size {
		return fmt.Errorf("only %d of %d bytes came", t.have, t.file.Size)
	}
	err := t.verify()
	if !errors.Is(err, errDamaged) {
		return err
	}
	// Once may be a bad leftover from an earlier run. Twice means that the server has another file.
	if t.damaged {
		err = final{fmt.Errorf("%w; check any proxy or mirror in between", err)}
	}
	t.damaged = true
	return errors.Join(err, t.restart())
}

func (t *transfer) receive(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(t.client.Stall, func() { cancel(errStalled) })
	defer watchdog.Stop()

	response, err := send(ctx, http.MethodGet, t.file.URL, t.file.Token, t.have)
	if status, ok := errors.AsType[*StatusError](err); ok && status.Code == http.StatusRequestedRangeNotSatisfiable && t.have > 0 {
		return nil // nothing is left to send, and verify judges what is here
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusPartialContent {
		if err := t.restart(); err != nil {
			return err
		}
	} else if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.have)) {
		return errors.Join(errors.New("the server sent the wrong part of the file"), t.restart())
	}
	if t.bar == nil {
		t.bar = progress.Start(t.file.Label, "bytes", int(max(t.file.Size, t.have+response.ContentLength)))
		t.bar.Skip(int(t.have))
	}
	buffer := make([]byte, 1<<18)
	for t.file.Size == 0 || t.have <= t.file.Size {
		watchdog.Reset(t.client.Stall)
		count, readErr := response.Body.Read(buffer)
		if _, err := t.partial.Write(buffer[:count]); err != nil {
			return final{err}
		}
		t.have += int64(count)
		t.bar.Add(count)
		if readErr == io.EOF {
			break
		} else if readErr != nil {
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
		return final{err}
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
		digest, want = sha256.New(), t.file.SHA256
	case t.file.GitSHA1 != "":
		digest, want = sha1.New(), t.file.GitSHA1
		_, _ = fmt.Fprintf(digest, "blob %d\x00", t.have) // a hash never fails
	default:
		return nil
	}
	if _, err := io.Copy(digest, io.NewSectionReader(t.partial, 0, t.have)); err != nil {
		return final{err}
	}
	if got := hex.EncodeToString(digest.Sum(nil)); got != want {
		return fmt.Errorf("%w: its checksum is %s, not %s", errDamaged, got, want)
	}
	return nil
}

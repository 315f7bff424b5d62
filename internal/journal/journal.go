// Package journal appends each small result of a long batch to a file, so that an interruption loses only
// the results under way. Like a prefix cache, a journal travels in a context.
package journal

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// Journal has the results of an earlier run, and takes those of this one.
type Journal[T any] struct {
	*store[T]
	scope string // the start of every key; see Scoped
}

// store is what all of a journal's scopes share.
type store[T any] struct {
	path     string
	earlier  map[string]T
	onReplay func()

	mutex sync.Mutex
	file  *os.File // nil until the first result
	err   error    // the first in writing
}

// line is one result. A line that an interruption has torn, or that fails its check, is as good as absent: its work is done again.
type line struct {
	Key    string          `json:"key"`
	Result json.RawMessage `json:"result"`
	Check  uint32          `json:"check"`
}

func (l line) checksum() uint32 { return crc32.ChecksumIEEE(append([]byte(l.Key), l.Result...)) }

type contextKey struct{}

// Keep runs work with the journal at path in its context. It calls onReplay each time work reports that it has Replayed results.
func Keep[T any](ctx context.Context, path string, onReplay func(), work func(context.Context) error) error {
	s := &store[T]{path: path, earlier: map[string]T{}, onReplay: onReplay}
	if err := s.read(); err != nil {
		return err
	}
	err := work(context.WithValue(ctx, contextKey{}, &Journal[T]{store: s}))
	if s.file == nil {
		return errors.Join(err, s.err)
	}
	return errors.Join(err, s.err, s.file.Close())
}

func (s *store[T]) read() error {
	text, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for text := range bytes.Lines(text) {
		var l line
		var result T
		if json.Unmarshal(text, &l) == nil && l.Check == l.checksum() && json.Unmarshal(l.Result, &result) == nil {
			s.earlier[l.Key] = result
		}
	}
	return err
}

// Scoped narrows the context's journal, if it has one, to the results of one call. The inputs are plain values,
// without pointers or functions, and hold all that the results depend on.
func Scoped[T any](ctx context.Context, inputs ...any) context.Context {
	j := Of[T](ctx)
	if j == nil {
		return ctx
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%#v", inputs))
	return context.WithValue(ctx, contextKey{}, &Journal[T]{store: j.store, scope: fmt.Sprintf("%x/", digest[:8])})
}

// Of gives the context's journal, or nil.
func Of[T any](ctx context.Context) *Journal[T] {
	j, _ := ctx.Value(contextKey{}).(*Journal[T])
	return j
}

// Find gives an earlier run's result.
func (j *Journal[T]) Find(key string) (result T, found bool) {
	result, found = j.earlier[j.scope+key]
	return result, found
}

// Replayed reports that the caller has taken some of an earlier run's results, and counted them as progress.
func (j *Journal[T]) Replayed() { j.onReplay() }

// Add writes a result. Keep reports a failure.
func (j *Journal[T]) Add(key string, result T) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.err = cmp.Or(j.err, j.write(j.scope+key, result))
}

func (s *store[T]) write(key string, result T) (err error) {
	l := line{Key: key}
	if l.Result, err = json.Marshal(result); err != nil {
		return err
	}
	l.Check = l.checksum()
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if s.file == nil {
		if s.file, err = openToAppend(s.path); err != nil {
			return err
		}
	}
	_, err = s.file.Write(append([]byte("\n"), text...)) // the break comes first, to end a torn line
	return err
}

func openToAppend(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}

// Package journal appends each small result of a long batch to a file, so that an interruption loses only
// the results under way. Like a prefix cache, a journal travels in a context.
package journal

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// Journal has the results of an earlier run, and takes those of this one.
type Journal[T any] struct {
	earlier map[string]T

	mutex sync.Mutex
	file  *os.File
	err   error // the first in writing
}

// line is one result. A line that an interruption has torn, or that fails its check, is as good as absent: its work is done again.
type line struct {
	Key    string          `json:"key"`
	Result json.RawMessage `json:"result"`
	Check  uint32          `json:"check"`
}

func (l line) checksum() uint32 { return crc32.ChecksumIEEE(append([]byte(l.Key), l.Result...)) }

type contextKey struct{}

// Keep runs work with the journal at path in its context. With path "" there is none.
func Keep[T any](ctx context.Context, path string, work func(context.Context) error) error {
	if path == "" {
		return work(ctx)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	j := &Journal[T]{earlier: map[string]T{}, file: file}
	if err = j.read(); err == nil {
		err = work(context.WithValue(ctx, contextKey{}, j))
	}
	return errors.Join(err, j.err, file.Close())
}

func (j *Journal[T]) read() error {
	text, err := io.ReadAll(j.file)
	for text := range bytes.Lines(text) {
		var l line
		var result T
		if json.Unmarshal(text, &l) == nil && l.Check == l.checksum() && json.Unmarshal(l.Result, &result) == nil {
			j.earlier[l.Key] = result
		}
	}
	return err
}

// Of gives the context's journal, or nil.
func Of[T any](ctx context.Context) *Journal[T] {
	j, _ := ctx.Value(contextKey{}).(*Journal[T])
	return j
}

// Find gives an earlier run's result.
func (j *Journal[T]) Find(key string) (result T, found bool) {
	result, found = j.earlier[key]
	return result, found
}

// Add writes a result. Keep reports a failure.
func (j *Journal[T]) Add(key string, result T) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.err = cmp.Or(j.err, j.write(key, result))
}

func (j *Journal[T]) write(key string, result T) (err error) {
	l := line{Key: key}
	if l.Result, err = json.Marshal(result); err != nil {
		return err
	}
	l.Check = l.checksum()
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	_, err = j.file.Write(append([]byte("\n"), text...)) // the break comes first, to end a torn line
	return err
}

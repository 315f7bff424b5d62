package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"fullstep/data"
	"fullstep/internal/disk"
)

// lab runs steps, for several arms at once. After a failure every later call does nothing, so arms read as plain recipes.
type lab struct {
	scale
	ctx          context.Context
	program, dir string
	deadline     time.Time
	resultsPath  string
	cores        chan string // those that are free; "" is all of them
	making       sync.Map    // a lock for each name, since arms share steps

	mutex   sync.Mutex
	results results
	err     error
}

var errTimeUp = errors.New("the time is up; the same command goes on from here")

// fail keeps the first error, and says whether there has been one.
func (l *lab) fail(err error) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.err = cmp.Or(l.err, err)
	return l.err != nil
}

func (l *lab) failed() bool { return l.fail(nil) }

func (l *lab) claim(name string) (release func()) {
	value, _ := l.making.LoadOrStore(name, new(sync.Mutex))
	lock := value.(*sync.Mutex)
	lock.Lock()
	return lock.Unlock
}

// cost is what one step took.
type cost struct {
	Minutes float64 `json:"minutes"`
	Tokens  int     `json:"tokens"` // that were sampled
}

// artifact is a file or a folder, with the cost of every step behind it, by name.
type artifact struct {
	path    string
	costs   map[string]cost
	summary json.RawMessage // what the step printed
}

func (m artifact) total() (sum cost) {
	for _, c := range m.costs {
		sum.Minutes += c.Minutes
		sum.Tokens += c.Tokens
	}
	return sum
}

// free is m without its costs, for something that all arms share.
func (m artifact) free() artifact { return artifact{path: m.path} }

// receipt marks a finished step.
type receipt struct {
	cost
	Command []string        `json:"command"`
	Summary json.RawMessage `json:"summary,omitempty"`
}

// step runs a verb with its --out at name, unless that has been done. An argument is an artifact, or words.
func (l *lab) step(name string, arguments ...any) artifact {
	defer l.claim(name)()
	m := artifact{path: filepath.Join(l.dir, name), costs: map[string]cost{}}
	var words []string
	for _, argument := range arguments {
		if input, isArtifact := argument.(artifact); isArtifact {
			words = append(words, input.path)
			maps.Copy(m.costs, input.costs)
		} else {
			words = append(words, strings.Fields(fmt.Sprint(argument))...)
		}
	}
	words = append(words, "--out", m.path)
	var r receipt
	err := disk.ReadJSON(m.path+".done", &r)
	switch {
	case l.failed():
	case errors.Is(err, fs.ErrNotExist):
		r = l.run(words, m.path)
		if !l.failed() {
			l.fail(disk.WriteJSON(m.path+".done", r))
		}
	case err != nil:
		l.fail(err)
	case fmt.Sprint(r.Command) != fmt.Sprint(words):
		l.fail(fmt.Errorf("%s was made by another command, %q; use a new -work folder", m.path, r.Command))
	}
	m.costs[name] = r.cost
	m.summary = r.Summary
	return m
}

func (l *lab) run(words []string, out string) (r receipt) {
	core := <-l.cores
	defer func() { l.cores <- core }()
	if !l.deadline.IsZero() && time.Now().After(l.deadline) {
		l.fail(errTimeUp)
	}
	if l.failed() {
		return r
	}
	// An interrupted step starts again from nothing, so that its time is the whole step's.
	err := errors.Join(os.RemoveAll(out), os.RemoveAll(out+".partial"))
	if l.fail(err) {
		return r
	}
	log.Print(strings.Join(words, " "))
	line := append([]string{l.program}, words...)
	if core != "" {
		line = append([]string{"taskset", "-c", core}, line...)
	}
	command := exec.CommandContext(l.ctx, line[0], line[1:]...)
	command.Env = append(os.Environ(), asFullstep+"=1")
	started := time.Now()
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	printed, err := command.Output()
	if failure, exited := errors.AsType[*exec.ExitError](err); exited {
		err = fmt.Errorf("%s failed: %s", words[0], failure.Stderr)
	}
	if l.fail(err) {
		return r
	}
	minutes := time.Since(started).Minutes()
	if !json.Valid(printed) { // run prints prose
		printed = nil
	}
	return receipt{cost{minutes, l.tokensOf(words[0], out)}, words, printed}
}

// tokensOf counts what a verb sampled, from the rows that it wrote.
func (l *lab) tokensOf(verb, out string) (tokens int) {
	switch verb {
	case "sample":
		for _, row := range decoded[struct {
			Tokens int `json:"completion_tokens"`
		}](l, out) {
			tokens += row.Tokens
		}
	case "label":
		for _, row := range decoded[struct{ Rollouts struct{ Tokens int } }](l, out) {
			tokens += row.Rollouts.Tokens
		}
	}
	return tokens
}

func (l *lab) rows(path string) []data.Row {
	if l.failed() {
		return nil
	}
	rows, err := data.ReadRows(path, 0)
	l.fail(err)
	return rows
}

func decoded[T any](l *lab, path string) []T {
	rows := l.rows(path)
	values := make([]T, len(rows))
	for i, row := range rows {
		l.fail(row.Decode(&values[i]))
	}
	return values
}

// write makes a file of rows, at no cost beyond that of what they came from.
func (l *lab) write(name string, rows []data.Row, from artifact) artifact {
	defer l.claim(name)()
	m := artifact{path: filepath.Join(l.dir, name), costs: from.costs}
	if !l.failed() {
		l.fail(disk.WriteFile(m.path, func(w io.Writer) error { return data.WriteRows(w, rows) }))
	}
	return m
}

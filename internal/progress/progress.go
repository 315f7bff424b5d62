// Package progress tells the user how long work is going, on standard error only, so that standard
// output holds nothing but results.
//
// On a terminal a [Bar] is redrawn in place. In a log file that would be noise, so there the same
// facts come as an occasional plain line. Messages go through log/slog, so that a Go caller decides
// where they end up; the command's [Handler] prints them above any live bar. Everything here is safe
// for concurrent use.
package progress

import (
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	lineInterval = 15 * time.Second // between plain lines
	briefWork    = 2 * time.Second  // work shorter than this leaves no line
)

// A screen is one output stream and the bars that are live on it.
type screen struct {
	out      io.Writer
	terminal bool
	now      func() time.Time

	mutex     sync.Mutex
	container *mpb.Progress // nil while no bar is drawn
	live      int
}

// standardError looks os.Stderr up at each write, so that it follows a redirection.
type standardError struct{}

func (standardError) Write(p []byte) (int, error) { return os.Stderr.Write(p) }

var standard = func() *screen {
	if IsTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" {
		return &screen{out: os.Stderr, terminal: true, now: time.Now}
	}
	return &screen{out: standardError{}, now: time.Now}
}()

// Silence drops all later output, for a process that another speaks for. Call it before any other goroutine prints.
func Silence() {
	standard.out = io.Discard
	standard.terminal = false
	silenced = true
}

func (s *screen) print(line string) {
	line = strings.TrimRight(line, "\n") + "\n"
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.container != nil {
		if _, err := io.WriteString(s.container, line); err == nil {
			return
		}
	}
	_, _ = io.WriteString(s.out, line) // there is nowhere left to report a failure
}

// A Bar follows one piece of work.
type Bar struct {
	screen  *screen
	label   string
	started time.Time
	drawn   *mpb.Bar // nil without a terminal

	mutex    sync.Mutex
	tally    tally
	lastLine time.Time
	finished bool
}

// Start begins a bar over total units, or over an unknown number when total is 0.
// The unit is a plural noun; "bytes" are shown as kB, MB or GB.
func Start(label, unit string, total int) *Bar { return standard.start(label, unit, total) }

func (s *screen) start(label, unit string, total int) *Bar {
	now := s.now()
	b := &Bar{screen: s, label: label, started: now, lastLine: now, tally: tally{unit: unit, total: total}}
	if !s.terminal {
		return b
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.container == nil {
		s.container = mpb.New(mpb.WithOutput(s.out), mpb.WithAutoRefresh())
	}
	// A bar made with total 0 never completes by itself, which leaves its end to Done.
	drawn, err := s.container.Add(0, mpb.BarStyle().Build(), mpb.BarWidth(20),
		mpb.PrependDecorators(decor.Name(label)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return b.facts() })))
	if err == nil {
		drawn.SetTotal(int64(max(total, 1)), false)
		b.drawn = drawn
		s.live++
	}
	return b
}

func (b *Bar) facts() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.tally.describe(b.screen.now().Sub(b.started), false) + overallNote()
}

var overall atomic.Pointer[func() string]

// SetOverall has every bar end with what the function says of the whole job, until it is called with nil.
func SetOverall(describe func() string) { overall.Store(&describe) }

func overallNote() string {
	if describe := overall.Load(); describe != nil && *describe != nil {
		return strings.TrimSuffix("; "+(*describe)(), "; ")
	}
	return ""
}

// Add counts n more units as done.
func (b *Bar) Add(n int) { b.advance(n, 0) }

// Skip counts n units that an earlier run did. They do not inflate the rate.
func (b *Bar) Skip(n int) { b.advance(n, n) }

// SkipDone leaves all the units so far out of the rate. Call it after Add has counted units that an earlier run did.
func (b *Bar) SkipDone() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.tally.skipped = b.tally.done
}

func (b *Bar) advance(done, skipped int) {
	b.mutex.Lock()
	if b.finished {
		b.mutex.Unlock()
		return
	}
	b.tally.done += done
	b.tally.skipped += skipped
	current, now := b.tally, b.screen.now()
	// The last unit is left to Done, which would repeat its line.
	due := now.Sub(b.lastLine) >= lineInterval && current.done != current.total
	if due {
		b.lastLine = now
	}
	b.mutex.Unlock() // before calling mpb, whose drawing calls facts

	if b.drawn != nil {
		b.drawn.SetCurrent(int64(max(current.done, 0)))
	} else if due {
		b.screen.print(b.label + ": " + current.describe(now.Sub(b.started), false) + overallNote())
	}
}

// Note sets a short remark, such as "loss 0.69", that is shown after the figures.
func (b *Bar) Note(text string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.tally.note = text
}

// Done ends the bar with a line that says how far the work got. Later calls do nothing.
func (b *Bar) Done() {
	b.mutex.Lock()
	again, last := b.finished, b.tally
	b.finished = true
	b.mutex.Unlock()
	if again {
		return
	}
	if b.drawn != nil {
		b.screen.remove(b.drawn)
	}
	if elapsed := b.screen.now().Sub(b.started); elapsed >= briefWork {
		b.screen.print(b.label + ": " + last.describe(elapsed, true))
	}
}

// remove erases a bar. After the last one the terminal is free for ordinary output again.
func (s *screen) remove(drawn *mpb.Bar) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	drawn.Abort(true)
	s.live--
	if s.live == 0 {
		s.container.Wait()
		s.container = nil
	}
}

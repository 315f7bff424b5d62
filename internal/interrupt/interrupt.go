// Package interrupt ends the program on Ctrl-C, SIGTERM or SIGHUP, after it has saved what it can.
package interrupt

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// grace is how long work with nothing to save may take to notice a signal. All files are written whole
// or not at all, so ending it loses nothing more.
const grace = 2 * time.Second

var holds atomic.Int32

// Hold keeps the program alive after a signal until release, for work that has something to save.
func Hold() (release func()) {
	holds.Add(1)
	return func() { holds.Add(-1) }
}

// Context is cancelled by the first signal, and a second Ctrl-C or SIGTERM ends the process at once.
// Exit is called if the program then goes on without a Hold.
func Context(exit func()) context.Context {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	received := make(chan os.Signal, 1)
	signal.Notify(received, signals...)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-received
		// A closing terminal may hang up twice, and Ctrl-C also ends the tee that reads our messages.
		signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
		signal.Reset(os.Interrupt, syscall.SIGTERM)
		cancel()
		for idle := 0; idle < 2; time.Sleep(grace / 2) {
			idle++
			if holds.Load() > 0 {
				idle = 0
			}
		}
		exit()
	}()
	return ctx
}

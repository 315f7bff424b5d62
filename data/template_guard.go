package data

import (
	"fmt"
	"runtime/metrics"
	"time"
)

// A chat template is an untrusted program, and its interpreter has no limits of its own. Real ones
// take microseconds and kilobytes.
const (
	templateTime   = 5 * time.Second
	templateMemory = 128 << 20
)

// guarded gives up on a rendering that takes too long, or much more memory than its input. The interpreter
// cannot be stopped, so the caller should end the process.
func guarded(inputBytes int, render func() (string, error)) (string, error) {
	type outcome struct {
		text string
		err  error
	}
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		defer func() {
			if cause := recover(); cause != nil { // it panics on some of a template's mistakes
				o.err = fmt.Errorf("%v", cause)
			}
			done <- o
		}()
		o.text, o.err = render()
	}()
	const interval = 10 * time.Millisecond
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	var before int
	// Time is counted in ticks, so that a process that was suspended does not time out.
	for waited := time.Duration(0); ; waited += interval {
		select {
		case o := <-done:
			return o.text, o.err
		case <-ticks.C:
		}
		if waited == 0 {
			before = memoryInUse()
		} else if waited > templateTime || memoryInUse()-before > templateMemory+32*inputBytes {
			return "", fmt.Errorf("it does not end within %v and %d MiB, so it probably loops for ever", templateTime, templateMemory>>20)
		}
	}
}

func memoryInUse() int {
	sample := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

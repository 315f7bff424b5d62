package progress

import (
	"sync"
	"time"
)

// patience is the time between the lines about a wait.
const patience = 30 * time.Second

// Waiting is a wait for something outside the program, which must not look like a hang.
type Waiting struct {
	mutex sync.Mutex
	since time.Time
	timer *time.Timer // nil once it is done
}

// Wait says now and then what is being waited for, until Done.
func Wait(what string) *Waiting {
	w := &Waiting{since: time.Now()}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.timer = time.AfterFunc(patience, func() {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if w.timer != nil {
			Printf("still waiting for %s, after %v", what, time.Since(w.since).Round(time.Second))
			w.timer.Reset(patience)
		}
	})
	return w
}

// Restart begins the wait again, after a sign of life.
func (w *Waiting) Restart() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.since = time.Now()
	w.timer.Reset(patience)
}

// Done ends the wait.
func (w *Waiting) Done() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.timer.Stop()
	w.timer = nil
}

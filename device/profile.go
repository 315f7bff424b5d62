package device

import (
	"sync"
	"time"
)

// Cost is the time that went into the programs of one name. A GPU runs programs from a queue, so there
// RunSeconds is only the time that it took to queue them.
type Cost struct {
	Compilations   int     `json:"compilations"`
	CompileSeconds float64 `json:"compile_seconds"`
	Runs           int     `json:"runs"`
	RunSeconds     float64 `json:"run_seconds"`
}

// Profile is the cost so far of each program, by name.
func (d *Device) Profile() map[string]Cost {
	costs := map[string]Cost{}
	for key, p := range d.programs {
		c := costs[key.name.Program]
		c.Compilations++
		c.CompileSeconds += p.compileTime.Seconds()
		c.Runs += int(p.runs.Load())
		c.RunSeconds += time.Duration(p.runTime.Load()).Seconds()
		costs[key.name.Program] = c
	}
	return costs
}

// CompileTime is how long the device has spent building and compiling programs.
func (d *Device) CompileTime() time.Duration {
	d.compileClock.Lock()
	defer d.compileClock.Unlock()
	return d.compileClock.total
}

// busyClock adds up the time in which at least one job was running.
type busyClock struct {
	sync.Mutex
	jobs  int
	since time.Time
	total time.Duration
}

// change counts a job in with 1, and out with -1.
func (c *busyClock) change(jobs int) {
	c.Lock()
	defer c.Unlock()
	now := time.Now()
	if c.jobs > 0 {
		c.total += now.Sub(c.since)
	}
	c.jobs += jobs
	c.since = now
}

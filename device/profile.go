package device

import "time"

// Cost is the time that went into the programs of one name.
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
func (d *Device) CompileTime() (total time.Duration) {
	for _, p := range d.programs {
		total += p.compileTime
	}
	return total
}

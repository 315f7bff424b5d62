package device

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// Name identifies a program. Two calls with equal names and shapes share one compilation, so
// Settings must be a comparable value that holds whatever else the graph depends on.
type Name struct {
	Program  string
	Settings any
}

type programKey struct {
	name    Name
	shapes  string
	kernels string
}

type program struct {
	compiling  sync.Mutex // held until the next three are set
	ready      bool
	executable *pjrt.LoadedExecutable
	results    []shapes.Shape // the invalid shape stands for a nil result

	recording     string // its file, on a device that only records
	compileTime   time.Duration
	runs, runTime atomic.Int64
}

// Run executes the graph that build makes from its inputs. A nil buffer arrives as a nil node,
// and a nil node comes back as a nil buffer. Several goroutines may run programs at once.
//
// On a GPU it only queues the program. Fetching a result waits for it, and so does [Device.Wait].
func (d *Device) Run(name Name, inputs []*Buffer, build func(inputs []*graph.Node) []*graph.Node) []*Buffer {
	return d.Update(name, nil, inputs, func(_, inputs []*graph.Node) []*graph.Node { return build(inputs) })
}

// Update is Run for a program with state. Build assigns new values to the elements of state,
// and they take the memory of the old ones: nothing is copied or allocated for them.
func (d *Device) Update(name Name, state, inputs []*Buffer, build func(state, inputs []*graph.Node) []*graph.Node) []*Buffer {
	return d.execute(name.Program, d.programFor(name, slices.Concat(state, inputs), len(state), 1, build), state, inputs)
}

// Wait returns when the device has run all the programs that it was given. It is for timing them.
func (d *Device) Wait() {
	if d.IsGPU() { // which runs programs in order
		last := d.Zeros(d.Float())
		defer Free(last)
		last.Floats()
	}
}

func (d *Device) execute(name string, p *program, state, inputs []*Buffer) []*Buffer {
	if d.recorder != nil {
		d.recorder.run(name, p.recording)
		return d.holdResults(p, make([]*pjrt.Buffer, len(p.results)))
	}
	arguments := slices.Concat(state, inputs)
	present := make([]*pjrt.Buffer, 0, len(arguments))
	donated := make([]bool, 0, len(arguments))
	for i, argument := range arguments {
		if argument != nil {
			present = append(present, argument.data)
			donated = append(donated, i < len(state))
		}
	}
	run := p.executable.Execute(present...).SetDonate(donated)
	if p.executable.IsPortable() {
		run = run.OnDeviceByNum(d.index)
	}
	d.cores.RLock()
	started := time.Now()
	produced, err := run.Done()
	d.cores.RUnlock()
	if err != nil {
		panic(fmt.Errorf("running %s on %s: %w", name, d, err))
	}
	p.runs.Add(1)
	p.runTime.Add(int64(time.Since(started)))

	for _, buffer := range state {
		if buffer != nil {
			buffer.data = produced[0]
			produced = produced[1:]
		}
	}
	return d.holdResults(p, produced)
}

// programFor compiles a program on first use. On GPUs only those who need it wait. A CPU runs nothing meanwhile,
// so that compiling and running are timed apart.
func (d *Device) programFor(name Name, arguments []*Buffer, stateCount, replicas int, build func(state, inputs []*graph.Node) []*graph.Node) *program {
	key := programKey{name, signature(arguments), d.kernelsKey}
	d.finding.Lock()
	p := d.programs[key]
	if p == nil {
		p = &program{}
		d.programs[key] = p
	}
	d.finding.Unlock()

	p.compiling.Lock()
	defer p.compiling.Unlock()
	if p.ready {
		return p
	}
	if !d.IsGPU() {
		d.cores.Lock()
		defer d.cores.Unlock()
	}
	d.compileClock.change(1)
	defer d.compileClock.change(-1)
	started := time.Now()
	d.compile(p, name.Program, arguments, stateCount, replicas, build)
	p.compileTime = time.Since(started)
	p.ready = true
	return p
}

func (d *Device) holdResults(p *program, produced []*pjrt.Buffer) []*Buffer {
	results := make([]*Buffer, len(p.results))
	for i, shape := range p.results {
		if shape.Ok() {
			results[i] = d.hold(produced[0], shape)
			produced = produced[1:]
		}
	}
	return results
}

func signature(buffers []*Buffer) string {
	text := make([]byte, 0, 8*len(buffers))
	for _, b := range buffers {
		if b == nil {
			text = append(text, 0)
			continue
		}
		text = append(text, byte(b.shape.DType), byte(b.shape.Rank()))
		for _, dimension := range b.shape.Dimensions {
			text = binary.AppendUvarint(text, uint64(dimension))
		}
	}
	return string(text)
}

// compile builds the program whose first stateCount arguments are updated in place. With one replica it can
// run on any of the devices, and with more it runs on all at once.
func (d *Device) compile(p *program, name string, arguments []*Buffer, stateCount, replicas int, build func(state, inputs []*graph.Node) []*graph.Node) {
	backend := &textBackend{Backend: d.backend, device: d, functions: map[string]*graph.Function{}}
	g := graph.NewGraph(backend, name)
	defer g.Finalize()
	nodes := make([]*graph.Node, len(arguments))
	for i, argument := range arguments {
		if argument != nil {
			nodes[i] = graph.Parameter(g, fmt.Sprintf("in%d", i), argument.shape)
		}
	}
	state := nodes[:stateCount:stateCount]
	results := build(state, nodes[stateCount:])

	var outputs []*graph.Node
	var inPlace []string // the parameter whose memory each leading output takes
	for i, node := range state {
		if node != nil {
			node.Shape().Assert(arguments[i].shape.DType, arguments[i].shape.Dimensions...)
			outputs = append(outputs, node)
			inPlace = append(inPlace, fmt.Sprintf("in%d", i))
		}
	}
	p.results = make([]shapes.Shape, len(results))
	for i, node := range results {
		if node != nil {
			outputs = append(outputs, node)
			p.results[i] = node.Shape()
		}
	}
	g.Compile(outputs...)

	text := withCustomCalls(aliasOutputs(backend.text, inPlace), backend.functions)
	if d.IsGPU() && d.Precision() == F32 {
		text = withoutTF32(text)
	}
	if d.recorder != nil {
		p.recording = d.recorder.program(name, text)
		return
	}
	executable, err := d.load(name, text, replicas)
	if err != nil {
		panic(fmt.Errorf("compiling %s for %s: %w", name, d, err))
	}
	p.executable = executable
}

package policy

import (
	"context"
	"io"
	"os"
	"strconv"
	"time"

	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/server"
	"fullstep/internal/settings"
	"fullstep/kernels"
)

// Machine is where models compute and where results are printed. All the models opened on it share one device.
type Machine struct {
	Device   string      `enum:"auto,cpu,cuda" default:"auto" help:"Where to compute: auto takes an NVIDIA GPU if there is one, else the CPU."`
	DType    string      `name:"dtype" enum:"auto,bf16,int16,f32" default:"auto" help:"Precision of matrix multiplications: ${enum}. auto takes bf16 where the hardware has it, else int16 on a CPU with AVX-512 VNNI or an AMD Zen 3, else f32."`
	Kernels  string      `enum:"auto,off" default:"auto" help:"auto uses our own kernels where they are faster; off leaves everything to XLA."`
	Devices  string      `default:"1" placeholder:"N|all" help:"How many GPUs to use (default 1). Under mpirun or srun it counts each rank's."`
	Quantize string      `enum:"none,int8,nf4" default:"none" help:"Hold a frozen model's matrices in 8 or 4 bits: ${enum}."`
	Memory   float64     `min:"0" placeholder:"GIB" help:"The memory that each device may use (default: what is free)."`
	HTTP     HTTPOptions `embed:"" group:"servers"`

	Stdout io.Writer `kong:"-"`
	opened *device.Device
}

// HTTPOptions applies to every server: a generator, a teacher or a retriever.
type HTTPOptions struct {
	ServerConcurrency int `min:"1" default:"32" help:"Requests in flight at once."`
	ServerTimeout     int `min:"1" default:"600" help:"Seconds to wait for one reply."`
	ServerRetries     int `min:"0" default:"8" help:"Retries after a failure; the default waits out a minute and a half."`
}

// DefaultMachine takes a GPU if there is one, and prints to standard output. Close it after use.
func DefaultMachine() *Machine {
	machine := settings.Default[Machine]()
	machine.Stdout = os.Stdout
	return &machine
}

// Open starts the device on first use, with the kernels that suit it, and logs which it took.
func (m *Machine) Open(ctx context.Context) (*device.Device, error) {
	if m != nil && m.opened != nil {
		return m.opened, nil
	}
	d, err := m.Start(ctx)
	if err != nil {
		return nil, err
	}
	if m.Kernels != "off" {
		if err := kernels.Choose(ctx, d); err != nil {
			d.Close()
			return nil, err
		}
	}
	if ranks.Count() > 1 {
		progress.Printf("device: %s, in each of %d ranks", d, ranks.Count())
	} else {
		progress.Printf("device: %s", d)
	}
	m.opened = d
	return d, nil
}

// Start starts a device of the caller's own, without choosing kernels for it.
func (m *Machine) Start(ctx context.Context) (*device.Device, error) {
	const mostDevices = 64
	if err := m.check(); err != nil {
		return nil, err
	}
	count, err := strconv.Atoi(m.Devices)
	if m.Devices != "all" && (err != nil || count < 1 || count > mostDevices) {
		return nil, input.Errorf("--devices is %q; give a number from 1 to %d, or all", m.Devices, mostDevices)
	}
	choice := device.Choice{Kind: m.Device, Count: count, Memory: int64(m.Memory * (1 << 30))}
	return choice.Open(ctx, device.Precision(m.DType))
}

func (m *Machine) check() error {
	if m == nil {
		return input.Errorf("the machine is nil; pass policy.DefaultMachine()")
	}
	return settings.Check(m)
}

// Quantizer is Quantize as the kernels name it.
func (m *Machine) Quantizer() kernels.Quantizer {
	if m.Quantize == "none" {
		return kernels.Unquantized
	}
	return kernels.Quantizer(m.Quantize)
}

// Close frees the device, if it was opened.
func (m *Machine) Close() {
	if m.opened != nil {
		m.opened.Close()
		m.opened = nil
	}
}

// Connect makes a client for the server that a flag names. Each flag has its own variable for a key,
// so that no server gets another's.
func (m *Machine) Connect(flag, address, keyVariable string) (*server.Client, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	return server.New(server.Options{
		Flag:        flag,
		URL:         address,
		KeyVariable: keyVariable,
		Concurrency: m.HTTP.ServerConcurrency,
		Timeout:     time.Duration(m.HTTP.ServerTimeout) * time.Second,
		Retries:     m.HTTP.ServerRetries,
	})
}

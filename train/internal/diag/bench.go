package diag

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/internal/ranks"
	"fullstep/internal/task"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/solve"
	"fullstep/train/internal/stage"
	"fullstep/train/internal/workdir"
	"fullstep/train/trainer"
)

// Bench measures one kind of work, through the code that the other verbs run.
type Bench struct {
	Work         string           `arg:"" optional:"" enum:"dpo,sample,grpo,label,grade,search,retrieve" default:"dpo" help:"dpo is an epoch with its reference pass; sample continues --limit prompts, or one; grpo is whole steps on --batch-size prompts; label rolls out the steps of pairs' sides; grade checks their answers; search is sr-mcts on --limit problems; retrieve indexes passages, and searches them in --limit trajectories."`
	Model        string           `default:"HuggingFaceTB/SmolLM2-135M-Instruct" placeholder:"NAME" help:"A hub name or a folder."`
	Data         string           `placeholder:"FILE" help:"The pairs (default: generated ones). grade also takes problems with reference solutions."`
	Limit        int              `min:"0" placeholder:"N" help:"Read only the first N pairs."`
	BatchSize    int              `min:"0" placeholder:"N" help:"dpo, grpo: pairs or prompts to a step."`
	Seconds      float64          `min:"0" placeholder:"SECONDS" help:"Warm up with one untimed round of the work, and then repeat it for at least this long."`
	Pairs        int              `min:"1" default:"64" help:"How many pairs to generate."`
	Training     trainer.Training `embed:""`
	Samples      int              `min:"1" max:"10000000" default:"16" help:"sample, grpo, label: how many continuations."`
	MaxNewTokens int              `min:"1" default:"96" help:"sample, grpo, label, search: the most tokens in each. End tokens do not stop those of sample."`
	Without      []string         `placeholder:"KERNEL" help:"Leave these kernels to XLA, to see what each is worth. doctor lists their names."`
	WritePairs   string           `placeholder:"FILE" help:"Write the generated pairs here, for another trainer, and measure nothing."`
	Passages     int              `min:"1" default:"100000" help:"retrieve: how many passages to generate."`
	Refining     solve.Refining   `embed:"" group:"search"`

	dir  string // a temporary folder
	runs int    // in it
}

// speed is a benchmark's result. Seconds leaves out loading the model, and nothing else.
type speed struct {
	Work            string  `json:"work"`
	Device          string  `json:"device"`
	Unit            string  `json:"unit"`
	Count           int     `json:"count"`
	Seconds         float64 `json:"seconds"`
	CompileSeconds  float64 `json:"compile_seconds"`
	WarmUpSeconds   float64 `json:"warm_up_seconds,omitempty"`
	PerSecond       float64 `json:"per_second"`
	SteadyPerSecond float64 `json:"steady_per_second"` // without compiling, which a long run does no more of
	PeakGiB         float64 `json:"peak_gib"`
	EstimateGiB     float64 `json:"estimate_gib,omitempty"` // of the peak, as doctor gives it
	GradientMB      float64 `json:"gradient_mb,omitempty"`  // what each step adds up over devices and ranks

	// The least that the work needs: matmuls with weights, and bytes of weights read.
	GFLOP      float64 `json:"gflop"`
	WeightGB   float64 `json:"weight_gb"`
	TreeTokens int     `json:"tree_tokens,omitempty"`

	Programs map[string]device.Cost `json:"programs,omitempty"`

	Tokens int             `json:"tokens,omitempty"` // that a search generated
	Trees  *solve.TreeCost `json:"trees,omitempty"`
	Index  *indexCost      `json:"index,omitempty"`

	// The work itself, so that a peer can be given the same.
	Prefixes [][]int32   `json:"prefixes,omitempty"`
	Cases    [][2]string `json:"cases,omitempty"` // a gold answer and a solution
}

// Run prints the result as JSON.
func (s Bench) Run(ctx context.Context, machine *policy.Machine) (err error) {
	if s.WritePairs != "" {
		return writeBenchPairs(s.WritePairs, s.Pairs)
	}
	dirs, err := ranks.Gather(func() (string, error) { return os.MkdirTemp("", "fullstep-bench-") })
	if err != nil {
		return err
	}
	s.dir = dirs[0] // so ranks on other machines need a TMPDIR that they share
	defer func() { err = errors.Join(err, os.RemoveAll(dirs[ranks.Index()])) }()
	if s.Data == "" {
		s.Data = filepath.Join(s.dir, "pairs.jsonl")
		if err := writeBenchPairs(s.Data, s.Pairs); err != nil {
			return err
		}
	}
	if err := s.leaveOutKernels(ctx, machine); err != nil {
		return err
	}
	benchmarks := map[string]func(context.Context, *policy.Machine) (speed, error){
		"dpo": s.dpo, "sample": s.sample, "grpo": s.grpo, "label": s.label, "grade": s.grade, "search": s.search, "retrieve": s.retrieve,
	}
	result, err := s.repeat(func() (speed, error) { return benchmarks[s.Work](ctx, machine) })
	if err != nil {
		return err
	}
	result.Work = s.Work
	return stage.PrintJSON(machine.Stdout, result)
}

// repeat runs one round, or with --seconds, adds up those after the first.
func (s Bench) repeat(round func() (speed, error)) (total speed, err error) {
	first, err := round()
	if err != nil || s.Seconds == 0 {
		return first, err
	}
	for total.Seconds < s.Seconds {
		next, err := round()
		if err != nil {
			return total, err
		}
		next.Count += total.Count
		next.Seconds += total.Seconds
		next.CompileSeconds += total.CompileSeconds
		next.GFLOP += total.GFLOP
		next.WeightGB += total.WeightGB
		next.TreeTokens += total.TreeTokens
		total = next
	}
	total.WarmUpSeconds = first.Seconds
	total.setRates()
	return total, nil
}

func (s *speed) setRates() {
	s.PerSecond = float64(s.Count) / s.Seconds
	s.SteadyPerSecond = float64(s.Count) / (s.Seconds - s.CompileSeconds)
}

func (s Bench) leaveOutKernels(ctx context.Context, machine *policy.Machine) error {
	if len(s.Without) == 0 {
		return nil
	}
	d, err := machine.Open(ctx)
	if err != nil {
		return err
	}
	inUse := d.Kernels()
	for _, name := range s.Without {
		if inUse[name] == "" {
			return input.Errorf(`--without %s: no such kernel is in use; "fullstep doctor" lists them`, name)
		}
		delete(inUse, name)
	}
	d.UseKernels(inUse)
	return nil
}

// newRun names a folder that no earlier round has trained in.
func (s *Bench) newRun() string {
	s.runs++
	return filepath.Join(s.dir, fmt.Sprint("run-", s.runs))
}

// load opens the model and loads its weights, so that a benchmark does not time that.
func (s Bench) load(ctx context.Context, machine *policy.Machine, prompting policy.Prompting) (*policy.Policy, *model.Model, error) {
	p, err := policy.Open(ctx, machine, policy.Source{Model: s.Model, Prompting: prompting}, policy.Serving{})
	if err != nil {
		return nil, nil, err
	}
	weights, err := p.Local().Load(ctx)
	return p, weights, err
}

func (s Bench) decoding(samples int) policy.Decoding {
	return policy.Decoding{Samples: samples, MaxNewTokens: s.MaxNewTokens, Temperature: 1, TopP: 1}
}

// stopwatch times work on a device.
type stopwatch struct {
	device   *device.Device
	started  time.Time
	compiled time.Duration
}

func startWatch(d *device.Device) stopwatch {
	d.Wait()
	return stopwatch{d, time.Now(), d.CompileTime()}
}

func (w stopwatch) read(ctx context.Context, count int, unit string) speed {
	w.device.Wait()
	result := speed{
		Device:         w.device.String(),
		Unit:           unit,
		Count:          count,
		Seconds:        time.Since(w.started).Seconds(),
		CompileSeconds: (w.device.CompileTime() - w.compiled).Seconds(),
		PeakGiB:        float64(w.device.PeakMemory(ctx)) / gib,
		Programs:       w.device.Profile(),
	}
	result.setRates()
	return result
}

// forwardGFLOP is two operations for each weight that a token meets. Only a scored token meets the head's.
func forwardGFLOP(config model.Config, tokens, scored int) float64 {
	layers, head := config.Matrices()
	return 2 * (layers*float64(tokens) + head*float64(scored)) / 1e9
}

// writeBenchPairs makes pairs of about GSM8K's length, each of three of the demo's problems.
func writeBenchPairs(path string, pairs int) error {
	const parts = 3
	problems, err := task.Generate(0, 2*pairs*parts, 99)
	if err != nil {
		return err
	}
	turn := func(role, content string) []data.Message { return []data.Message{{Role: role, Content: content}} }
	var rows []data.Row
	for ; len(problems) > 0; problems = problems[2*parts:] {
		var question, right, wrong string
		for i := range parts {
			question += problems[i].Question + "\n"
			right += fmt.Sprintf("%d. %s\n", i+1, problems[i].Solution)
			wrong += fmt.Sprintf("%d. %s\n", i+1, problems[parts+i].Solution)
		}
		rows = append(rows, data.NewRow().With("prompt", turn("user", question)).With("chosen", turn("assistant", right)).With("rejected", turn("assistant", wrong)))
	}
	return workdir.WriteRows(path, rows)
}

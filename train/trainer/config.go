package trainer

import (
	"cmp"
	"context"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/defaults"
	"fullstep/internal/input"
	"fullstep/internal/settings"
	"fullstep/model"
	"fullstep/policy"
)

// Config is the settings that every kind of training has.
type Config struct {
	Source     policy.Source `embed:""`
	Input      data.Input    `embed:""`
	Out        string        `required:"" free:"" placeholder:"DIR" help:"The run's folder. The same command resumes it."`
	Schedule   Schedule      `embed:""`
	Training   Training      `embed:""`
	Validation Validation    `embed:""`
	Seed       uint64        `default:"0" help:"Seeds sampling, shuffling and new weights."`
}

// DefaultConfig returns the command's defaults.
func DefaultConfig() Config { return settings.Default[Config]() }

// Schedule is the settings whose defaults depend on what is trained. Zero takes the default.
type Schedule struct {
	LR        float64 `name:"lr" min:"0" placeholder:"RATE" help:"The peak learning rate."`
	BatchSize int     `min:"0" placeholder:"N" help:"Examples to a step. A pair is one example, and so is a problem in on-policy training."`
	Epochs    int     `min:"0" placeholder:"N" help:"Passes over the data (default 1)."`
	MaxSteps  int     `min:"0" placeholder:"N" help:"Take exactly N steps, whatever --epochs says."`
}

// Or fills s's unset fields from fallback.
func (s Schedule) Or(fallback Schedule) Schedule {
	return Schedule{
		LR:        cmp.Or(s.LR, fallback.LR),
		BatchSize: cmp.Or(s.BatchSize, fallback.BatchSize),
		Epochs:    cmp.Or(s.Epochs, fallback.Epochs),
		MaxSteps:  cmp.Or(s.MaxSteps, fallback.MaxSteps),
	}
}

// Defaults is a kind of training's schedule, for each choice of what is trained.
type Defaults struct {
	LoRA        Schedule
	AllWeights  Schedule // for a hidden size of 1024. Adam moves every weight alike, so the learning rate is scaled inversely to it
	FromScratch Schedule
}

func defaultsFrom(s defaults.Schedule) Defaults {
	return Defaults{LoRA: Schedule{LR: s.LoRA, BatchSize: s.BatchSize}, AllWeights: Schedule{LR: s.AllWeights, BatchSize: s.BatchSize}}
}

// Training is the adapter's, the optimizer's and the loop's settings.
type Training struct {
	LoRARank         *int    `name:"lora-rank" min:"0" max:"10000000" placeholder:"N" help:"The rank of a new adapter (default 16); 0 trains all weights."`
	LoRAAlpha        float64 `name:"lora-alpha" min:"0" placeholder:"X" help:"LoRA's alpha (default twice the rank)."`
	LoRADropout      float64 `name:"lora-dropout" hidden:"" free:""` // only to be refused by name
	MaxLength        int     `min:"0" placeholder:"N" help:"Rows with more tokens are left out and counted, never truncated (default: the model's context)."`
	LRSchedule       string  `name:"lr-schedule" enum:"linear,cosine,constant" default:"linear" help:"How the learning rate decays: ${enum}."`
	LRWarmup         float64 `name:"lr-warmup" min:"0" max:"1" default:"0.05" help:"The share of the steps over which the learning rate rises."`
	WeightDecay      float64 `min:"0" default:"0" help:"AdamW's weight decay."`
	MaxGradNorm      float64 `min:"0" default:"1" help:"Clip the gradient to this norm; 0 does not clip."`
	Shuffle          bool    `negatable:"" default:"true" help:"Shuffle the problems each epoch, keeping each one's rows together."`
	MicroBatchTokens int     `free:"" min:"0" placeholder:"N" help:"Distinct tokens computed at once, which changes speed and memory, not the gradient (default: what suits the device)."`
	Recompute        string  `free:"" enum:"auto,on,off" default:"auto" help:"Gradient checkpointing, which runs layers again in the backward pass to save memory: ${enum}."`
	SaveSteps        int     `free:"" min:"0" default:"100" help:"Steps between checkpoints; 0 saves one only when interrupted."`
	LoggingSteps     int     `free:"" min:"1" default:"1" help:"Steps between lines of metrics.jsonl."`
}

// Validation is evaluation on held-out rows during training.
type Validation struct {
	EvalData  string `free:"" placeholder:"FILE" help:"Held-out rows like --data's, of other problems, to evaluate on during training."`
	EvalSteps int    `min:"0" placeholder:"N" help:"Steps between evaluations on the held-out rows (default: an epoch)."`
	Keep      string `enum:"last,best" default:"last" help:"Which weights are the result: the last, or those with the lowest held-out loss or highest reward."`
}

// requested reports whether a setting depends on there being held-out rows.
func (v Validation) requested() bool { return v.EvalSteps > 0 || v.Keep == "best" }

// Data is the records to train on and the held-out ones, with the fingerprints of their files.
type Data[T any] struct {
	Training, HeldOut []T
	Fingerprint       policy.Fingerprint
}

// ReadData reads Input, and Validation.EvalData if it is set, with a function such as data.ReadProblems.
func ReadData[T any](ctx context.Context, c Config, read func(context.Context, data.Input) ([]T, string, error)) (d Data[T], err error) {
	d.Fingerprint = policy.Fingerprint{"eval-data": "none"}
	if d.Training, d.Fingerprint["data"], err = read(ctx, c.Input); err != nil {
		return d, err
	}
	if c.Validation.EvalData != "" {
		d.HeldOut, d.Fingerprint["eval-data"], err = read(ctx, data.Input{Data: c.Validation.EvalData, Columns: c.Input.Columns})
	}
	return d, err
}

func readRows(ctx context.Context, in data.Input) ([]data.Row, string, error) {
	return data.Read(ctx, in, func(row data.Row) (data.Row, error) { return row, nil })
}

// Resolve finds the model to start from. It replaces every unset setting with its default, so that the
// run's files state the values used.
func (c *Config) Resolve(ctx context.Context, defaults Defaults) (*policy.Checkpoint, error) {
	start, err := c.Source.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	return start, c.fillDefaults(start, defaults)
}

func (c *Config) fillDefaults(start *policy.Checkpoint, defaults Defaults) error {
	const referenceHiddenSize = 1024
	t := &c.Training
	rank, err := t.resolveAdapter(start)
	if err != nil {
		return err
	}
	t.LoRARank = &rank
	t.LoRAAlpha = cmp.Or(t.LoRAAlpha, 2*float64(rank))
	t.MaxLength = cmp.Or(t.MaxLength, start.Config.MaxPositions)

	schedule := defaults.LoRA
	switch {
	case start.Files.Random:
		schedule = defaults.FromScratch
	case rank == 0:
		schedule = defaults.AllWeights
		schedule.LR *= referenceHiddenSize / float64(start.Config.Width)
	}
	c.Schedule = c.Schedule.Or(schedule).Or(Schedule{Epochs: 1})
	return nil
}

// resolveAdapter chooses the rank. A model that has an adapter already goes on with its rank and alpha.
func (t *Training) resolveAdapter(start *policy.Checkpoint) (rank int, err error) {
	chosen := t.LoRARank != nil
	rank = model.DefaultLoRARank
	if chosen {
		rank = *t.LoRARank
	}
	switch {
	case t.LoRADropout != 0:
		return 0, input.Errorf("--lora-dropout is %v, and adapters are trained without dropout, since samples that share a prefix share its computation; leave it out", t.LoRADropout)
	case start.Files.Random && chosen && rank != 0:
		return 0, input.Errorf("--lora-rank %d: a model that starts from a configuration trains all its weights; leave the flag out", rank)
	case start.Files.Random || rank == 0:
		return 0, nil
	case start.Files.Adapter == "":
		return rank, nil
	}
	adapter, err := checkpoints.ReadAdapterConfig(start.Files.Adapter)
	if err != nil {
		return 0, err
	}
	if chosen && rank != adapter.Rank || t.LoRAAlpha != 0 && t.LoRAAlpha != adapter.Alpha {
		return 0, input.Errorf("%s has rank %d and alpha %g, and training goes on with those; leave out --lora-rank and --lora-alpha, or merge it first with export",
			start.Files.Adapter, adapter.Rank, adapter.Alpha)
	}
	t.LoRAAlpha = adapter.Alpha
	return adapter.Rank, nil
}

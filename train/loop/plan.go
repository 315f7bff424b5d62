package loop

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
)

// Settings decide a run. Together with the examples they fix every batch and learning rate in advance,
// so the number of steps taken is all the data position and random state there is to save.
type Settings struct {
	Name string // for progress lines, in place of the objective's

	Epochs           int
	MaxSteps         int // replaces Epochs when positive
	BatchSize        int // examples to a step
	MicroBatchTokens int // nodes to a prefix tree; see model.MicroBatchTokens
	Shuffle          bool
	Seed             uint64

	LearningRate float64
	Schedule     string  // after the warm-up: "linear", "cosine", or else constant
	WarmupShare  float64 // of the steps
	WeightDecay  float64
	MaxGradNorm  float64 // 0 does not clip

	SaveSteps    int // 0 saves only when interrupted
	LoggingSteps int // 0 logs every step

	HeldOut   []Example // measured every EvalSteps steps, or for 0 every epoch, and at the end
	EvalSteps int
	KeepBest  bool // Train ends with the weights that did best on them
}

func (s Settings) check(dataset Dataset) error {
	switch {
	case len(dataset.Groups) == 0 && s.MaxSteps > 0:
		return input.Errorf("there are no examples to take %d steps on; pass some", s.MaxSteps)
	case s.BatchSize < 1:
		return input.Errorf("BatchSize is %d; it must be at least 1", s.BatchSize)
	case min(s.Epochs, s.MaxSteps, s.MicroBatchTokens) < 0:
		return input.Errorf("one of Epochs, MaxSteps and MicroBatchTokens is negative; make it 0 or more")
	case !finite(s.LearningRate + s.WarmupShare + s.WeightDecay):
		return input.Errorf("LearningRate is %v, WarmupShare %v and WeightDecay %v; all must be finite", s.LearningRate, s.WarmupShare, s.WeightDecay)
	}
	return nil
}

// Steps is how many a run on so many examples takes.
func (s Settings) Steps(examples int) int {
	// Epochs is capped, so that a huge one cannot overflow.
	return cmp.Or(s.MaxSteps, min(s.Epochs, math.MaxInt32)*s.stepsPerEpochOf(examples))
}

func (s Settings) stepsPerEpochOf(examples int) int {
	size := min(s.BatchSize, max(1, examples))
	return (examples + size - 1) / size
}

// plan is the Settings, with the examples that each step takes.
type plan struct {
	Settings
	dataset       Dataset
	stepsPerEpoch int
	steps         int

	epoch int // the one that order is for
	order []int

	nextStep  int
	nextBatch func() ([]Example, error) // waits for that step's examples; nil at first
}

func newPlan(dataset Dataset, settings Settings) *plan {
	p := &plan{Settings: settings, dataset: dataset, epoch: -1}
	p.LoggingSteps = max(1, p.LoggingSteps)
	examples := dataset.Len()
	p.BatchSize = min(p.BatchSize, max(1, examples)) // so that a huge one cannot overflow
	p.stepsPerEpoch = p.stepsPerEpochOf(examples)
	p.steps = p.Steps(examples)
	return p
}

// indexes lists the examples of a step, counted from 0.
func (p *plan) indexes(step int) []int {
	if epoch := step / p.stepsPerEpoch; epoch != p.epoch {
		p.epoch = epoch
		p.order = p.epochOrder(epoch)
	}
	start := step % p.stepsPerEpoch * p.BatchSize
	return p.order[start:min(start+p.BatchSize, len(p.order))]
}

// batch gives the examples of a step, and begins to fetch those of the next.
func (p *plan) batch(step int) ([]Example, error) {
	wait := p.nextBatch
	if wait == nil || p.nextStep != step {
		wait = p.fetch(step)
	}
	if step+1 < p.steps {
		p.nextStep = step + 1
		p.nextBatch = p.fetch(step + 1)
	}
	return wait()
}

func (p *plan) fetch(step int) (wait func() ([]Example, error)) {
	indexes := p.indexes(step)
	wait = sync.OnceValues(func() ([]Example, error) { return lists.MapErr(indexes, p.dataset.Example) })
	go func() { _, _ = wait() }() // its caller gets the failure
	return wait
}

// epochOrder shuffles whole prompts, because examples that share one are cheap only together.
func (p *plan) epochOrder(epoch int) []int {
	groups := slices.Clone(p.dataset.Groups)
	if !p.Shuffle {
		return slices.Sorted(slices.Values(slices.Concat(groups...)))
	}
	random := rand.New(rand.NewPCG(p.Seed, uint64(epoch)))
	random.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
	return slices.Concat(groups...)
}

// learningRate follows transformers' schedules.
func (p *plan) learningRate(step int) float64 {
	warmup := int(p.WarmupShare * float64(p.steps))
	if step < warmup {
		return p.LearningRate * float64(step) / float64(warmup)
	}
	progress := float64(step-warmup) / float64(p.steps-warmup)
	switch p.Schedule {
	case "linear":
		return p.LearningRate * (1 - progress)
	case "cosine":
		return p.LearningRate * (1 + math.Cos(math.Pi*progress)) / 2
	default:
		return p.LearningRate
	}
}

func pick(examples []Example, indexes []int) (picked []Example) {
	for _, i := range indexes {
		picked = append(picked, examples[i])
	}
	return picked
}

func rowsOf(examples []Example) (rows []data.Example) {
	for _, example := range examples {
		rows = append(rows, example.Rows)
	}
	return rows
}

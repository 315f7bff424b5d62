package loop

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/model"
)

var ordinary = Settings{Epochs: 1, BatchSize: 2, MicroBatchTokens: 64, Shuffle: true, LearningRate: 0.01, Schedule: "linear", MaxGradNorm: 1, SaveSteps: 100, LoggingSteps: 1}

// pairs makes examples of two steps a side, two to a prompt.
func pairs(count int) (examples []Example) {
	random := rand.New(rand.NewPCG(9, 9))
	var prompt []int32
	for i := range count {
		if i%2 == 0 {
			prompt = testmodel.RandomIDs(random, 4)
		}
		side := func() data.Sequence {
			return testmodel.Row(prompt, testmodel.RandomIDs(random, 1+random.IntN(3)), testmodel.RandomIDs(random, 1+random.IntN(4)))
		}
		examples = append(examples, Example{Rows: data.Example{side(), side()}, Targets: make([]Targets, 2), Place: "pairs:" + string(rune('1'+i))})
	}
	return examples
}

func solutions(count int) []Example {
	examples := pairs(count)
	for i := range examples {
		examples[i].Rows, examples[i].Targets = examples[i].Rows[:1], []Targets{{Labels: []float64{0.25, float64(i % 2)}}}
	}
	return examples
}

func weightsOf(m *model.Model) (weights []float64) {
	for _, p := range slices.Concat(m.Trainable()...) {
		weights = append(weights, p.Value.Floats()...)
	}
	return weights
}

func logged(t *testing.T, dir, metric string) (values []float64) {
	rows, err := data.ReadRows(filepath.Join(dir, metricsFile), 0)
	require.NoError(t, err)
	values = make([]float64, len(rows))
	for i, row := range rows {
		require.NoError(t, row.Get(metric, &values[i]))
	}
	return values
}

// stopAfter is a context that ends once it has been asked so many times.
type stopAfter struct {
	context.Context
	checks int
}

func (s *stopAfter) Value(any) any { return nil }

func (s *stopAfter) Err() error {
	s.checks--
	if s.checks < 0 {
		return context.Canceled
	}
	return nil
}

func TestAnInterruptedRunEndsAsAnUninterruptedOne(t *testing.T) {
	source, settings := testmodel.Source(t, "llama"), ordinary
	settings.MaxSteps, settings.LoggingSteps, settings.WarmupShare = 12, 2, 0.25
	train := func(ctx context.Context, dir string) ([]float64, error) {
		m, examples := testmodel.Load(t, device.BF16, source, &model.Tuning{LoRARank: 2, LoRAAlpha: 4}), pairs(10)
		require.NoError(t, FillReference(t.Context(), m, examples, settings, dir))
		err := Train(ctx, m, Preference{Beta: 0.5}.Objective(), examples, settings, dir)
		return weightsOf(m), err
	}
	whole, parted := t.TempDir(), t.TempDir()
	wanted, err := train(t.Context(), whole)
	require.NoError(t, err)
	_, err = train(&stopAfter{t.Context(), 7}, parted)
	require.ErrorIs(t, err, context.Canceled)
	require.DirExists(t, checkpoints.StepDir(parted, 7))
	found, err := train(t.Context(), parted)
	require.NoError(t, err)
	assert.Equal(t, wanted, found)
	for _, metric := range []string{"step", "loss", "learning_rate", "rewards/margins"} {
		assert.Equal(t, logged(t, whole, metric), logged(t, parted, metric))
	}
	assert.Positive(t, logged(t, parted, "rewards/margins")[5], "the reference is not the resumed policy")

	// A damaged checkpoint is kept, and the one before it is used.
	require.NoError(t, os.Truncate(filepath.Join(checkpoints.StepDir(parted, 12), optimizerFile), 100))
	found, err = train(t.Context(), parted)
	require.NoError(t, err)
	assert.Equal(t, wanted, found)
	assert.Equal(t, logged(t, whole, "loss"), logged(t, parted, "loss"))
	assert.DirExists(t, checkpoints.StepDir(parted, 12)+".damaged")
}

func TestDPOFromATrainedAdapterStartsAtLn2(t *testing.T) {
	m := testmodel.Load(t, device.BF16, testmodel.Source(t, "qwen2"), &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	testmodel.Perturb(m, 0.3)
	dir, examples := t.TempDir(), pairs(4)
	require.NoError(t, FillReference(t.Context(), m, examples, ordinary, dir))
	require.NoError(t, Train(t.Context(), m, Preference{Beta: 0.1, NLLWeight: 0.5}.Objective(), examples, ordinary, dir))
	assert.InDelta(t, math.Ln2+0.5*logged(t, dir, "nll_loss")[0], logged(t, dir, "loss")[0], 1e-6)
	assert.Zero(t, logged(t, dir, "rewards/margins")[0])
}

func TestANonFiniteLossNamesItsRowsAndChangesNothing(t *testing.T) {
	dir, examples, settings := t.TempDir(), solutions(6), ordinary
	settings.Shuffle, settings.SaveSteps = false, 1
	examples[4].Targets[0].Labels[0] = math.NaN()
	m := testmodel.Load(t, device.F32, testmodel.Source(t, "llama"), &model.Tuning{Head: model.PlainHead})
	require.ErrorContains(t, Train(t.Context(), m, StepLabels(), examples, settings, dir), "step 3: the loss is not finite on pairs:5")
	after := weightsOf(m)
	require.NoError(t, m.Restore(checkpoints.StepDir(dir, 2)))
	assert.Equal(t, weightsOf(m), after)
}

func TestAdamWFollowsItsDefinition(t *testing.T) {
	const rate, decay, clip = 0.01, 0.1, 0.5
	m := testmodel.Load(t, device.F64, testmodel.Source(t, "llama"), &model.Tuning{})
	for _, p := range m.Trainable()[0] { // a matrix, which decays, and a vector, which does not
		weight, first, second := p.Value.Floats()[0], 0.0, 0.0
		optimizer := newAdamW(m)
		for step, gradient := range []float64{3, -1, 0.2} {
			testmodel.Set(p.Gradient, slices.Repeat([]float64{gradient}, p.Gradient.Shape().Size()))
			norm, err := optimizer.gradientNorm()
			require.NoError(t, err)
			assert.InDelta(t, math.Abs(gradient)*math.Sqrt(float64(p.Gradient.Shape().Size())), norm, 1e-9)
			require.NoError(t, optimizer.update(step+1, rate, decay, clip))
			first, second = 0.9*first+0.1*clip*gradient, 0.999*second+0.001*clip*clip*gradient*gradient
			weight -= rate * decay * weight * float64(p.Value.Shape().Rank()-1)
			weight -= rate * first / (1 - math.Pow(0.9, float64(step+1))) / (math.Sqrt(second/(1-math.Pow(0.999, float64(step+1)))) + 1e-8)
			assert.InDelta(t, weight, p.Value.Floats()[0], 1e-12, p.Name)
		}
		optimizer.free()
	}
}

func TestTheRateRisesAndThenDecays(t *testing.T) {
	for schedule, wanted := range map[string][]float64{
		"linear":   {0, 0.5, 1, 0.75, 0.5, 0.25},
		"cosine":   {0, 0.5, 1, 0.853553, 0.5, 0.146447},
		"constant": {0, 0.5, 1, 1, 1, 1},
	} {
		p := newPlan(InMemory(solutions(6)), Settings{Epochs: 2, BatchSize: 2, LearningRate: 1, WarmupShare: 0.34, Schedule: schedule})
		for step, rate := range wanted {
			assert.InDelta(t, rate, p.learningRate(step), 1e-6, schedule)
		}
	}
}

func firstBatch(examples []Example) []Example {
	return pick(examples, newPlan(InMemory(examples), ordinary).indexes(0))
}

func TestEachEpochHasEveryExampleOnceWithItsPromptsOthers(t *testing.T) {
	p := newPlan(InMemory(solutions(9)), Settings{Epochs: 2, BatchSize: 4, Shuffle: true})
	var epochs [2][]string
	for step := range p.steps {
		batch, err := p.batch(step)
		require.NoError(t, err)
		for _, example := range batch {
			epochs[step/3] = append(epochs[step/3], example.Place)
		}
	}
	assert.NotEqual(t, epochs[0], epochs[1])
	for _, places := range epochs {
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(places))), 9)
		assert.Equal(t, slices.Index(places, "pairs:3")+1, slices.Index(places, "pairs:4"))
	}
}

func TestADatasetThatIsFetchedTrainsAsOneInMemoryDoes(t *testing.T) {
	source, settings := testmodel.Source(t, "llama"), ordinary
	settings.MaxSteps = 7
	load := func() *model.Model {
		return testmodel.Load(t, device.F32, source, &model.Tuning{LoRARank: 2, LoRAAlpha: 4})
	}
	objective := Preference{Beta: 0.5}.Objective()

	held, examples, dir := load(), pairs(10), t.TempDir()
	require.NoError(t, FillReference(t.Context(), held, examples, settings, dir))
	require.NoError(t, Train(t.Context(), held, objective, examples, settings, dir))

	fetched, dir := load(), t.TempDir()
	dataset := Dataset{Groups: InMemory(examples).Groups, Example: func(i int) (Example, error) { return pairs(10)[i], nil }}
	dataset, err := WithReference(t.Context(), fetched, dataset, settings, dir)
	require.NoError(t, err)
	require.NoError(t, TrainOn(t.Context(), fetched, objective, dataset, settings, dir))
	assert.Equal(t, weightsOf(held), weightsOf(fetched))
}

// failingValidation stands for a verifier that fails on the held-out problems.
type failingValidation struct{ err error }

func (failingValidation) Collect(_ context.Context, _ int, batch []Example, _ int) ([][]Example, Metrics, error) {
	return [][]Example{batch}, nil, nil
}

func (v failingValidation) Validate(context.Context, []Example) (Metrics, error) {
	return Metrics{"reward": 1}, v.err
}

func TestAStepWhoseValidationFailsIsSavedAndValidatedOnResuming(t *testing.T) {
	source, settings := testmodel.Source(t, "llama"), ordinary
	settings.MaxSteps, settings.SaveSteps, settings.EvalSteps, settings.HeldOut = 3, 0, 2, solutions(1)
	train := func(dir string, failure error) error {
		objective := SFT()
		objective.Collector = failingValidation{failure}
		return Train(t.Context(), testmodel.Load(t, device.F32, source, &model.Tuning{}), objective, solutions(6), settings, dir)
	}
	whole, parted := t.TempDir(), t.TempDir()
	require.NoError(t, train(whole, nil))
	require.ErrorIs(t, train(parted, io.ErrClosedPipe), io.ErrClosedPipe)
	require.DirExists(t, checkpoints.StepDir(parted, 2))
	require.NoError(t, train(parted, nil))

	wanted, err := os.ReadFile(filepath.Join(whole, metricsFile))
	require.NoError(t, err)
	found, err := os.ReadFile(filepath.Join(parted, metricsFile))
	require.NoError(t, err)
	assert.Equal(t, string(wanted), string(found))
}

// Package loop is the one optimizer loop. An [Objective] says what to minimise; [Train] does the rest:
// batches as prefix trees, AdamW, the learning rate's schedule, clipping, metrics and checkpoints.
//
// An objective is a graph from the model's outputs, such as log-probabilities, to a loss. The loop
// differentiates it, and takes the gradient on through the model. [SFT], [Preference], [StepLabels],
// [ClippedPolicy] and [ActorCritic] are the built-in ones.
//
// This package takes token ids and a loaded model. To train from files and hub names, with the
// command's defaults, use package trainer; for on-policy training, package rl.
package loop

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"strings"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/model"
)

// Train minimises an objective over examples. It logs to dir/metrics.jsonl, saves dir/checkpoint-N,
// and goes on from the newest of those. When ctx ends it saves, and returns ctx's cause.
func Train(ctx context.Context, m *model.Model, objective Objective, examples []Example, settings Settings, dir string) (err error) {
	defer device.Recover(&err)
	if m == nil || len(m.Trainable()) == 0 {
		return input.Errorf("the model has no weights to train; load it with a model.Tuning")
	}
	if err := objective.check(examples); err != nil {
		return err
	}
	if err := settings.check(examples); err != nil {
		return err
	}
	p := newPlan(examples, settings)
	t := &trainer{plan: p, model: m, objective: objective, optimizer: newAdamW(m), dir: dir}
	defer t.optimizer.free()
	if err := t.resume(); err != nil {
		return err
	}
	debug.FreeOSMemory() // what making or restoring the moments left on the host

	bar := progress.Start(objective.Name.Program, "steps", p.steps)
	defer bar.Done()
	bar.Skip(t.state.Step)
	for t.state.Step < p.steps {
		if err := t.step(ctx); err != nil {
			return t.stop(err)
		}
		if err := t.afterStep(ctx, bar); err != nil {
			return err
		}
		bar.Add(1)
	}
	if p.KeepBest && len(p.HeldOut) > 0 {
		return t.returnToBest()
	}
	return nil
}

type trainer struct {
	plan      *plan
	model     *model.Model
	objective Objective
	optimizer *adamW
	dir       string
	state     state
	savedStep int
}

// step leaves the weights and the state as they were if ctx ends it.
func (t *trainer) step(ctx context.Context) (err error) {
	batch := t.plan.batch(t.state.Step)
	updates := [][]Example{batch}
	var observed Metrics
	if collector := t.objective.Collector; collector != nil {
		if updates, observed, err = collector.Collect(ctx, t.state.Step, batch, t.plan.MicroBatchTokens); err != nil {
			return err
		}
	}
	for _, examples := range updates {
		if err := t.update(ctx, examples); err != nil {
			return err
		}
		ctx = context.WithoutCancel(ctx) // half a step could not be resumed
	}
	t.state.Step++
	t.state.Window.observe(observed)
	return nil
}

// afterStep validates, logs and saves, where each is due.
func (t *trainer) afterStep(ctx context.Context, bar *progress.Bar) (err error) {
	step := t.state.Step
	last := step == t.plan.steps
	var heldOut Metrics
	if t.validatesNow() { // a checkpoint of this step must come after its validation, so that is not interrupted
		if heldOut, err = t.validate(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	if last || heldOut != nil || step%t.plan.LoggingSteps == 0 {
		bar.Note(t.state.Window.String())
		if err := t.log(heldOut); err != nil {
			return err
		}
	}
	if t.plan.SaveSteps > 0 && (last || step%t.plan.SaveSteps == 0) {
		return t.save()
	}
	return nil
}

func (t *trainer) update(ctx context.Context, batch []Example) error {
	sums, size, err := t.accumulate(ctx, batch)
	if err != nil {
		return err
	}
	if err := t.model.SumGradients(); err != nil {
		return err
	}
	norm, err := t.optimizer.gradientNorm()
	if err != nil {
		return err
	}
	if !finite(norm) {
		return t.notFinite("gradient", batch)
	}
	clip := 1.0
	if t.plan.MaxGradNorm > 0 {
		clip = min(1, t.plan.MaxGradNorm/(norm+1e-6))
	}
	t.state.Updates++
	if err := t.optimizer.update(t.state.Updates, t.plan.learningRate(t.state.Step), t.plan.WeightDecay, clip); err != nil {
		return err
	}
	t.model.Publish()
	t.state.Window.add(sums, size, norm)
	return nil
}

// accumulate adds the gradient of the batch's mean loss to the model's.
func (t *trainer) accumulate(ctx context.Context, batch []Example) (sums []float64, size int, err error) {
	size = t.objective.sizeOf(batch)
	backpropagate := func(m *model.Model, members []int, rows []data.Sequence) (sums []float64, err error) {
		part := pick(batch, members)
		err = m.Backpropagate(rows, func(outputs []model.Output) (gradients []model.Output, _ error) {
			sums, gradients = t.objective.differentiate(m.Device(), part, outputs, 1/float64(max(size, 1)))
			if !finite(sums[0]) {
				return nil, t.notFinite("loss", part)
			}
			return gradients, nil
		})
		return sums, err
	}
	trees, err := model.OverTrees(ctx, t.model, rowsOf(batch), t.plan.MicroBatchTokens, backpropagate)
	sums = make([]float64, len(t.objective.Metrics))
	for _, tree := range trees {
		for i, sum := range tree.Result {
			sums[i] += sum
		}
	}
	return sums, size, err
}

// stop saves the steps that an interruption would otherwise lose.
func (t *trainer) stop(cause error) error {
	cause = ranks.Barrier(cause)
	if !errors.Is(cause, context.Canceled) || t.state.Step == t.savedStep {
		return cause
	}
	if err := t.save(); err != nil {
		return err
	}
	progress.Printf("saved step %d of %d in %s", t.state.Step, t.plan.steps, t.dir)
	return cause
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func (t *trainer) notFinite(what string, examples []Example) error {
	const shown = 4
	var places []string
	for _, example := range examples[:min(shown, len(examples))] {
		places = append(places, example.Place)
	}
	if len(examples) > shown {
		places = append(places, fmt.Sprintf("and %d more", len(examples)-shown))
	}
	return fmt.Errorf("step %d: the %s is not finite on %s. The step was not taken, and the checkpoints in %s are as they were. "+
		"Lower --lr, or check the model's weights and those rows", t.state.Step+1, what, strings.Join(places, ", "), t.dir)
}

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
	"maps"
	"runtime/debug"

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
	t := &trainer{plan: p, learner: newLearner(m, objective), dir: dir}
	defer t.optimizer.free()
	if auxiliary := objective.Auxiliary; auxiliary != nil {
		t.auxiliary = newLearner(auxiliary.Model, auxiliary.Objective)
		defer t.auxiliary.optimizer.free()
	}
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
	learner
	auxiliary learner // if the objective has one
	plan      *plan
	dir       string
	state     state
	savedStep int
}

// step leaves the weights and the state as they were if ctx ends it.
func (t *trainer) step(ctx context.Context) (err error) {
	batch := t.plan.batch(t.state.Step)
	updates := [][]Example{batch}
	observed := Metrics{}
	if collector := t.objective.Collector; collector != nil {
		var collected Metrics
		if updates, collected, err = collector.Collect(ctx, t.state.Step, batch, t.plan.MicroBatchTokens); err != nil {
			return err
		}
		maps.Copy(observed, collected)
	}
	for _, examples := range updates {
		if err := t.update(ctx, examples, observed, 1/float64(len(updates))); err != nil {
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

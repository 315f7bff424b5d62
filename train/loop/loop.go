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
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime/debug"

	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/internal/interrupt"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/model"
)

// Train minimises an objective over examples. It logs to dir/metrics.jsonl, saves dir/checkpoint-N,
// and goes on from the newest of those. When ctx ends or a step fails, it saves the last finished step.
func Train(ctx context.Context, m *model.Model, objective Objective, examples []Example, settings Settings, dir string) error {
	if err := objective.check(examples); err != nil {
		return err
	}
	return TrainOn(ctx, m, objective, InMemory(examples), settings, dir)
}

// TrainOn is Train for examples that are fetched a batch at a time.
func TrainOn(ctx context.Context, m *model.Model, objective Objective, dataset Dataset, settings Settings, dir string) (err error) {
	defer device.Recover(&err)
	if m == nil || len(m.Trainable()) == 0 {
		return input.Errorf("the model has no weights to train; load it with a model.Tuning")
	}
	if err := cmp.Or(objective.check(nil), settings.check(dataset)); err != nil {
		return err
	}
	p := newPlan(dataset, settings)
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

	p.Name = cmp.Or(p.Name, objective.Name.Program)
	bar := progress.Start(p.Name, "steps", p.steps)
	defer bar.Done()
	bar.Skip(t.state.Step)
	if err := t.run(ctx, bar); err != nil {
		return err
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
	midStep   bool // the weights have had some of a step's updates, and could not be resumed from
}

// run takes the remaining steps.
func (t *trainer) run(ctx context.Context, bar *progress.Bar) error {
	defer interrupt.Hold()()
	for t.state.Step < t.plan.steps || t.state.Unlogged {
		if !t.state.Unlogged {
			if err := t.step(ctx); err != nil {
				return t.stop(err)
			}
			bar.Add(1)
		}
		if err := t.validateAndLog(ctx, bar); err != nil {
			return t.stop(err)
		}
		every := t.plan.SaveSteps
		if every > 0 && (t.state.Step == t.plan.steps || t.state.Step%every == 0) {
			if err := t.save(); err != nil {
				return err
			}
		}
	}
	return nil
}

// step leaves the weights and the state as they were if ctx ends it.
func (t *trainer) step(ctx context.Context) (err error) {
	defer device.Recover(&err)
	batch, err := t.plan.batch(t.state.Step)
	if err != nil {
		return err
	}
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
	t.midStep = false
	t.state.Step++
	t.state.Unlogged = true
	t.state.Window.observe(observed)
	return nil
}

// validateAndLog does each where it is due.
func (t *trainer) validateAndLog(ctx context.Context, bar *progress.Bar) (err error) {
	defer device.Recover(&err)
	var heldOut Metrics
	if t.validatesNow() {
		if heldOut, err = t.validate(ctx); err != nil {
			return err
		}
		progress.Printf("%s: step %d, held out: %s", t.plan.Name, t.state.Step, heldOut.summary())
	}
	if t.state.Step == t.plan.steps || heldOut != nil || t.state.Step%t.plan.LoggingSteps == 0 {
		bar.Note(t.state.Window.String())
		if err := t.log(heldOut); err != nil {
			return err
		}
	}
	t.state.Unlogged = false
	return nil
}

// stop saves the steps that a failure or an interruption would otherwise lose.
func (t *trainer) stop(cause error) error {
	cause = ranks.Barrier(cause)
	if t.midStep || t.state.Step == t.savedStep {
		return cause
	}
	if err := t.save(); err != nil {
		if errors.Is(cause, context.Canceled) {
			return err
		}
		return errors.Join(cause, err)
	}
	progress.Printf("saved step %d of %d in %s", t.state.Step, t.plan.steps, t.dir)
	return cause
}

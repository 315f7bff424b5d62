package loop

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
	"fullstep/model"
)

const (
	heldOutPrefix = "eval_" // of its metrics, as in TRL
	bestDir       = stored.Best
	bestFile      = "best.json"
)

// best is what the folder of that name holds beside the weights.
type best struct {
	Format int     `json:"format"`
	Step   int     `json:"step"`
	Loss   float64 `json:"loss"` // in on-policy training, minus the mean reward
}

func (t *trainer) validatesNow() bool {
	every := cmp.Or(t.plan.EvalSteps, t.plan.stepsPerEpoch)
	return len(t.plan.HeldOut) > 0 && (t.state.Step%every == 0 || t.state.Step == t.plan.steps)
}

// validate gives the held-out metrics, and saves the weights if they are the best so far.
func (t *trainer) validate(ctx context.Context) (metrics Metrics, err error) {
	var loss float64
	if collector := t.objective.Collector; collector != nil {
		metrics, err = collector.Validate(ctx, t.plan.HeldOut)
		loss = -metrics["reward"]
	} else {
		metrics, err = t.measureHeldOut(ctx)
		loss = metrics["loss"]
	}
	if err != nil || !t.plan.KeepBest {
		return metrics, err
	}
	return metrics, ranks.OnRankZero(func() error { return t.saveIfBest(loss) })
}

func (t *trainer) measureHeldOut(ctx context.Context) (Metrics, error) {
	heldOut := t.plan.HeldOut
	measure := func(m *model.Model, members []int, rows []data.Sequence) ([]float64, error) {
		outputs, err := m.Evaluate(rows)
		if err != nil {
			return nil, err
		}
		part := pick(heldOut, members)
		sums, _ := t.objective.differentiate(m.Device(), part, outputs, 0)
		if !finite(sums[0]) {
			return nil, t.notFinite("held-out loss", part)
		}
		return sums, nil
	}
	trees, err := model.OverTrees(ctx, t.model, rowsOf(heldOut), t.plan.MicroBatchTokens, measure)
	metrics := Metrics{}
	size := float64(max(1, t.objective.sizeOf(heldOut)))
	for _, tree := range trees {
		for i, sum := range tree.Result {
			metrics[t.objective.Metrics[i]] += sum / size
		}
	}
	return metrics, err
}

func (t *trainer) saveIfBest(loss float64) error {
	before, err := t.readBest()
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case before.Loss < loss: // of equals, the later has been trained on more
		return nil
	}
	return disk.WriteDir(filepath.Join(t.dir, bestDir), func(dir string) error {
		if err := t.model.Save(dir); err != nil {
			return err
		}
		if err := disk.WriteJSON(filepath.Join(dir, bestFile), best{stateFormat, t.state.Step, loss}); err != nil {
			return err
		}
		return disk.Seal(dir, "")
	})
}

func (t *trainer) readBest() (best, error) {
	var b best
	path := filepath.Join(t.dir, bestDir, bestFile)
	if err := disk.ReadJSON(path, &b); err != nil {
		return b, err
	}
	return b, checkpoints.CheckFormat(path, b.Format, stateFormat)
}

func (t *trainer) returnToBest() error {
	b, err := t.readBest()
	if err != nil {
		return err
	}
	dir := filepath.Join(t.dir, bestDir)
	if _, err := disk.CheckSeal(dir); err != nil {
		return input.Errorf("%s is damaged (%w); restore it, or train again in a new folder. The last step's weights are in the newest checkpoint", dir, err)
	}
	progress.Printf("keeping the weights of step %d of %d, which did best on the held-out rows", b.Step, t.plan.steps)
	return t.model.Restore(dir)
}

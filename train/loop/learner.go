package loop

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/model"
)

// Auxiliary is a second model, which is trained on the same examples as the first by an objective of its
// own. Checkpoints hold it in the folder Name, and its metrics are logged under that name.
type Auxiliary struct {
	Name         string
	Model        *model.Model
	Objective    Objective
	LearningRate float64 // constant
}

// learner is a model with its objective and its optimizer.
type learner struct {
	model     *model.Model
	objective Objective
	optimizer *adamW
}

func newLearner(m *model.Model, objective Objective) learner {
	return learner{m, objective, newAdamW(m)}
}

// update trains the model, and then any auxiliary one, on a batch. It adds the latter's metrics to observed,
// with this update's share.
func (t *trainer) update(ctx context.Context, batch []Example, observed Metrics, share float64) error {
	sums, norm, err := t.descend(ctx, t.learner, batch, t.plan.learningRate(t.state.Step))
	if err != nil {
		return err
	}
	if auxiliary := t.objective.Auxiliary; auxiliary != nil {
		ownSums, _, err := t.descend(context.WithoutCancel(ctx), t.auxiliary, batch, auxiliary.LearningRate)
		if err != nil {
			return err
		}
		size := float64(max(1, auxiliary.Objective.sizeOf(batch)))
		for i, name := range auxiliary.Objective.Metrics {
			observed[auxiliary.Name+"/"+name] += share * ownSums[i] / size
		}
	}
	t.state.Updates++
	t.state.Window.add(sums, t.objective.sizeOf(batch), norm)
	return nil
}

// descend takes one step of the optimizer. It returns the sums of the metrics, and the gradient's norm before clipping.
func (t *trainer) descend(ctx context.Context, l learner, batch []Example, learningRate float64) (sums []float64, norm float64, err error) {
	if sums, err = t.accumulate(ctx, l, batch); err != nil {
		return nil, 0, err
	}
	if err := l.model.SumGradients(); err != nil {
		return nil, 0, err
	}
	if norm, err = l.optimizer.gradientNorm(); err != nil {
		return nil, 0, err
	}
	if !finite(norm) {
		return nil, 0, t.notFinite("gradient", batch)
	}
	clip := 1.0
	if t.plan.MaxGradNorm > 0 {
		clip = min(1, t.plan.MaxGradNorm/(norm+1e-6))
	}
	t.midStep = true
	if err := l.optimizer.update(t.state.Updates+1, learningRate, t.plan.WeightDecay, clip); err != nil {
		return nil, 0, err
	}
	l.model.Publish()
	return sums, norm, nil
}

// accumulate adds the gradient of the batch's mean loss to the model's.
func (t *trainer) accumulate(ctx context.Context, l learner, batch []Example) ([]float64, error) {
	size, lossSize := l.objective.sizeOf(batch), l.objective.lossSizeOf(batch)
	batch = pick(batch, withGradient(batch))
	backpropagate := func(m *model.Model, members []int, rows []data.Sequence) (sums []float64, err error) {
		part := pick(batch, members)
		err = m.Backpropagate(rows, func(outputs []model.Output) (gradients []model.Output, _ error) {
			sums, gradients = l.objective.differentiate(m.Device(), part, outputs, 1/float64(max(lossSize, 1)))
			if !finite(sums[0]) {
				return nil, t.notFinite("loss", part)
			}
			return gradients, nil
		})
		return sums, err
	}
	trees, err := model.OverTrees(ctx, l.model, rowsOf(batch), t.plan.MicroBatchTokens, backpropagate)
	sums := make([]float64, len(l.objective.Metrics))
	for _, tree := range trees {
		for i, sum := range tree.Result {
			sums[i] += sum
		}
	}
	sums[0] *= float64(size) / float64(max(lossSize, 1)) // since the log divides every sum by size
	return sums, err
}

// save writes the weights and the optimizer's moments into dir.
func (l learner) save(dir string) error {
	if err := l.model.Save(dir); err != nil {
		return err
	}
	var moments []checkpoints.Entry
	for name, moment := range l.optimizer.moments {
		moments = append(moments, moment.Entry(name))
	}
	return checkpoints.Write(filepath.Join(dir, optimizerFile), moments)
}

func (l learner) restore(dir string) error {
	if err := l.model.Restore(dir); err != nil {
		return err
	}
	saved, err := checkpoints.Open(filepath.Join(dir, optimizerFile))
	if err != nil {
		return err
	}
	defer func() { _ = saved.Close() }() // only read from
	for name, moment := range l.optimizer.moments {
		tensor, err := saved.Read(name)
		if err != nil {
			return err
		}
		moment.Set(tensor)
	}
	return nil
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
	return fmt.Errorf("step %d: the %s is not finite on %s. The step was not taken. "+
		"Start again in a new folder with a lower --lr, or check the model's weights and those rows", t.state.Step+1, what, strings.Join(places, ", "))
}

package recipe

import (
	"context"
	"fmt"
	"slices"

	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/stats"
	"fullstep/internal/stored"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/report"
	"fullstep/solve"
	"fullstep/train/internal/workdir"
)

const (
	resultsFormat = 1
	reportFile    = "report.html"
)

// results is what a run found.
type results struct {
	Format       int                 `json:"format"`
	Summary      summary             `json:"summary"`
	Models       []*measurement      `json:"models"`
	Final        choice              `json:"final"`
	Stopped      string              `json:"stopped,omitempty"` // why adaptive rounds ended
	Samples      policy.SampleCounts `json:"samples"`
	Labels       *prm.LabelCounts    `json:"labels,omitempty"`
	RewardModel  *prm.Report         `json:"reward_model,omitempty"`
	Pairs        prm.PairCounts      `json:"pairs,omitzero"`
	WeightSpread float64             `json:"step_weight_spread,omitempty"`
	Verification *solve.Evaluation   `json:"verification,omitempty"` // of the policy before on-policy training
	Search       *solve.Evaluation   `json:"search,omitempty"`
	Baselines    []baseline          `json:"baselines,omitempty"`
	Notes        []string            `json:"notes"`
}

// measurement is the greedy accuracy of the model that a stage left.
type measurement struct {
	Stage      string `json:"stage"`
	Kept       bool   `json:"kept"` // later stages built on it
	Validation score  `json:"validation"`
	Test       score  `json:"test,omitzero"` // adaptive rounds test only their result

	name   string // of the stage, within its round
	round  int
	policy policy.Source
}

// merit is what models are chosen by: validation accuracy, or the mean reward where nothing is graded.
func (m *measurement) merit() float64 {
	if m.Validation.Ungraded {
		return m.Validation.Reward.Value
	}
	return m.Validation.Accuracy.Value
}

func (r *results) meritName() string {
	if len(r.Models) > 0 && r.Models[0].Validation.Ungraded {
		return "reward"
	}
	return "accuracy"
}

func (m *measurement) tested() bool { return m.Test.Problems > 0 }

// baseline is another way of answering the test questions, from the SFT model.
type baseline struct {
	Name string `json:"name"`
	solve.Evaluation
}

type score struct {
	solve.Evaluation
	Gain *solve.Estimate `json:"gain,omitempty"` // over the last kept model that has such a score
}

func (s *score) compareWith(before score) {
	if s.Ungraded {
		s.Gain = new(stats.MeanGain(before.Rewards, s.Rewards))
	} else {
		s.Gain = new(stats.Gain(before.Correct, s.Correct))
	}
}

// gain writes Gain in points of accuracy, or in units of reward.
func (s score) gain() string {
	if s.Ungraded && s.Gain != nil {
		return fmt.Sprintf("%+.3f (%+.3f to %+.3f)", s.Gain.Value, s.Gain.Low, s.Gain.High)
	}
	return points(s.Gain)
}

// movement is a sentence's words for Gain.
func (s score) movement() string {
	if s.Ungraded {
		return "validation reward moved by " + s.gain()
	}
	return "validation accuracy moved by " + s.gain() + " points"
}

func (r *results) note(text string) {
	if text != "" && !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

// note says something now, and again at the end.
func (p *Pipeline) note(format string, args ...any) {
	progress.Warnf(format, args...)
	p.results.note(fmt.Sprintf(format, args...))
}

// finish saves the model and the results, and prints those.
// Given is the settings before the recipe adapted them.
func (p *Pipeline) finish(ctx context.Context, given Run) error {
	p.plan.enter(1, stored.Final, false)
	result, choice := p.results.choose(p.Settings.Keep)
	p.results.Final = choice
	if err := p.testResult(ctx, result); err != nil {
		return err
	}
	if err := p.summarize(ctx, result); err != nil {
		return err
	}
	if err := p.saveFinal(ctx, result); err != nil { // after every other stage, since an outdated one sets final/ aside
		return err
	}
	if err := p.describeFinal(given); err != nil {
		return err
	}
	p.results.Format = resultsFormat
	if err := workdir.WriteJSON(p.path(stored.Results), p.results); err != nil {
		return err
	}
	if ranks.IsRankZero() {
		if err := report.Draw(ctx, p.path(reportFile), []string{p.Settings.Out}, report.DefaultOptions()); err != nil {
			progress.Warnf("the run is finished, but its report could not be drawn: %v", err)
		}
	}
	_, err := fmt.Fprintf(p.machine.Stdout, "%s\n%s\nThe model is in %s, and the report in %s\n%s",
		p.results, p.results.Summary.Verdict, p.path(stored.Final), p.path(reportFile), p.nextSteps())
	return err
}

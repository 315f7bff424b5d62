package recipe

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"fullstep/internal/disk"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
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
	Models       []*measurement      `json:"models"`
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
	Test       score  `json:"test"`
}

// baseline is another way of answering the test questions, from the SFT model.
type baseline struct {
	Name string `json:"name"`
	solve.Evaluation
}

type score struct {
	solve.Evaluation
	Gain *solve.Estimate `json:"gain,omitempty"` // over the model that the stage started from
}

func (r *results) note(text string) {
	if text != "" {
		r.Notes = append(r.Notes, text)
	}
}

// note says something now, and again at the end.
func (p *Pipeline) note(format string, args ...any) {
	progress.Warnf(format, args...)
	p.results.note(fmt.Sprintf(format, args...))
}

// finish puts the last stage's model at the top of the run's folder, and saves and prints the results.
func (p *Pipeline) finish(ctx context.Context) error {
	trained := filepath.Join(p.folder(p.lastTrained), stored.Final)
	final := p.path(stored.Final)
	if !policy.SameWeights(trained, final) {
		if err := p.setAside(stored.Results, stored.Final); err != nil {
			return err
		}
		if err := ranks.OnRankZero(func() error { return copyFolder(final, trained) }); err != nil {
			return err
		}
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
	_, err := fmt.Fprintf(p.machine.Stdout, "%s\nThe model is in %s\n", p.results, final)
	return err
}

func copyFolder(to, from string) error {
	return disk.WriteDir(to, func(dir string) error { return os.CopyFS(dir, os.DirFS(from)) })
}

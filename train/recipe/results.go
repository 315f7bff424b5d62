package recipe

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"fullstep/internal/disk"
	"fullstep/internal/progress"
	"fullstep/internal/stats"
	"fullstep/train/internal/stage"
)

const (
	resultsFormat = 1
	resultsFile   = "results.json"
)

// results is what a run found.
type results struct {
	Format       int                 `json:"format"`
	Models       []*measurement      `json:"models"`
	Samples      stage.SampleCounts  `json:"samples"`
	RewardModel  *stage.RewardReport `json:"reward_model,omitempty"`
	Pairs        stage.PairCounts    `json:"pairs"`
	WeightSpread float64             `json:"step_weight_spread"`
	Notes        []string            `json:"notes"`
}

// measurement is the greedy accuracy of the model that a stage left.
type measurement struct {
	Stage      string `json:"stage"`
	Kept       bool   `json:"kept"` // later stages built on it
	Validation score  `json:"validation"`
	Test       score  `json:"test"`
}

type score struct {
	stage.Evaluation
	Gain *stats.Estimate `json:"gain,omitempty"` // over the model that the stage started from
}

func (r *results) note(text string) {
	if text != "" {
		r.Notes = append(r.Notes, text)
	}
}

// note says something now, and again at the end.
func (j *journey) note(format string, args ...any) {
	progress.Warnf(format, args...)
	j.results.note(fmt.Sprintf(format, args...))
}

// measure evaluates the policy so far, and compares it with the last one that was kept.
func (j *journey) measure(ctx context.Context, name string) (*measurement, error) {
	m := &measurement{Stage: name, Kept: true}
	var err error
	if m.Validation.Evaluation, err = j.evaluate(ctx, name+"-validation", validationFile); err != nil {
		return nil, err
	}
	if m.Test.Evaluation, err = j.evaluate(ctx, name+"-test", testFile); err != nil {
		return nil, err
	}
	var before *measurement
	for _, earlier := range j.results.Models {
		if earlier.Kept {
			before = earlier
		}
	}
	j.results.Models = append(j.results.Models, m)
	progress.Printf("%s: validation %s, test %s", name, percent(m.Validation.Accuracy), percent(m.Test.Accuracy))
	if before == nil {
		return m, nil
	}
	m.Validation.Gain = new(stats.Gain(before.Validation.Correct, m.Validation.Correct))
	m.Test.Gain = new(stats.Gain(before.Test.Correct, m.Test.Correct))
	if gain := m.Validation.Gain; gain.Value < 0 {
		verdict := "which could be chance"
		if gain.High < 0 {
			verdict = "which is more than chance"
		}
		j.note("%s hurt: validation accuracy moved by %s points from the %s model's, %s", name, points(gain), before.Stage, verdict)
	}
	return m, nil
}

func (j *journey) evaluate(ctx context.Context, name, problems string) (e stage.Evaluation, err error) {
	err = j.stage(filepath.Join("eval", name), func(dir string) (err error) {
		e, err = stage.Eval{Source: j.policy, Input: stage.Input{Data: j.path(problems)}, Out: rowsIn(dir).Out, Work: dir,
			Strategy: "greedy", Decoding: j.Decoding}.Run(ctx, j.machine)
		return err
	})
	return e, err
}

// finish puts the last stage's model at the top of the run's folder, and saves and prints the results.
func (j *journey) finish() error {
	if from := j.path("dpo", stage.FinalDir); !stage.SameWeights(from, j.path(stage.FinalDir)) {
		if err := j.setAside(resultsFile, stage.FinalDir); err != nil {
			return err
		}
		if err := disk.WriteDir(j.path(stage.FinalDir), func(dir string) error { return os.CopyFS(dir, os.DirFS(from)) }); err != nil {
			return err
		}
	}
	j.results.Format = resultsFormat
	if err := disk.WriteJSON(j.path(resultsFile), j.results); err != nil {
		return err
	}
	_, err := fmt.Fprintf(j.machine.Stdout, "%s\nThe model is in %s\n", j.results, j.path(stage.FinalDir))
	return err
}

func (r results) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	rows := fmt.Sprintf("model\tvalidation (%d)\tgain\ttest (%d)\tgain\n", r.Models[0].Validation.Problems, r.Models[0].Test.Problems)
	for _, m := range r.Models {
		name := m.Stage
		if !m.Kept {
			name += " (not kept)"
		}
		rows += fmt.Sprintf("%s\t%s\t%s\t%s\t%s\n", name, percent(m.Validation.Accuracy), points(m.Validation.Gain), percent(m.Test.Accuracy), points(m.Test.Gain))
	}
	_, _ = table.Write([]byte(rows)) // a strings.Builder cannot fail
	_ = table.Flush()
	text.WriteString("Greedy accuracy with 95% intervals. A gain is in points, over the model that the stage started from.\n\n")
	fmt.Fprintf(&text, "samples: %d, of which %d were right and %d cut off\n", r.Samples.Solutions, r.Samples.Correct, r.Samples.CutOff)
	if prm := r.RewardModel; prm != nil && prm.Problems > 0 {
		fmt.Fprintf(&text, "reward model: AUC %.3f within %d held-out problems (%.3f untrained); step weights 1 ± %.3f\n", prm.AUC, prm.Problems, prm.AUCBefore, r.WeightSpread)
	}
	fmt.Fprintf(&text, "pairs: %d from %d problems, %d of them with the worked solution standing in\n", r.Pairs.Pairs, r.Pairs.Problems, r.Pairs.StandIns)
	for _, note := range r.Notes {
		fmt.Fprintf(&text, "note: %s\n", note)
	}
	return text.String()
}

func percent(e stats.Estimate) string {
	return fmt.Sprintf("%.1f%% (%.1f to %.1f)", 100*e.Value, 100*e.Low, 100*e.High)
}

func points(e *stats.Estimate) string {
	if e == nil {
		return "-"
	}
	return fmt.Sprintf("%+.1f (%+.1f to %+.1f)", 100*e.Value, 100*e.Low, 100*e.High)
}

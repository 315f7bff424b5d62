package prm

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/lists"
	"fullstep/internal/stats"
	"fullstep/internal/stored"
)

const reportFormat = 1

// Report is how a reward model does on held-out problems. Training saves it in the model's folder.
type Report struct {
	Format int `json:"format"`
	Folds  int `json:"folds"`

	// Whole solutions, within problems; see AUC.
	Problems  int     `json:"problems,omitempty"` // those with both a right and a wrong sample; with none the AUCs mean nothing
	AUCBefore float64 `json:"auc_before,omitempty"`
	AUC       float64 `json:"auc,omitempty"`

	Steps []StepReport `json:"steps,omitempty"` // one for each fold

	Pairwise *PairwiseReport `json:"pairwise,omitempty"`
}

// ReadReport reads the report in a reward model's folder.
func ReadReport(dir string) (Report, error) {
	var report Report
	path := filepath.Join(dir, stored.Results)
	if err := disk.ReadJSON(path, &report); err != nil {
		return report, err
	}
	return report, checkpoints.CheckFormat(path, report.Format, reportFormat)
}

// reportOn takes a sample's last label as its outcome.
func reportOn(samples []data.Sample, judged []Judged) Report {
	scored := slices.Clone(samples)
	for i := range scored {
		scored[i].StepRewards = judged[i].Rewards
	}
	problems := lists.Map(data.GroupByProblem(scored), func(group []data.Sample) (candidates []Candidate) {
		for _, sample := range group {
			if outcome := sample.StepLabels[len(sample.StepLabels)-1]; !math.IsNaN(outcome) {
				candidates = append(candidates, Candidate{Text: sample.Response.Text(), Correct: outcome >= 0.5, Rewards: sample.StepRewards})
			}
		}
		return candidates
	})
	report := Report{Format: reportFormat, Folds: 1, Steps: []StepReport{MeasureSteps(judged)}}
	report.AUC, report.Problems = AUC(problems)
	return report
}

// MergeFolds pools the reports of a model's folds, weighting each by its problems.
func MergeFolds(folds []Report) Report {
	total := Report{Format: reportFormat, Folds: len(folds)}
	for _, fold := range folds {
		total.Problems += fold.Problems
		total.Steps = append(total.Steps, fold.Steps...)
		share := float64(fold.Problems) / float64(max(1, total.Problems))
		total.AUC += share * (fold.AUC - total.AUC)
		total.AUCBefore += share * (fold.AUCBefore - total.AUCBefore)
	}
	return total
}

// Lines puts the figures that there are into words.
func (r Report) Lines() []string {
	var lines []string
	if r.Problems > 0 {
		line := fmt.Sprintf("AUC %.3f within %d held-out problems", r.AUC, r.Problems)
		if r.AUCBefore > 0 {
			line += fmt.Sprintf(" (%.3f untrained)", r.AUCBefore)
		}
		lines = append(lines, line)
	}
	if p := r.Pairwise; p != nil {
		lines = append(lines, fmt.Sprintf("on %d held-out pairs: accuracy %s with both orders averaged and %.1f%% with one; swapping the order flips %s",
			p.Pairs, p.Accuracy.Percent(), 100*p.OneOrder, p.Flips.Percent()))
	}
	for _, s := range r.Steps {
		if s.AUC != nil {
			lines = append(lines, fmt.Sprintf("on %d held-out labels, %.1f%% of them good: accuracy %.1f%%, AUC %.3f, calibration error %.3f",
				s.Steps, 100*s.GoodShare, 100*s.Accuracy, *s.AUC, s.CalibrationError))
		}
	}
	return lines
}

// Concern says what is wrong with the reward model, or "" if nothing is known to be.
func (r Report) Concern() string {
	const nearChance = 0.55
	const fewestProblems = 10 // with fewer, the AUC within problems is itself noise
	if p := r.Pairwise; p != nil {
		if p.Accuracy.Low > 0.5 {
			return ""
		}
		return fmt.Sprintf("the reward model is not shown to be better than chance (accuracy %s), so its rankings may be noise; sample more problems", p.Accuracy.Percent())
	}
	auc := r.AUC
	measured := slices.IndexFunc(r.Steps, func(s StepReport) bool { return s.AUC != nil })
	switch {
	case measured >= 0 && r.Problems < fewestProblems:
		auc = *r.Steps[measured].AUC
	case r.Problems == 0:
		return "the reward model is unchecked: the held-out problems do not have both good and bad examples; pass more rows, or --eval-data"
	}
	switch {
	case auc < nearChance:
		return fmt.Sprintf("the reward model is no better than chance (AUC %.3f), so its rewards are noise; sample more problems", auc)
	case r.AUC < r.AUCBefore:
		return fmt.Sprintf("training hurt the reward model: its AUC fell from %.3f to %.3f; lower its learning rate, or sample more problems", r.AUCBefore, r.AUC)
	}
	return ""
}

// StepEvaluation is how well a reward model finds the errors that labels mark, as in ProcessBench.
type StepEvaluation struct {
	Solutions      int `json:"solutions"`
	Unread         int `json:"unread"` // longer than the model's context; each counts as a miss
	SeenInTraining int `json:"seen_in_training"`
	ErrorReport
	Tuned       ErrorReport     `json:"at_best_threshold"` // which is chosen on these rows, and so flatters
	LargestDrop *stats.Estimate `json:"first_error_by_largest_drop"`
	Steps       StepReport      `json:"steps"`
}

// EvaluateSteps takes samples with labels and rewards. A reward below threshold marks an error.
func EvaluateSteps(samples []data.Sample, threshold float64) StepEvaluation {
	judged := lists.Map(samples, func(s data.Sample) Judged { return Judged{Labels: s.StepLabels, Rewards: s.StepRewards} })
	read, unread := lists.Partition(judged, func(j Judged) bool { return j.Rewards != nil })
	return StepEvaluation{
		Solutions:   len(samples),
		Unread:      len(unread),
		ErrorReport: MeasureErrors(judged, threshold),
		Tuned:       MeasureErrors(judged, BestThreshold(judged, threshold)),
		LargestDrop: LargestDrop(judged),
		Steps:       MeasureSteps(read),
	}
}

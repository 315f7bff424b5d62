package prm

import (
	"math"
	"slices"

	"fullstep/internal/stats"
	"fullstep/loss"
)

// Judged is a solution's labels beside a model's rewards, one of each a step. A NaN label is none.
type Judged struct{ Labels, Rewards []float64 }

// StepReport says how well rewards agree with labels. Both count as "good" from one half up.
type StepReport struct {
	Steps     int      `json:"steps"`
	GoodShare float64  `json:"good_share"` // of the labels: the accuracy of calling every step good
	Accuracy  float64  `json:"accuracy"`
	AUC       *float64 `json:"auc"` // null unless there are good and bad steps

	// CalibrationError is the gap between mean reward and mean label, averaged over Calibration's bins by their size.
	CalibrationError float64 `json:"calibration_error"`
	Calibration      []Bin   `json:"calibration"`
}

// Bin is the steps whose rewards fall in one tenth of the range.
type Bin struct {
	Steps  int     `json:"steps"`
	Reward float64 `json:"mean_reward"`
	Label  float64 `json:"mean_label"`
}

// MeasureSteps pools the labelled steps of all the solutions.
func MeasureSteps(solutions []Judged) (r StepReport) {
	var bins [10]Bin
	var good, bad []float64
	agreed := 0
	for _, solution := range solutions {
		for i, label := range solution.Labels {
			if math.IsNaN(label) {
				continue
			}
			reward := solution.Rewards[i]
			if label >= 0.5 {
				good = append(good, reward)
			} else {
				bad = append(bad, reward)
			}
			if (label >= 0.5) == (reward >= 0.5) {
				agreed++
			}
			bin := &bins[max(0, min(len(bins)-1, int(reward*float64(len(bins)))))]
			bin.Steps++
			bin.Reward += reward
			bin.Label += label
		}
	}
	r.Steps = len(good) + len(bad)
	all := float64(max(1, r.Steps))
	r.GoodShare = float64(len(good)) / all
	r.Accuracy = float64(agreed) / all
	if good != nil && bad != nil {
		r.AUC = new(stats.AUC(good, bad))
	}
	for _, bin := range bins {
		if bin.Steps > 0 {
			r.CalibrationError += math.Abs(bin.Reward-bin.Label) / all
			r.Calibration = append(r.Calibration, Bin{bin.Steps, bin.Reward / float64(bin.Steps), bin.Label / float64(bin.Steps)})
		}
	}
	return r
}

// ErrorReport is ProcessBench's measure: the model must name a flawed solution's first wrong step,
// and pass a sound solution, which is one with no wrong step.
type ErrorReport struct {
	Threshold float64         `json:"threshold"` // the first reward below it is the model's choice
	Flawed    *stats.Estimate `json:"accuracy_on_flawed"`
	Sound     *stats.Estimate `json:"accuracy_on_sound"`
	F1        *float64        `json:"f1"` // their harmonic mean; null unless there are solutions of both kinds
}

// MeasureErrors counts a solution without rewards as a miss.
func MeasureErrors(solutions []Judged, threshold float64) ErrorReport {
	var flawed, sound []bool
	for _, solution := range solutions {
		wanted := slices.IndexFunc(solution.Labels, func(label float64) bool { return label < 0.5 })
		hit := solution.Rewards != nil && wanted == slices.IndexFunc(solution.Rewards, func(reward float64) bool { return reward < threshold })
		if wanted >= 0 {
			flawed = append(flawed, hit)
		} else {
			sound = append(sound, hit)
		}
	}
	r := ErrorReport{Threshold: threshold}
	if flawed != nil {
		r.Flawed = new(stats.Share(flawed))
	}
	if sound != nil {
		r.Sound = new(stats.Share(sound))
	}
	if flawed != nil && sound != nil {
		r.F1 = new(2 / (1/r.Flawed.Value + 1/r.Sound.Value))
	}
	return r
}

// LargestDrop is the share of flawed solutions whose reward falls most at their first wrong step, or nil
// if there are none. It needs no threshold. The first step's fall is from one half, so it suits an implicit model.
func LargestDrop(solutions []Judged) *stats.Estimate {
	var found []bool
	for _, solution := range solutions {
		wanted := slices.IndexFunc(solution.Labels, func(label float64) bool { return label < 0.5 })
		if wanted >= 0 {
			found = append(found, slices.Index(loss.DropWeights(0.5, solution.Rewards), 1) == wanted)
		}
	}
	if found == nil {
		return nil
	}
	return new(stats.Share(found))
}

// BestThreshold is the threshold, in hundredths, at which MeasureErrors gives the highest F1.
// It returns usual unless another does better.
func BestThreshold(solutions []Judged, usual float64) float64 {
	best := MeasureErrors(solutions, usual)
	if best.F1 == nil {
		return usual
	}
	for percent := 1; percent < 100; percent++ {
		if report := MeasureErrors(solutions, float64(percent)/100); *report.F1 > *best.F1 {
			best = report
		}
	}
	return best.Threshold
}

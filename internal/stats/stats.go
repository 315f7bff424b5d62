// Package stats has the few statistics that results are reported with.
package stats

import (
	"fmt"
	"math"
	"slices"
	"sort"
)

// z is the normal quantile of a two-sided 95% interval.
const z = 1.959964

// Estimate is a value with its 95% interval.
type Estimate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// Percent writes a share with its interval.
func (e Estimate) Percent() string {
	return fmt.Sprintf("%.1f%% (%.1f to %.1f)", 100*e.Value, 100*e.Low, 100*e.High)
}

// Share estimates the chance of success with Wilson's interval, which holds up near 0 and 1.
func Share(outcomes []bool) Estimate {
	n := float64(len(outcomes))
	p := 0.0
	for _, success := range outcomes {
		if success {
			p++
		}
	}
	p /= n
	centre := p + z*z/(2*n)
	radius := z * math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
	return Estimate{p, max(0, (centre-radius)/(1+z*z/n)), min(1, (centre+radius)/(1+z*z/n))}
}

// Gain estimates how much likelier success is after than before, on the same problems. The interval
// is Agresti and Min's: the paired normal one, with half a problem added to each of the four cases.
func Gain(before, after []bool) Estimate {
	var won, lost float64
	for i := range before {
		if after[i] && !before[i] {
			won++
		} else if before[i] && !after[i] {
			lost++
		}
	}
	n := float64(len(before)) + 2
	centre := (won - lost) / n
	radius := z * math.Sqrt(won+lost+1-(won-lost)*(won-lost)/n) / n
	return Estimate{(won - lost) / float64(len(before)), max(-1, centre-radius), min(1, centre+radius)}
}

// EstimateMean gives the mean of some values, with the normal interval.
func EstimateMean(values []float64) Estimate {
	mean := Mean(values)
	radius := z * Deviation(values) / math.Sqrt(float64(max(1, len(values))))
	return Estimate{mean, mean - radius, mean + radius}
}

// MeanGain is Gain for real values.
func MeanGain(before, after []float64) Estimate {
	differences := make([]float64, len(before))
	for i := range before {
		differences[i] = after[i] - before[i]
	}
	return EstimateMean(differences)
}

// AUC is the chance that a positive scores above a negative, with ties as halves.
func AUC(positives, negatives []float64) (auc float64) {
	sorted := slices.Sorted(slices.Values(negatives))
	for _, positive := range positives {
		below := sort.SearchFloat64s(sorted, positive)
		notAbove := sort.Search(len(sorted), func(i int) bool { return sorted[i] > positive })
		auc += float64(below+notAbove) / 2
	}
	return auc / float64(len(positives)*len(negatives))
}

// Sum adds values up.
func Sum(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum
}

// Mean is the average of values, and 0 for none.
func Mean(values []float64) float64 { return Sum(values) / float64(max(1, len(values))) }

// Deviation is the sample standard deviation, and 0 for fewer than two values.
func Deviation(values []float64) float64 {
	mean := Mean(values)
	squares := 0.0
	for _, value := range values {
		squares += (value - mean) * (value - mean)
	}
	return math.Sqrt(squares / float64(max(1, len(values)-1)))
}

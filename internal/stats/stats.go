// Package stats has the few statistics that results are reported with.
package stats

import "math"

// z is the normal quantile of a two-sided 95% interval.
const z = 1.959964

// Estimate is a value with its 95% interval.
type Estimate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// Share estimates the chance of success with Wilson's interval, which holds up near 0 and 1.
func Share(outcomes []bool) Estimate {
	n, p := float64(len(outcomes)), 0.0
	for _, success := range outcomes {
		if success {
			p++
		}
	}
	p /= n
	centre, radius := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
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
	centre, radius := (won-lost)/n, z*math.Sqrt(won+lost+1-(won-lost)*(won-lost)/n)/n
	return Estimate{(won - lost) / float64(len(before)), max(-1, centre-radius), min(1, centre+radius)}
}

// AUC is the chance that a positive scores above a negative, with ties as halves.
func AUC(positives, negatives []float64) (auc float64) {
	for _, positive := range positives {
		for _, negative := range negatives {
			if positive > negative {
				auc++
			} else if positive == negative {
				auc += 0.5
			}
		}
	}
	return auc / float64(len(positives)*len(negatives))
}

// Mean is the average of values, and 0 for none.
func Mean(values []float64) (mean float64) {
	for _, value := range values {
		mean += value
	}
	return mean / float64(max(1, len(values)))
}

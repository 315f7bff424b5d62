package prm

import "math"

// Calibrate fits σ(scale·logit + shift) to labels, by Newton's method on the cross-entropy. A slight
// pull towards zero keeps both finite where the logits are all the same, or part the labels perfectly.
func Calibrate(logits, labels []float64) (scale, shift float64) {
	const pull, rounds = 1.0, 25
	for range rounds {
		dScale, dShift := pull*scale, pull*shift
		scaleScale, scaleShift, shiftShift := pull, 0.0, pull
		for i, x := range logits {
			p := 1 / (1 + math.Exp(-scale*x-shift))
			slope, curve := p-labels[i], p*(1-p)
			dScale, dShift = dScale+slope*x, dShift+slope
			scaleScale, scaleShift, shiftShift = scaleScale+curve*x*x, scaleShift+curve*x, shiftShift+curve
		}
		determinant := scaleScale*shiftShift - scaleShift*scaleShift
		scale -= (shiftShift*dScale - scaleShift*dShift) / determinant
		shift -= (scaleScale*dShift - scaleShift*dScale) / determinant
	}
	return scale, shift
}

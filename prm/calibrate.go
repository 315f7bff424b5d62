package prm

import "math"

// Calibrate fits σ(scale·logit + shift) to labels, by Newton's method on the cross-entropy. A slight
// L2 penalty keeps both finite where the logits are all the same, or separate the labels perfectly.
func Calibrate(logits, labels []float64) (scale, shift float64) {
	const l2, rounds = 1.0, 25
	for range rounds {
		dScale, dShift := l2*scale, l2*shift              // the gradient
		scaleScale, scaleShift, shiftShift := l2, 0.0, l2 // the Hessian
		for i, x := range logits {
			p := 1 / (1 + math.Exp(-scale*x-shift))
			gradient := p - labels[i]
			curvature := p * (1 - p)
			dScale += gradient * x
			dShift += gradient
			scaleScale += curvature * x * x
			scaleShift += curvature * x
			shiftShift += curvature
		}
		determinant := scaleScale*shiftShift - scaleShift*scaleShift
		scale -= (shiftShift*dScale - scaleShift*dShift) / determinant
		shift -= (scaleScale*dShift - scaleShift*dScale) / determinant
	}
	return scale, shift
}

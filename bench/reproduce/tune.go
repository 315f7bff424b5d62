package main

import (
	"fmt"
	"slices"
)

// rateFactor is the ratio of neighbouring learning rates.
const rateFactor = 2

// tune tries three learning rates, and then goes on past the end that did best, until the best has a neighbour on each side
// or it has tried the most that it may. A tie goes to the rate tried first: the middle one, and then the lowest.
func tune(middle float64, most int, accuracyAt func(rate float64) float64) (chosen float64, accuracies map[string]float64) {
	rates := []float64{middle, middle / rateFactor, middle * rateFactor}
	best := -1.0
	accuracies = map[string]float64{}
	for i := 0; i < min(len(rates), most); i++ {
		accuracy := accuracyAt(rates[i])
		accuracies[fmt.Sprintf("%.2g", rates[i])] = accuracy
		if accuracy > best {
			chosen, best = rates[i], accuracy
		}
		if i < len(rates)-1 {
			continue
		}
		switch chosen {
		case slices.Min(rates):
			rates = append(rates, chosen/rateFactor)
		case slices.Max(rates):
			rates = append(rates, chosen*rateFactor)
		}
	}
	return chosen, accuracies
}

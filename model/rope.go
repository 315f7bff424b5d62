package model

import (
	"cmp"
	"fmt"
	"math"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
)

// rope is the settings of the rotary position embedding.
type rope struct {
	Kind           string  `json:"rope_type"`
	OldKind        string  `json:"type"`
	Theta          float64 `json:"rope_theta"`
	Factor         float64 `json:"factor"`
	LowFactor      float64 `json:"low_freq_factor"`
	HighFactor     float64 `json:"high_freq_factor"`
	OriginalLength float64 `json:"original_max_position_embeddings"`
}

func (r rope) kind() string { return cmp.Or(r.Kind, r.OldKind, "default") }

func (r rope) check() error {
	switch kind := r.kind(); {
	case kind != "default" && kind != "linear" && kind != "llama3":
		return fmt.Errorf(`"rope_type" %q is not supported; use a model with "default", "linear" or "llama3"`, kind)
	case kind != "default" && r.Factor <= 0:
		return fmt.Errorf(`"rope_type" %q needs a positive "factor"; set it`, kind)
	case kind == "llama3" && (r.OriginalLength <= 0 || r.HighFactor <= r.LowFactor):
		return fmt.Errorf(`"rope_type" %q needs "original_max_position_embeddings", and a "high_freq_factor" above "low_freq_factor"; set them`, kind)
	}
	return nil
}

// frequencies gives the radians per position of each pair of a head's dimensions.
func (r rope) frequencies(headWidth int) []float64 {
	frequencies := make([]float64, headWidth/2)
	for i := range frequencies {
		frequency := math.Pow(r.Theta, -float64(2*i)/float64(headWidth))
		switch r.kind() {
		case "linear":
			frequency /= r.Factor
		case "llama3": // slow waves are stretched, fast ones kept, and those between blended
			turns := r.OriginalLength * frequency / (2 * math.Pi)
			kept := min(1, max(0, (turns-r.LowFactor)/(r.HighFactor-r.LowFactor)))
			frequency *= kept + (1-kept)/r.Factor
		}
		frequencies[i] = frequency
	}
	return frequencies
}

// rotation is the cosines and sines of tokens' angles, each [t, d/2].
type rotation struct{ cos, sin *Node }

// rotations computes the table that rotation describes. It is shared by all layers.
func (m *Model) rotations(positions []int32) (cos, sin *device.Buffer) {
	var cosines, sines []float64
	frequencies := m.Config.Rope.frequencies(m.Config.HeadWidth)
	for _, position := range positions {
		for _, frequency := range frequencies {
			sine, cosine := math.Sincos(float64(position) * frequency)
			cosines, sines = append(cosines, cosine), append(sines, sine)
		}
	}
	return m.device.Floats(cosines, len(positions), len(frequencies)), m.device.Floats(sines, len(positions), len(frequencies))
}

// apply turns each pair (x[i], x[i + d/2]) of x [t, heads, d] by its angle.
func (r rotation) apply(x *Node) *Node {
	cos, sin, halves := InsertAxes(r.cos, 1), InsertAxes(r.sin, 1), Split(x, 2, 2)
	return Concatenate([]*Node{
		Sub(Mul(halves[0], cos), Mul(halves[1], sin)),
		Add(Mul(halves[1], cos), Mul(halves[0], sin)),
	}, 2)
}

// inverse is also the rotation's transpose, and so its backward pass.
func (r rotation) inverse() rotation { return rotation{r.cos, Neg(r.sin)} }

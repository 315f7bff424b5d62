package model

import (
	"cmp"
	"fmt"
	"math"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels"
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
func (r rope) frequencies(headDim int) []float64 {
	frequencies := make([]float64, headDim/2)
	for i := range frequencies {
		frequency := math.Pow(r.Theta, -float64(2*i)/float64(headDim))
		switch r.kind() {
		case "linear":
			frequency /= r.Factor
		case "llama3": // low frequencies are divided by the factor, high ones kept, and those between blended
			turns := r.OriginalLength * frequency / (2 * math.Pi)
			kept := min(1, max(0, (turns-r.LowFactor)/(r.HighFactor-r.LowFactor)))
			frequency *= kept + (1-kept)/r.Factor
		}
		frequencies[i] = frequency
	}
	return frequencies
}

// rotary is all that RoPE's tables depend on besides positions.
type rotary struct {
	rope    rope
	headDim int
}

func (m *Model) rotary() rotary { return rotary{*m.Config.Rope, m.Config.HeadWidth} }

// at computes the tables for positions [t]. The angles are in float64, since they reach many thousands of radians.
func (r rotary) at(positions *graph.Node) kernels.Rotation {
	frequencies := graph.Const(positions.Graph(), [][]float64{r.rope.frequencies(r.headDim)})
	angles := graph.Mul(graph.InsertAxes(graph.ConvertDType(positions, dtypes.Float64), -1), frequencies)
	return kernels.Rotation{Cos: device.Widen(graph.Cos(angles)), Sin: device.Widen(graph.Sin(angles))}
}

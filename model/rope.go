package model

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// rope is the settings of the rotary position embedding.
type rope struct {
	Kind           string  `json:"rope_type"`
	OldKind        string  `json:"type"`
	Theta          float64 `json:"rope_theta"`
	Share          float64 `json:"partial_rotary_factor"`
	Factor         float64 `json:"factor"`
	OriginalLength float64 `json:"original_max_position_embeddings"`

	// Llama 3's
	LowFactor  float64 `json:"low_freq_factor"`
	HighFactor float64 `json:"high_freq_factor"`

	// YaRN's
	FastTurns       float64 `json:"beta_fast"`
	SlowTurns       float64 `json:"beta_slow"`
	Truncate        *bool   `json:"truncate"`
	Growth          float64 `json:"mscale"`
	OverallGrowth   float64 `json:"mscale_all_dim"`
	AttentionFactor float64 `json:"attention_factor"` // LongRoPE's too

	// LongRoPE's
	ShortFactors []float64 `json:"short_factor"`
	LongFactors  []float64 `json:"long_factor"`

	// In place of all the above, where layers differ.
	Full    *rope `json:"full_attention"`
	Sliding *rope `json:"sliding_attention"`
}

func (r rope) kind() string { return cmp.Or(r.Kind, r.OldKind, "default") }

// chooseRope leaves the settings of layers with full attention in Rope, wherever the file has them.
func (c *Config) chooseRope() {
	if c.RopeScaling != nil && reflect.ValueOf(*c.RopeScaling).IsZero() {
		c.RopeScaling = nil // an empty one does not hide rope_parameters
	}
	c.Rope = cmp.Or(c.Rope, &rope{})
	c.slidingRope = c.Rope.Sliding
	c.Rope = cmp.Or(c.RopeScaling, c.Rope.Full, c.Rope)
	c.Rope.Theta = cmp.Or(c.Rope.Theta, c.RopeTheta)
	c.Rope.OriginalLength = cmp.Or(float64(c.OriginalPositions), c.Rope.OriginalLength, float64(c.MaxPositions))
}

// context is the most positions that the settings are meant for. Publishers who add YaRN often leave the old number in the file.
func (r rope) context(stated int) int {
	switch r.kind() {
	case "yarn":
		return max(stated, int(r.Factor*r.OriginalLength))
	case "dynamic":
		return max(stated, int(r.Factor*float64(stated)))
	}
	return stated
}

// newRotary works out the frequencies. Share is the family's default for the rotated part of a head, or 0 if it must be the whole.
func newRotary(r rope, c Config, share float64) (rotary, error) {
	if share == 0 && r.Share != 0 && r.Share != 1 {
		return rotary{}, fmt.Errorf(`"partial_rotary_factor" is %v, which is not supported for this type of model; use a model without it`, r.Share)
	}
	dimensions := int(float64(c.HeadWidth) * cmp.Or(r.Share, share, 1))
	if dimensions < 2 || dimensions > c.HeadWidth || dimensions%2 != 0 {
		return rotary{}, fmt.Errorf(`"partial_rotary_factor" would rotate %d of a head's %d dimensions; make that an even number`, dimensions, c.HeadWidth)
	}
	result := rotary{scale: 1, frequencies: make([]float64, dimensions/2)}
	for i := range result.frequencies {
		result.frequencies[i] = math.Pow(r.Theta, -float64(2*i)/float64(dimensions))
	}
	kind := r.kind()
	if kind == "yarn" || kind == "longrope" {
		r.OriginalLength = cmp.Or(r.OriginalLength, float64(c.MaxPositions))
		r.Factor = cmp.Or(r.Factor, float64(c.MaxPositions)/r.OriginalLength)
	}
	scale := ropeScalings[kind]
	switch {
	case kind == "default":
		return result, nil
	case scale == nil:
		return result, fmt.Errorf(`"rope_type" %q is not supported; use a model with "default", "linear", "llama3", "yarn", "dynamic" or "longrope"`, kind)
	case r.Factor <= 0:
		return result, fmt.Errorf(`"rope_type" %q needs a positive "factor"; set it`, kind)
	}
	return result, scale(r, c, &result)
}

// ropeScalings stretch RoPE to a longer context than a model was first trained on.
var ropeScalings = map[string]func(rope, Config, *rotary) error{
	"linear": func(r rope, _ Config, tables *rotary) error {
		for i := range tables.frequencies {
			tables.frequencies[i] /= r.Factor
		}
		return nil
	},
	"llama3":   scaleAsLlama3,
	"yarn":     scaleAsYaRN,
	"longrope": scaleAsLongRoPE,
	"dynamic": func(r rope, c Config, tables *rotary) error {
		tables.usualLength = c.MaxPositions
		tables.dynamicFactor = r.Factor
		return nil
	},
}

// scaleAsLlama3 divides low frequencies by the factor, keeps high ones, and blends those between by their number of turns.
func scaleAsLlama3(r rope, _ Config, tables *rotary) error {
	if r.OriginalLength <= 0 || r.HighFactor <= r.LowFactor {
		return fmt.Errorf(`"rope_type" "llama3" needs "original_max_position_embeddings", and a "high_freq_factor" above "low_freq_factor"; set them`)
	}
	for i, frequency := range tables.frequencies {
		turns := r.OriginalLength * frequency / (2 * math.Pi)
		kept := min(1, max(0, (turns-r.LowFactor)/(r.HighFactor-r.LowFactor)))
		tables.frequencies[i] *= kept + (1-kept)/r.Factor
	}
	return nil
}

// scaleAsYaRN blends as Llama 3 does, but by a frequency's index. It also sharpens attention.
func scaleAsYaRN(r rope, _ Config, tables *rotary) error {
	pairs := float64(len(tables.frequencies))
	indexWith := func(turns float64) float64 {
		return pairs * math.Log(r.OriginalLength/(2*math.Pi*turns)) / math.Log(r.Theta)
	}
	first, last := indexWith(cmp.Or(r.FastTurns, 32)), indexWith(cmp.Or(r.SlowTurns, 1))
	if r.Truncate == nil || *r.Truncate {
		first, last = math.Floor(first), math.Ceil(last)
	}
	first, last = max(first, 0), min(last, 2*pairs-1)
	for i := range tables.frequencies {
		divided := min(1, max(0, (float64(i)-first)/cmp.Or(last-first, 0.001)))
		tables.frequencies[i] *= 1 - divided + divided/r.Factor
	}

	sharpening := func(growth float64) float64 { return 1 + 0.1*growth*math.Log(max(1, r.Factor)) }
	usual := sharpening(1)
	if r.Growth != 0 && r.OverallGrowth != 0 {
		usual = sharpening(r.Growth) / sharpening(r.OverallGrowth)
	}
	tables.scale = cmp.Or(r.AttentionFactor, usual)
	return nil
}

// scaleAsLongRoPE has a factor for each frequency, and others for a sequence that is longer than the original context.
func scaleAsLongRoPE(r rope, _ Config, tables *rotary) error {
	pairs := len(tables.frequencies)
	if len(r.ShortFactors) != pairs || len(r.LongFactors) != pairs || slices.Min(slices.Concat(r.ShortFactors, r.LongFactors)) <= 0 {
		return fmt.Errorf(`"rope_type" "longrope" needs %d positive numbers in each of "short_factor" and "long_factor"; set them`, pairs)
	}
	tables.usualLength = int(r.OriginalLength)
	tables.longFrequencies = slices.Clone(tables.frequencies)
	for i := range pairs {
		tables.frequencies[i] /= r.ShortFactors[i]
		tables.longFrequencies[i] /= r.LongFactors[i]
	}
	tables.scale = cmp.Or(r.AttentionFactor, math.Sqrt(1+math.Log(max(1, r.Factor))/math.Log(r.OriginalLength)))
	return nil
}

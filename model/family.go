package model

import (
	"cmp"
	"fmt"
	"slices"

	"fullstep/kernels"
)

// family is a kind of transformer, as transformers defines it. Each has a file, family_NAME.go, and needs no other
// change unless its block has a part that no other has.
type family struct {
	// defaults sets transformers' defaults, where they differ from Llama's. It may be nil.
	defaults func(*Config)

	// describe reads the family's own settings from the file. It may also correct the Config.
	describe func(*Config, *configFile) architecture
}

// families has each "model_type".
var families = map[string]family{}

// modules names the parts of a block, as a checkpoint has them after "layers.N.". A part without a name is absent.
type modules struct {
	attentionNorm, mlpNorm             string // of a sublayer's input
	attentionOutputNorm, mlpOutputNorm string // of its output, before that joins the residual stream
	queryNorm, keyNorm                 string

	query, key, value, output string // without a key, query is all three in one
	gate, up, down            string // without up, gate is both in one
}

// architecture is what sets a model's mathematics apart from Llama's, which the zero value of each field but the first stands for.
type architecture struct {
	modules modules

	inputBias, outputBias, mlpBias bool // of the query, key and value; of attention's output; of the MLP

	normOffset      float64 // is added to the norms' gains
	normAcrossHeads bool    // the norms of queries and keys span all heads
	gatedAttention  bool    // each head's query is followed by a gate for its output

	embeddingScale float64
	attentionScale float64 // of the scores, in place of 1/√(head dimension)
	residualScale  float64 // of what a sublayer adds
	logitDivisor   float64

	layerTypes []string
	window     int // of a layer with sliding attention

	rotaryShare float64 // of a head's dimensions, if the family can rotate only some
	slidingRope *rope   // if sliding layers have their own
	withoutRope []bool  // by layer

	deltaNet deltaNetSizes // of a layer with linear attention

	adapterPrefix string // of the layers' names in peft, in place of "model."

	// complete works these out.
	layers   []layerKind
	rotaries rotaries
}

// layerKind is how one layer differs from another.
type layerKind struct {
	deltaNet bool
	window   int // how many positions a token sees, or 0 for all
	rotary   int // an index into the architecture's
}

// The values of layer_types.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
	linearAttention  = "linear_attention"
)

// complete fills in the defaults, and works out each layer.
func (a *architecture) complete(c Config) error {
	a.embeddingScale = cmp.Or(a.embeddingScale, 1)
	a.residualScale = cmp.Or(a.residualScale, 1)
	a.logitDivisor = cmp.Or(a.logitDivisor, 1)
	a.adapterPrefix = cmp.Or(a.adapterPrefix, usualPrefix)
	if a.layerTypes == nil {
		a.layerTypes = slices.Repeat([]string{fullAttention}, c.Layers)
	}
	a.layers = make([]layerKind, c.Layers)
	for index, layerType := range a.layerTypes {
		kind := &a.layers[index]
		settings := c.Rope
		switch {
		case layerType == slidingAttention:
			kind.window = a.window
			settings = cmp.Or(a.slidingRope, settings)
		case layerType == linearAttention && a.deltaNet != deltaNetSizes{}:
			kind.deltaNet = true
		case layerType != fullAttention:
			return fmt.Errorf(`"layer_types" has %q, which is not supported; use a model with %q and %q`, layerType, fullAttention, slidingAttention)
		}
		tables, err := newRotary(*settings, c, a.rotaryShare)
		if err != nil {
			return err
		}
		if a.withoutRope != nil && a.withoutRope[index] {
			tables = tables.standingStill()
		}
		if kind.rotary, err = a.rotaries.add(tables); err != nil {
			return err
		}
	}
	return nil
}

// architecture is Llama's for a Config that ReadConfig did not make.
func (c Config) architecture() *architecture {
	if c.described != nil && len(c.described.layers) == c.Layers {
		return c.described
	}
	return &architecture{modules: llamaModules(), layers: make([]layerKind, c.Layers)}
}

// Scaling all that the sublayers add is the same as dividing the embeddings by that scale, since the residual stream
// is read only through norms. Only their ε has to follow.

func (c Config) embeddingScale() float64 {
	return c.described.embeddingScale / c.described.residualScale
}

func (c Config) norm() kernels.Norm {
	a := c.described
	return kernels.Norm{Epsilon: c.NormEpsilon / (a.residualScale * a.residualScale), Offset: a.normOffset}
}

// layerTypesOr is the file's layer_types, or else one for each layer from a rule.
func (c Config) layerTypesOr(rule func(layer int) string) []string {
	if c.LayerTypes != nil {
		return c.LayerTypes
	}
	types := make([]string, c.Layers)
	for layer := range types {
		types[layer] = rule(layer)
	}
	return types
}

// fullEvery is the rule that every nth layer has full attention, and the others another type.
func fullEvery(n int, others string) func(layer int) string {
	return func(layer int) string {
		if n > 0 && (layer+1)%n == 0 {
			return fullAttention
		}
		return others
	}
}

// windowIf is the file's sliding_window, or 0 for none.
func (c Config) windowIf(used bool) int {
	if !used || c.SlidingWindow == nil {
		return 0
	}
	return *c.SlidingWindow
}

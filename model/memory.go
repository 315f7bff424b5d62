package model

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"

	"fullstep/device"
	"fullstep/kernels"
)

// Work describes a job, for an estimate of the memory that it needs.
type Work struct {
	Quantize kernels.Quantizer
	Devices  int

	Trains    bool
	LoRARank  int  // 0 trains all weights
	Reference bool // a Snapshot is held too
	Recompute bool
	Beside    float64 // bytes of another model's weights

	Tokens int // in the largest tree
}

// Needs is the most bytes that some Work takes on each device.
type Needs struct {
	Weights     float64
	State       float64 // trained weights in full precision, their gradients, and AdamW's two moments
	Activations float64
	Overhead    float64 // the program itself, and compiled code
}

// Total is their sum.
func (n Needs) Total() int64 { return int64(n.Weights + n.State + n.Activations + n.Overhead) }

// Matrices counts the weights of all the layers' matrices, and those of one embedding.
func (c Config) Matrices() (layers, embedding float64) {
	return c.sumOverMatrices(func(out, in int) int { return out * in }), float64(c.Width * c.Vocabulary)
}

// MatrixBytes is the size, as they are held, of the layers' matrices and the output embedding: what a step of decoding reads.
func (m *Model) MatrixBytes() int64 {
	bytes := m.output.Value.Shape().Memory()
	for index := range m.layers {
		for _, projection := range m.layers[index].linears() {
			if projection.weight != nil {
				bytes += projection.weight.Value.Shape().Memory()
			}
		}
	}
	return int64(bytes)
}

func (c Config) sumOverMatrices(count func(out, in int) int) (sum float64) {
	for index := range c.Layers {
		tensors := c.layerTensors(index)
		for _, projection := range tensors.linears() {
			if shape := projection.weight.shape; shape != nil {
				sum += float64(count(shape[0], shape[1]))
			}
		}
	}
	return sum
}

// Needs estimates memory from the configuration alone, for a device of d's kind and precision.
func (c Config) Needs(d *device.Device, w Work) (n Needs) {
	operandBytes, floatBytes := float64(d.Operand().Size()), float64(d.Float().Size())
	matrices, embedding := c.Matrices()
	all := matrices + 2*embedding
	if c.TiedEmbeddings {
		all -= embedding
	}
	frozenBytes := float64(frozenType(d, c.storedType).Size())
	n.Weights = frozenBytes * all
	if w.Quantize != kernels.Unquantized {
		n.Weights += (w.Quantize.BytesPerWeight() - frozenBytes) * matrices
	}

	// The number of trained weights, and the bytes of each in the copy that the passes use.
	trained := c.sumOverMatrices(func(out, in int) int { return w.LoRARank * (out + in) })
	working := floatBytes
	if w.Trains && w.LoRARank == 0 {
		n.Weights = 0 // none is frozen, so State counts them all
		trained = all
		working = operandBytes
	}
	if w.Trains {
		n.State = 4 * floatBytes * trained / float64(max(1, w.Devices))
		if w.Devices > 1 {
			n.State += (working + floatBytes) * trained // the whole weights and gradients that passes use
		}
		if w.Reference {
			n.State += working * trained
		}
	}

	n.Weights += w.Beside
	n.Activations = c.activations(d, w)
	n.Overhead = 0.2 * (1 << 30)
	if d.IsGPU() {
		n.Overhead = 1 << 30
	}
	return n
}

func (c Config) activations(d *device.Device, w Work) (bytes float64) {
	operandBytes, floatBytes := float64(d.Operand().Size()), float64(d.Float().Size())
	tokens := float64(bucket(d, w.Tokens))
	hiddenSize, layers := float64(c.Width), float64(c.Layers)
	var oneLayer, saved float64 // an average layer's, as they are computed and as they are kept
	for index := range c.Layers {
		oneLayer += tokens * c.savedPerToken(d, index, d.Operand()) / layers
		saved += tokens * c.savedPerToken(d, index, d.SavedType()) / layers
	}
	switch {
	case !w.Trains:
		bytes = 2*oneLayer + 2*tokens*hiddenSize*floatBytes
	case w.Recompute:
		bytes = saved + backwardLayers*oneLayer + layers*tokens*hiddenSize*floatBytes
	default:
		bytes = layers*saved + backwardLayers*oneLayer
	}
	matrices, embedding := c.Matrices()
	logits := float64(chunkSize(d)*c.Vocabulary) * (floatBytes + operandBytes)
	scores := kernels.AttentionScores(d, c.HeadWidth, int(tokens)) * float64(c.Heads) * floatBytes
	if w.Trains {
		bytes += 3 * scores // the scores, their softmax and their gradients
	} else {
		bytes += scores
	}
	if d.IsGPU() || len(d.Kernels()) == 0 || w.Trains && w.LoRARank == 0 {
		bytes += logits
	}
	if w.Trains && w.LoRARank == 0 { // the largest matrix, cast to the operand type or on its way to other devices
		bytes += max(embedding, matrices/layers) * operandBytes
	}
	if w.Trains && w.LoRARank == 0 && !d.IsGPU() { // the host's copy of the embedding, as it is loaded or saved
		bytes += embedding * floatBytes
	}
	return bytes
}

// savedPerToken is the bytes of a layer's activations, if its input, residual, gate and up are in savedType.
func (c Config) savedPerToken(d *device.Device, index int, savedType dtypes.DType) float64 {
	a := c.architecture()
	narrowed := 2*c.Width + 2*c.MLPWidth
	floats := 0
	operands := 0
	if a.modules.mlpOutputNorm != "" {
		operands += 2 * c.Width
	}
	queries, keys := c.Heads*c.HeadWidth, c.KeyValueHeads*c.HeadWidth
	if a.layers[index].deltaNet {
		operands += 2*a.deltaNet.channels() + 2*a.deltaNet.values()
		if !kernels.NeedsChunks(d) {
			floats += a.deltaNet.values()
		}
	} else {
		operands += 2 * (queries + keys)
		if a.modules.queryNorm != "" {
			operands += queries + keys
		}
		if a.gatedAttention {
			operands += queries
		}
	}
	return float64(floats*d.Float().Size() + operands*d.Operand().Size() + narrowed*savedType.Size())
}

// backwardLayers is the temporaries of a layer's backward pass, in units of its activations in the operand type.
const backwardLayers = 2.5

// MicroBatchTokens is the default size of a tree: enough to keep the matmuls efficient and a
// problem's solutions together, and no more, since memory grows with it.
func MicroBatchTokens(d *device.Device) int {
	if d.IsGPU() {
		return 4096
	}
	return 1024
}

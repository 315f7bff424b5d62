// Package testmodel gives tests a device and tiny real transformers with random weights.
package testmodel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/device"
	"fullstep/kernels"
	"fullstep/model"
)

// Vocabulary is the size of the tiny models' vocabulary.
const Vocabulary = 23

// Families has the part of config.json that sets each family apart, with every feature that it has.
var Families = map[string]string{
	"llama": `"model_type": "llama", "tie_word_embeddings": true, "attention_bias": true, "mlp_bias": true,
		"rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 16}`,
	"mistral": `"model_type": "mistral", "sliding_window": 5`,
	"qwen2":   `"model_type": "qwen2", "use_sliding_window": true, "sliding_window": 4, "max_window_layers": 1`,
	"qwen3":   `"model_type": "qwen3", "head_dim": 6`,
	"qwen3.5": `"model_type": "qwen3_5_text", "head_dim": 8, "full_attention_interval": 2,
		"linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 6, "linear_value_head_dim": 4`,
}

var devices = map[device.Precision]*device.Device{}

// Device is a CPU device that a package's tests share, so that they share compiled programs too.
func Device(t testing.TB, precision device.Precision) *device.Device {
	if devices[precision] == nil {
		d, err := device.Open(t.Context(), "cpu", precision)
		require.NoError(t, err)
		require.NoError(t, kernels.Choose(t.Context(), d))
		devices[precision] = d
	}
	return devices[precision]
}

// WithoutKernels makes a device run plain graphs until the test ends.
func WithoutKernels(t testing.TB, d *device.Device) {
	before := d.Kernels()
	t.Cleanup(func() { d.UseKernels(before) })
	d.UseKernels(nil)
}

// Source is a two-layer model of a family, with weights large enough for every path to matter.
func Source(t testing.TB, family string) model.Source { return SourceOfSize(t, family, 16) }

// SourceOfSize is Source with another hidden size.
func SourceOfSize(t testing.TB, family string, hiddenSize int) model.Source {
	dir := t.TempDir()
	config := fmt.Sprintf(`{%s, "vocab_size": %d, "hidden_size": %d, "intermediate_size": %d, "num_hidden_layers": 2,
		"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}`, Families[family], Vocabulary, hiddenSize, hiddenSize*3/2)
	require.NoError(t, os.WriteFile(filepath.Join(dir, model.ConfigFile), []byte(config), 0o644))
	m, err := model.Load(Device(t, device.F32), model.Source{Dir: dir, Random: true}, &model.Tuning{})
	require.NoError(t, err)
	defer m.Close()
	Perturb(m, 0.1)
	require.NoError(t, m.Save(dir))
	return model.Source{Dir: dir, Name: dir}
}

// Load loads a model that the test's end closes.
func Load(t testing.TB, precision device.Precision, source model.Source, tuning *model.Tuning) *model.Model {
	m, err := model.Load(Device(t, precision), source, tuning)
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m
}

// Perturb adds seeded noise to every trained weight, so that none is left at zero or one.
func Perturb(m *model.Model, size float64) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, p := range slices.Concat(m.Trainable()...) {
		values := p.Value.Floats()
		for i := range values {
			values[i] += size * random.NormFloat64()
		}
		Set(p.Value, values)
	}
}

// Set overwrites one of a model's buffers.
func Set(buffer *device.Buffer, values []float64) {
	buffer.Set(checkpoints.FromFloats(checkpoints.F64, values, buffer.Shape().Dimensions...))
}

// TakeGradient returns all the gradients as one vector, and clears them.
func TakeGradient(m *model.Model) (gradient []float64) {
	for _, p := range slices.Concat(m.Trainable()...) {
		gradient = append(gradient, p.Gradient.Floats()...)
		Set(p.Gradient, make([]float64, p.Gradient.Shape().Size()))
	}
	return gradient
}

// Row makes a finished row from a prompt and its steps.
func Row(prompt []int32, steps ...[]int32) data.Sequence {
	row := data.Sequence{IDs: slices.Clone(prompt), Start: len(prompt), Closing: 1}
	for _, step := range steps {
		row.IDs = append(row.IDs, step...)
		row.StepEnds = append(row.StepEnds, len(row.IDs))
	}
	return row
}

// RandomIDs makes n random token ids.
func RandomIDs(random *rand.Rand, n int) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		ids[i] = random.Int32N(Vocabulary)
	}
	return ids
}

// CheckGradient compares each weight's accumulated gradient with a central difference of loss, along a
// random direction. The model must be in float64.
func CheckGradient(t *testing.T, m *model.Model, loss func() float64) {
	const h = 1e-6
	random := rand.New(rand.NewPCG(5, 6))
	for _, p := range slices.Concat(m.Trainable()...) {
		values := p.Value.Floats()
		derivative := 0.0 // along the direction
		up, down := slices.Clone(values), slices.Clone(values)
		for i, gradient := range p.Gradient.Floats() {
			direction := random.NormFloat64()
			up[i] += h * direction
			down[i] -= h * direction
			derivative += gradient * direction
		}
		Set(p.Value, up)
		above := loss()
		Set(p.Value, down)
		below := loss()
		Set(p.Value, values)
		require.InDelta(t, (above-below)/(2*h), derivative, 1e-7+1e-6*math.Abs(derivative), p.Name)
	}
}

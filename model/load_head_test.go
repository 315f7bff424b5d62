package model_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/model"
)

// logitsWithHead gives a tiny model a published head's tensors, and reads a row's steps.
func logitsWithHead(t *testing.T, architecture string, head map[string]checkpoints.Tensor) []float64 {
	source := testmodel.Source(t, "qwen2")
	path := filepath.Join(source.Dir, model.ConfigFile)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append([]byte(`{"architectures": ["`+architecture+`"],`), text[1:]...), 0o644))
	editTensors(t, filepath.Join(source.Dir, "model.safetensors"), func(entries []checkpoints.Entry) []checkpoints.Entry {
		for name, tensor := range head {
			entries = append(entries, checkpoints.Entry{Name: name, DType: tensor.DType, Shape: tensor.Shape, Load: func() (checkpoints.Tensor, error) { return tensor, nil }})
		}
		return entries
	})
	return evaluate(t, testmodel.Load(t, device.F32, source, nil), forkedRows()[0])[0].StepLogits
}

// Every head here is a function of the hidden state's first element, x.
func TestPublishedHeadsGiveTheGoodClassesLogitOverTheBadOnes(t *testing.T) {
	const hiddenSize = 16
	vector := func(size int, first ...float64) checkpoints.Tensor {
		return checkpoints.FromFloats(checkpoints.F32, slices.Concat(first, make([]float64, size-len(first))), size)
	}
	matrix := func(rows int, firstColumn ...float64) checkpoints.Tensor {
		values := make([]float64, rows*hiddenSize)
		for row, value := range firstColumn {
			values[row*hiddenSize] = value
		}
		return checkpoints.FromFloats(checkpoints.F32, values, rows, hiddenSize)
	}
	type tensors = map[string]checkpoints.Tensor
	x := logitsWithHead(t, "Qwen2ForSequenceClassification", tensors{"score.weight": matrix(1, 1)})
	twoClasses := logitsWithHead(t, "Qwen2ForSequenceClassification", tensors{"score.weight": matrix(2, 1, 4)})
	skywork := logitsWithHead(t, "Qwen2ForPrmModel", tensors{"v_head.summary.weight": matrix(1, 2), "v_head.summary.bias": vector(1, 5)})
	threshold := (x[0] + x[1]) / 2 // so that the ReLU cuts one step's value off
	qwen := logitsWithHead(t, "Qwen2ForProcessRewardModel", tensors{
		"score.0.weight": matrix(hiddenSize, 1), "score.0.bias": vector(hiddenSize, -threshold), "score.2.weight": matrix(2, 1, 3), "score.2.bias": vector(2, 1, 8)})
	require.NotEqual(t, x[0], x[1])
	for step, x := range x {
		assert.InDelta(t, 3*x, twoClasses[step], 1e-5)
		assert.InDelta(t, 2*x+5, skywork[step], 1e-5)
		assert.InDelta(t, 2*max(0, x-threshold)+7, qwen[step], 1e-5)
	}
}

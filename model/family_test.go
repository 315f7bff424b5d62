package model_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/disk"
	"fullstep/internal/lists"
	"fullstep/internal/testmodel"
	"fullstep/model"
)

// fixture is a tiny model that transformers saved, and what transformers computes with it; see bench/tiny_models.py.
type fixture struct {
	source   model.Source
	Rows     [][]int32   `json:"rows"`
	LogProbs [][]float64 `json:"log_probs"`
	Prompts  [][]int32   `json:"prompts"`
	Greedy   [][]int32   `json:"greedy"`
}

func forEachFamily(t *testing.T, test func(*testing.T, fixture)) {
	dirs, err := filepath.Glob("testdata/*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, dir := range dirs {
		f := fixture{source: model.Source{Dir: dir}}
		require.NoError(t, disk.ReadJSON(filepath.Join(dir, "expected.json"), &f))
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, f) })
	}
}

func (f fixture) sequences() []data.Sequence {
	return lists.Map(f.Rows, func(ids []int32) data.Sequence { return testmodel.Row(ids[:1], ids[1:]) })
}

func (f fixture) checkTree(t *testing.T, m *model.Model) {
	for r, output := range evaluate(t, m, f.sequences()...) {
		assert.InDeltaSlice(t, f.LogProbs[r], output.LogProbs, 1e-4, "row %d", r)
	}
}

func (f fixture) checkGreedy(t *testing.T, m *model.Model) {
	requests := lists.Map(f.Prompts, func(prompt []int32) model.Request { return model.Request{Prompt: prompt, Samples: 1} })
	for i, completions := range generate(t, m, model.Generation{MaxNewTokens: len(f.Greedy[0])}, requests...) {
		assert.Equal(t, model.Completion{IDs: f.Greedy[i], CutOff: true}, completions[0], "prompt %d", i)
	}
}

func TestEveryFamilyComputesWhatTransformersDoes(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f fixture) {
		m := testmodel.Load(t, device.F32, f.source, nil)
		f.checkTree(t, m)
		assert.InDeltaSlice(t, f.LogProbs[2], evaluate(t, m, f.sequences()[2])[0].LogProbs, 1e-4, "alone")
		f.checkGreedy(t, m)

		published := model.Source{Dir: t.TempDir()}
		require.NoError(t, os.CopyFS(published.Dir, os.DirFS(f.source.Dir)))
		require.NoError(t, os.Rename(filepath.Join(published.Dir, "published.json"), filepath.Join(published.Dir, model.ConfigFile)))
		f.checkTree(t, testmodel.Load(t, device.F32, published, nil))
	})
}

// Float64 has no kernels, so this holds the graphs to finite differences, and then the kernels to the graphs.
func TestEveryWeightsGradientMatchesFiniteDifferences(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f fixture) {
		if strings.HasSuffix(f.source.Dir, "multimodal") {
			t.Skip("it differs from its text model only in its files")
		}
		for _, rank := range []int{0, 2} {
			var gradients [][]float64
			for _, precision := range []device.Precision{device.F64, device.F32} {
				m := testmodel.Load(t, precision, f.source, &model.Tuning{LoRARank: rank, LoRAAlpha: 3, Head: model.LikelihoodHead})
				testmodel.Perturb(m, 0.1)
				backpropagate(t, m, forkedRows(), 0)
				if precision == device.F64 {
					testmodel.CheckGradient(t, m, func() float64 {
						value, _ := probe(evaluate(t, m, forkedRows()...), 0)
						return value
					})
				}
				gradients = append(gradients, testmodel.TakeGradient(m))
			}
			assert.Less(t, relativeDistance(gradients[0], gradients[1]), 1e-4)
		}
	})
}

func relativeDistance(exact, found []float64) float64 {
	var size, distance float64
	for i, value := range exact {
		size = math.Hypot(size, value)
		distance = math.Hypot(distance, value-found[i])
	}
	return distance / size
}

func tensorNames(t *testing.T, dir string) []string {
	reader, err := checkpoints.Open(dir)
	require.NoError(t, err)
	defer func() { require.NoError(t, reader.Close()) }()
	return slices.Sorted(slices.Values(reader.Names()))
}

func TestASavedModelKeepsEveryTensorAndAMergeKeepsItsAdaptersResults(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f fixture) {
		whole := model.Source{Dir: t.TempDir()}
		require.NoError(t, testmodel.Load(t, device.F32, f.source, &model.Tuning{}).Save(whole.Dir))
		assert.Equal(t, tensorNames(t, f.source.Dir), tensorNames(t, whole.Dir))
		f.checkTree(t, testmodel.Load(t, device.F32, whole, nil))

		trained := testmodel.Load(t, device.F32, f.source, &model.Tuning{LoRARank: 2, LoRAAlpha: 3})
		testmodel.Perturb(trained, 0.1)
		adapted, merged := f.source, model.Source{Dir: t.TempDir()}
		adapted.Adapter = t.TempDir()
		require.NoError(t, trained.Save(adapted.Adapter))
		lost, err := model.Export(trained.Device(), adapted, merged.Dir, checkpoints.F32)
		require.NoError(t, err)
		assert.Zero(t, lost)

		wanted := evaluate(t, trained, f.sequences()...)[0].LogProbs
		for _, m := range []*model.Model{testmodel.Load(t, device.F32, adapted, nil), testmodel.Load(t, device.F32, merged, nil),
			testmodel.Load(t, device.F32, adapted, &model.Tuning{})} {
			assert.InDeltaSlice(t, wanted, evaluate(t, m, f.sequences()...)[0].LogProbs, 1e-4)
		}
	})
}

// Without kernels a decoding step is a program for each layer, and DeltaNet runs in chunks.
func TestTheGraphsDecodeAsTransformersDoes(t *testing.T) {
	forEachFamily(t, func(t *testing.T, f fixture) {
		if slices.Contains([]string{"gemma3", "qwen3.5"}, filepath.Base(f.source.Dir)) {
			f.checkGreedy(t, testmodel.Load(t, device.F64, f.source, nil))
		}
	})
}

func TestAnIDThatOnlyTheTokenizerHasIsRefused(t *testing.T) {
	m := testmodel.Load(t, device.F32, model.Source{Dir: "testdata/gemma3"}, nil)
	ids := []int32{1, testmodel.Vocabulary}
	_, err := m.Evaluate([]data.Sequence{testmodel.Row(ids, []int32{2})})
	assert.ErrorContains(t, err, "knows only 23 ids")
	_, err = m.Generate(t.Context(), []model.Request{{Prompt: ids, Samples: 1}}, model.Generation{MaxNewTokens: 1})
	assert.ErrorContains(t, err, "knows only 23 ids")
}

// Package rehearsal tests the paths that only a GPU takes, on the CPU. They wrap the process's one
// plugin, so they need a process of their own.
package rehearsal

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/plugin"
	"fullstep/internal/testmodel"
	"fullstep/kernels"
	"fullstep/model"
)

// open starts a device that acts as a GPU, and keeps its programs in cache.
func open(t *testing.T, precision device.Precision, cache string) *device.Device {
	path, err := plugin.CPU(t.Context())
	require.NoError(t, err)
	t.Setenv("FULLSTEP_CPU_PLUGIN", path)
	t.Setenv("FULLSTEP_CACHE", cache)
	t.Setenv("FULLSTEP_REHEARSE_GPU", "1")
	d, err := device.Open(t.Context(), "cpu", precision)
	require.NoError(t, err)
	require.True(t, d.IsGPU())
	t.Cleanup(d.Close)
	return d
}

func loadWithAdapter(t *testing.T, d *device.Device, family string) *model.Model {
	m, err := model.Load(d, testmodel.Source(t, family), &model.Tuning{LoRARank: 4, LoRAAlpha: 8})
	require.NoError(t, err)
	t.Cleanup(m.Close)
	testmodel.Perturb(m, 0.1)
	return m
}

func requests(random *rand.Rand, count int) (all []model.Request) {
	for range count {
		all = append(all, model.Request{Prompt: testmodel.RandomIDs(random, 1+random.IntN(12)), Samples: 1 + random.IntN(4), Seed: random.Uint64(), Limit: 1 + random.IntN(9)})
	}
	return all
}

// The pass over a tree has its own attention, and reads the adapter apart from the weights.
func TestDecodingAheadOnJoinedWeightsPicksTheTokensThatAPassFindsLikeliest(t *testing.T) {
	d := open(t, device.F32, t.TempDir())
	for _, family := range []string{"qwen2", "qwen3.5"} {
		m := loadWithAdapter(t, d, family)
		asked := requests(rand.New(rand.NewPCG(1, 2)), 6)
		completions, err := m.Generate(t.Context(), asked, model.Generation{MaxNewTokens: 9, Rows: 4})
		require.NoError(t, err)
		for i, request := range asked {
			written := completions[i][len(completions[i])-1].IDs
			require.Len(t, written, request.Limit)
			var alternatives []data.Sequence // for the last token, which depends on all before it
			for id := range int32(m.Config.Vocabulary) {
				alternatives = append(alternatives, testmodel.Row(request.Prompt, written[:len(written)-1], []int32{id}))
			}
			outputs, err := m.Evaluate(alternatives)
			require.NoError(t, err)
			last := func(id int32) float64 { return outputs[id].LogProbs[len(written)-1] }
			for id := range int32(m.Config.Vocabulary) {
				assert.GreaterOrEqual(t, last(written[len(written)-1])+1e-4, last(id), family)
			}
		}
	}
}

func TestSamplesDoNotDependOnHowRowsAreReusedOrShrunk(t *testing.T) {
	m := loadWithAdapter(t, open(t, device.F32, t.TempDir()), "qwen2")
	asked := requests(rand.New(rand.NewPCG(3, 4)), 130)
	settings := model.Generation{Sampling: kernels.Sampling{Temperature: 1}, MaxNewTokens: 9, StopIDs: []int32{3, 4, 5}}
	shrinking, err := m.Generate(t.Context(), asked, settings)
	require.NoError(t, err)
	require.Positive(t, m.Device().Profile()["cache_take"].Runs, "512 rows shrink to 256")

	settings.Rows = 8
	reusing, err := m.Generate(t.Context(), asked[:20], settings)
	require.NoError(t, err)
	assert.Equal(t, shrinking[:20], reusing)
}

func TestASecondDeviceLoadsTheSavedProgramsAndCompilesDamagedOnesAgain(t *testing.T) {
	cache := t.TempDir()
	evaluate := func() []model.Output {
		outputs, err := loadWithAdapter(t, open(t, device.F32, cache), "qwen2").Evaluate([]data.Sequence{testmodel.Row([]int32{1, 2}, []int32{3, 4})})
		require.NoError(t, err)
		return outputs
	}
	saved := func() map[string]os.FileInfo {
		paths, err := filepath.Glob(filepath.Join(cache, "programs", "*", "*"))
		require.NoError(t, err)
		files := map[string]os.FileInfo{}
		for _, path := range paths {
			files[path], err = os.Stat(path)
			require.NoError(t, err)
		}
		return files
	}
	compiled := evaluate()
	before := saved()
	require.Greater(t, len(before), 2)
	var damaged string
	for damaged = range before {
		require.NoError(t, os.Truncate(damaged, before[damaged].Size()-1))
		break
	}

	assert.Equal(t, compiled, evaluate())
	for path, file := range saved() { // compiling replaces a program's file
		assert.Equal(t, path != damaged, os.SameFile(before[path], file), path)
	}
}

func TestGenerationsOfManySizesCompileFewDecodePrograms(t *testing.T) {
	d, err := device.OpenRecorder(t.Context(), t.TempDir(), 1)
	require.NoError(t, err)
	defer d.Close()
	m, err := model.Load(d, testmodel.Source(t, "qwen2"), nil)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(5, 6))
	for prompts := 100; prompts > 0; prompts -= 5 {
		asked := requests(random, prompts)
		asked[0].Samples = 4
		_, err := m.Generate(t.Context(), asked, model.Generation{MaxNewTokens: 9})
		require.NoError(t, err)
	}
	assert.LessOrEqual(t, d.Profile()["decode"].Compilations, 3)
	assert.Positive(t, d.Profile()["decode"].Compilations)
}

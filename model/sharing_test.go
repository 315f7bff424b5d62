package model_test

import (
	"testing"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/device"
	"fullstep/internal/testmodel"
	"fullstep/model"
)

func TestASnapshotStaysAsThePolicyWasAndCopiesOnlyWhatIsTrained(t *testing.T) {
	for family, rank := range map[string]int{"llama": 0, "mistral": 0, "qwen3": 2} {
		m := testmodel.Load(t, device.F32, testmodel.Source(t, family), &model.Tuning{LoRARank: rank, LoRAAlpha: 4})
		testmodel.Perturb(m, 0.1)
		before := evaluate(t, m, forkedRows()...)
		alive := pjrt.BuffersAlive()
		snapshot, err := m.Snapshot()
		require.NoError(t, err)
		if rank > 0 {
			assert.EqualValues(t, 2*7*2, pjrt.BuffersAlive()-alive, "A and B of seven projections in two layers")
		}
		testmodel.Perturb(m, 0.1)
		assert.Equal(t, before, evaluate(t, snapshot, forkedRows()...))
		snapshot.Close()
		assert.Equal(t, alive, pjrt.BuffersAlive())
		assert.NotEqual(t, before, evaluate(t, m, forkedRows()...))
	}
}

func TestARewardModelBesideItsPolicyLoadsNoSecondBase(t *testing.T) {
	source := testmodel.Source(t, "qwen2")
	trained := testmodel.Load(t, device.F32, source, &model.Tuning{LoRARank: 2, LoRAAlpha: 4, Head: model.LikelihoodHead})
	testmodel.Perturb(trained, 0.1)
	judge := model.Source{Dir: source.Dir, Adapter: t.TempDir()}
	require.NoError(t, trained.Save(judge.Adapter))

	for rank, shares := range map[int]bool{2: true, 0: false} {
		judge.Beside = testmodel.Load(t, device.F32, source, &model.Tuning{LoRARank: rank, LoRAAlpha: 4})
		testmodel.Perturb(judge.Beside, 0.2)
		alive := pjrt.BuffersAlive()
		m, err := model.Load(judge.Beside.Device(), judge, nil)
		require.NoError(t, err)
		assert.Equal(t, shares, pjrt.BuffersAlive()-alive == 2*7*2+3, "a base that is being trained cannot be lent")
		assert.Equal(t, evaluate(t, trained, forkedRows()...), evaluate(t, m, forkedRows()...))
		m.Close()
		assert.Equal(t, alive, pjrt.BuffersAlive())
	}
}

package trainer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/internal/testpolicy"
	"fullstep/loss"
	"fullstep/policy"
)

func TestDefaultsDependOnWhatIsTrained(t *testing.T) {
	start := testpolicy.Checkpoint(t)
	resolved := func(random bool, rank *int, schedule Schedule) Config {
		start.Files.Random = random
		c := DefaultConfig()
		c.Training.LoRARank = rank
		c.Schedule = schedule
		require.NoError(t, c.fillDefaults(start, sftDefaults))
		return c
	}

	lora := resolved(false, nil, Schedule{})
	assert.Equal(t, Schedule{LR: 5e-4, BatchSize: 8, Epochs: 1}, lora.Schedule)
	assert.Equal(t, 16, *lora.Training.LoRARank)
	assert.Equal(t, 32.0, lora.Training.LoRAAlpha)
	assert.Equal(t, 512, lora.Training.MaxLength)

	assert.InDelta(t, 2e-5*1024/32, resolved(false, new(0), Schedule{}).Schedule.LR, 1e-12, "a narrow model takes a higher learning rate")
	assert.Equal(t, Schedule{LR: 3e-3, BatchSize: 32, Epochs: 1}, resolved(true, nil, Schedule{}).Schedule)
	assert.Equal(t, Schedule{LR: 1, BatchSize: 8, Epochs: 3}, resolved(false, nil, Schedule{LR: 1, Epochs: 3}).Schedule)
}

func TestBadSettingsAreErrors(t *testing.T) {
	machine := policy.DefaultMachine()
	assert.ErrorContains(t, SFT{}.Run(t.Context(), machine), "--data is not set")
	_, err := RewardModel{}.Run(t.Context(), machine)
	assert.ErrorContains(t, err, "--data is not set")

	for message, change := range map[string]func(*DPO){
		"--out is not set":           func(s *DPO) { s.Config.Out = "" },
		"--logging-steps is 0":       func(s *DPO) { s.Config.Training.LoggingSteps = 0 },
		"--batch-size is -1":         func(s *DPO) { s.Config.Schedule.BatchSize = -1 },
		`--lr-schedule is "stepped"`: func(s *DPO) { s.Config.Training.LRSchedule = "stepped" },
		"--beta is 0":                func(s *DPO) { s.Preference.Beta = 0 },
		`--loss is "kto"; use one`:   func(s *DPO) { s.Preference.Loss = "kto" },
		"lacks a Name or a Value":    func(s *DPO) { s.Preference.Custom = &loss.Preference{Name: "mine"} },
		"pairs.jsonl: no such file":  func(*DPO) {},
		"is for logistic losses": func(s *DPO) {
			s.Preference.Loss = "ipo"
			s.Preference.LabelSmoothing = 0.1
		},
	} {
		dpo := DefaultDPO()
		dpo.Config.Input.Data = "pairs.jsonl"
		dpo.Config.Out = t.TempDir()
		change(&dpo)
		assert.ErrorContains(t, dpo.Run(t.Context(), machine), message)
	}
}

package rl

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"fullstep/internal/testpolicy"
	"fullstep/policy"
)

func TestBadSettingsAreRefusedBeforeAnythingIsOpened(t *testing.T) {
	for message, change := range map[string]func(*Trainer){
		"there is no algorithm":       func(t *Trainer) { t.Algorithm = nil },
		"--data is not set":           func(t *Trainer) { t.Config = Config{} },
		"--clip is 0":                 func(t *Trainer) { t.Algorithm = &GRPO{} },
		"pass a pointer to it":        func(t *Trainer) { t.Algorithm = *DefaultGRPO() },
		"--mini-batches is 0":         func(t *Trainer) { t.Config.Updates.MiniBatches = 0 },
		"grpo compares":               func(t *Trainer) { t.Config.Decoding.Samples = 1 },
		"nothing to explore":          func(t *Trainer) { t.Config.Decoding.Temperature = 0 },
		`--rewards is "best"`:         func(t *Trainer) { t.Config.RewardConfig.Rewards = "best" },
		"--rewards steps needs":       func(t *Trainer) { t.Config.RewardConfig.Rewards = "steps" },
		"--answer-weight adds":        func(t *Trainer) { t.Config.RewardConfig.AnswerWeight = 1 },
		"needs pairs of single steps": func(t *Trainer) { t.Algorithm = onlineDPOWith("step") },
		"needs a score for each step": func(t *Trainer) { t.Algorithm = onlineDPOWith("full-step") },
		`--loss is "kto"`:             func(t *Trainer) { t.Algorithm = onlineDPOWith("kto") },
		"are both set": func(t *Trainer) {
			t.Config.Scorer = testpolicy.Scorer(func(string) float64 { return 1 })
			t.Config.RewardModel.RewardModel = "prm"
		},
	} {
		trainer := Trainer{Config: DefaultConfig(), Algorithm: DefaultGRPO()}
		trainer.Config.Trainer.Input.Data = "problems.jsonl"
		trainer.Config.Trainer.Out = t.TempDir()
		change(&trainer)
		assert.ErrorContains(t, trainer.Run(t.Context(), policy.DefaultMachine()), message)
	}
}

func onlineDPOWith(loss string) Algorithm {
	dpo := DefaultOnlineDPO()
	dpo.Preference.Loss = loss
	return dpo
}

// Package defaults has the learning rates and batch sizes that training takes, and that the help quotes.
package defaults

// Schedule is one kind of training's. AllWeights is the learning rate for a hidden size of 1024.
type Schedule struct {
	LoRA, AllWeights float64
	BatchSize        int
}

// Each kind of training's. docs/training.md says how they were chosen.
var (
	SFT         = Schedule{LoRA: 5e-4, AllWeights: 2e-5, BatchSize: 8}
	DPO         = Schedule{LoRA: 5e-5, AllWeights: 1e-6, BatchSize: 16}
	RewardHead  = Schedule{LoRA: 1e-4, AllWeights: 1e-5, BatchSize: 16}
	RewardWords = Schedule{LoRA: 3e-4, AllWeights: 1e-5, BatchSize: 16} // of a reward model that answers in words
	OnPolicy    = Schedule{LoRA: 1e-4, AllWeights: 1e-6, BatchSize: 16}
)

// RoundLoRA is the learning rate of a run's on-policy rounds. It is above OnPolicy's, since a round that it harms is done again with less.
const RoundLoRA = 3e-4

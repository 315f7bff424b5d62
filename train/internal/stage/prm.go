package stage

import (
	"context"

	"fullstep/policy"
	"fullstep/train/trainer"
)

// PRM trains a reward model, and prints how it does on held-out problems.
type PRM struct {
	Training trainer.RewardModel `embed:""`
}

// Run prints the report as JSON.
func (s PRM) Run(ctx context.Context, machine *policy.Machine) error {
	report, err := s.Training.Run(ctx, machine)
	if err != nil {
		return err
	}
	return PrintJSON(machine.Stdout, report)
}

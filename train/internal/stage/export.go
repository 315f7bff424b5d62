package stage

import (
	"context"

	"fullstep/internal/ranks"
	"fullstep/policy"
)

// Export writes a policy or a reward model as one model that needs no peft.
type Export struct {
	Source  policy.Source        `embed:""`
	Out     string               `required:"" placeholder:"DIR" help:"The folder to make."`
	Options policy.ExportOptions `embed:""`
}

// Run merges the adapter, and adds the tokenizer, the chat template and the stop tokens.
func (s Export) Run(ctx context.Context, machine *policy.Machine) error {
	return ranks.OnRankZero(func() error { return s.Options.Export(ctx, machine, s.Source, s.Out) })
}

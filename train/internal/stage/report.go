package stage

import (
	"context"

	"fullstep/internal/ranks"
	"fullstep/report"
)

// Report draws what other verbs saved.
type Report struct {
	Paths   []string       `arg:"" name:"path" help:"Runs' folders, finished or not, which are drawn side by side; eval's summaries; scored solutions or pairs; traces."`
	Out     string         `default:"report.html" placeholder:"FILE" help:"The page to write. It needs no other file and no network."`
	Options report.Options `embed:""`
}

// Run writes the page.
func (s Report) Run(ctx context.Context) error {
	return ranks.OnRankZero(func() error { return report.Draw(ctx, s.Out, s.Paths, s.Options) })
}

package stage

import (
	"context"

	"fullstep/internal/ranks"
	"fullstep/rag"
)

// Index makes documents searchable.
type Index struct {
	Documents []string     `arg:"" help:"Folders of text and Markdown files, JSON Lines passages, or files of HotpotQA, 2WikiMultihopQA or MuSiQue."`
	Out       string       `required:"" placeholder:"DIR" help:"The index's folder. An index that is there is replaced."`
	Chunking  rag.Chunking `embed:""`
}

// Run builds the index, unless it is of these files as they are now.
func (s Index) Run(ctx context.Context) error {
	return ranks.OnRankZero(func() error {
		_, err := rag.Update(ctx, s.Out, s.Documents, s.Chunking)
		return err
	})
}

package stage

import (
	"context"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/seeds"
	"fullstep/policy"
	"fullstep/rag"
	"fullstep/train/internal/workdir"
)

// Questions has a teacher write multi-hop questions, for someone who has only documents.
type Questions struct {
	Index   string                `required:"" free:"" placeholder:"DIR" help:"The folder that the verb index wrote."`
	Count   int                   `min:"1" default:"1000" help:"Passages to start from. Each gives one question at most."`
	Teacher policy.TeacherOptions `embed:""`
	Output  workdir.Output        `embed:""`
	Seed    uint64                `default:"0" help:"Seeds the choice of passages, and sampling."`
}

// Run writes a row for each question, with its answer and its "supporting" passages.
func (s Questions) Run(ctx context.Context, machine *policy.Machine) error {
	teacher, err := policy.OpenTeacher(ctx, machine, s.Teacher)
	if err != nil {
		return err
	}
	defer teacher.Close()
	index, err := rag.Open(s.Index)
	if err != nil {
		return err
	}
	environment := rag.Environment{Retriever: index}
	defer environment.Close()
	fingerprint, err := teacher.Fingerprint(ctx)
	if err != nil {
		return err
	}
	passages := seeds.Order(s.Seed, index.Passages)[:min(s.Count, index.Passages)]
	rows, err := workdir.Job[int]{
		Manifest:  workdir.NewManifest("questions", &s, fingerprint, environment.Fingerprint()),
		Records:   passages,
		PieceSize: queriesPerPiece,
		Unit:      "passages",
		Units:     1,
		Do: func(ctx context.Context, piece workdir.Piece[int]) ([]data.Row, error) {
			defer piece.Bar.Add(len(piece.Records))
			return rag.WriteQuestions(ctx, teacher, index, piece.Records, s.Seed)
		},
		Arrange: s.keepDistinct,
	}.Run(ctx, s.Output, machine.Stdout)
	if err != nil {
		return err
	}
	progress.Printf("questions: %d from %d passages. The rest had no related passage, or gave a repeat, or in %d tries no question whose answer is in the passages",
		len(rows), len(passages), policy.TeacherTries)
	return nil
}

// keepDistinct leaves out the repeats, and the empty rows of the passages that gave no question.
func (s Questions) keepDistinct(passages []int, rows []data.Row) ([]data.Row, error) {
	var kept []data.Row
	seen := map[string]bool{}
	for _, row := range rows {
		var question string
		if row.Get("question", &question) == nil && !seen[question] {
			seen[question] = true
			kept = append(kept, row)
		}
	}
	if kept == nil {
		return nil, input.Errorf("none of %d passages gave a usable question; check that the documents refer to each other, or name a stronger --teacher and remove %s",
			len(passages), s.Output.Dir())
	}
	return kept, nil
}

package diag

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/policy"
	"fullstep/rag"
	"fullstep/train/trainer"
)

// Inspect shows what rows would be trained on.
type Inspect struct {
	Source    policy.Source `embed:""`
	Input     data.Input    `embed:""`
	Show      int           `min:"0" default:"3" help:"How many rows to print in full."`
	MaxLength int           `min:"0" placeholder:"N" help:"Rows with more tokens would be left out of training (default: the model's context)."`
}

// anyRow is a row of any kind, as a prompt and its named responses.
type anyRow struct {
	row       data.Row
	prompt    data.Prompt
	names     []string
	responses []data.Response
}

func parseAnyRow(row data.Row) (anyRow, error) {
	if row.Has("chosen") || row.Has("rejected") {
		// The rewards are left aside: a wrong count of them is one of the reasons to be here.
		pair, err := data.ParsePair(row.Without("chosen_step_rewards", "rejected_step_rewards"))
		return anyRow{row, pair.Prompt, []string{"chosen", "rejected"}, []data.Response{pair.Chosen, pair.Rejected}}, err
	}
	shown := row.Without("correct") // wrong samples are shown too
	trajectory, err := rag.ParseTrajectory(row)
	if err != nil || len(trajectory.Steps) == 0 { // a plain solution, which may have a column of that name
		shown = shown.Without("trajectory")
		trajectory = rag.Trajectory{}
	}
	demonstrations, err := trainer.ParseDemonstrations(shown)
	if err != nil {
		return anyRow{}, err
	}
	parsed := anyRow{row: row, prompt: demonstrations[0].Prompt}
	for i, d := range demonstrations {
		name := "solution"
		if i < len(trajectory.Steps) {
			name = string(trajectory.Steps[i].Action)
		}
		if len(d.Response.Steps) == 0 {
			d.Response = data.Response{}
		}
		parsed.names = append(parsed.names, name)
		parsed.responses = append(parsed.responses, d.Response)
	}
	return parsed, nil
}

// Run prints the first rows a step at a time, and then the whole file's lengths.
func (s Inspect) Run(ctx context.Context, machine *policy.Machine) error {
	const mostNamed = 10
	rows, _, err := data.Read(ctx, s.Input, parseAnyRow)
	if err != nil {
		return err
	}
	if rag.HasTrajectory(rows[0].row) {
		s.Source.DefaultTemplate = rag.PromptTemplate
	}
	checkpoint, err := s.Source.Resolve(ctx)
	if err != nil {
		return err
	}
	var text strings.Builder
	var sequences []data.Sequence
	leftOut := 0
	for i, row := range rows {
		example, err := checkpoint.Encode(row.row, row.prompt, row.responses...)
		if err != nil {
			return err
		}
		sequences = append(sequences, example...)
		if i < s.Show {
			fmt.Fprintln(&text, row.row.Place())
			for side, sequence := range example {
				showSequence(&text, checkpoint.Encoder, row.names[side], sequence)
			}
		}
		reason := policy.Untrainable(example, cmp.Or(s.MaxLength, checkpoint.Config.MaxPositions))
		if reason == "" {
			continue
		}
		leftOut++
		if leftOut <= mostNamed {
			fmt.Fprintf(&text, "%s would be left out, as a row %s\n", row.row.Place(), reason)
		}
	}
	fmt.Fprintf(&text, "\n%d rows, of which %d would be left out\n", len(rows), leftOut)
	showLengths(&text, sequences)
	_, err = io.WriteString(machine.Stdout, text.String())
	return err
}

// showSequence quotes the text, so that white space shows and no byte of it can steer a terminal.
func showSequence(text *strings.Builder, encoder *data.Encoder, name string, sequence data.Sequence) {
	fmt.Fprintf(text, "  %s\n    context  %4d tokens  %q\n", name, sequence.Start, encoder.Decode(sequence.IDs[:sequence.Start]))
	start := sequence.Start
	for step, end := range sequence.StepEnds {
		fmt.Fprintf(text, "    step %-3d %4d trained %q\n", step+1, end-start, encoder.Decode(sequence.IDs[start:end]))
		start = end
	}
}

func showLengths(text *strings.Builder, sequences []data.Sequence) {
	var all [][]int32
	var lengths []int
	var total, trained int
	for _, sequence := range sequences {
		all = append(all, sequence.IDs)
		lengths = append(lengths, len(sequence.IDs))
		total += len(sequence.IDs)
		trained += len(sequence.IDs) - sequence.Start
	}
	slices.Sort(lengths)
	fmt.Fprintf(text, "lengths: shortest %d, median %d, longest %d tokens\n", lengths[0], lengths[len(lengths)/2], lengths[len(lengths)-1])
	fmt.Fprintf(text, "tokens: %d in all, %d trained on, %d distinct as a prefix tree\n", total, trained, len(data.NewTree(all).Tokens))
}

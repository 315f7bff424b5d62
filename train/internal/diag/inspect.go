package diag

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/policy"
	"fullstep/rag"
	"fullstep/train/trainer"
)

// Inspect shows what rows would be trained on.
type Inspect struct {
	Source    policy.Source   `embed:""`
	Input     data.Input      `embed:""`
	Targets   trainer.Targets `embed:""`
	Show      int             `min:"0" default:"3" help:"How many rows to print in full."`
	MaxLength int             `min:"0" placeholder:"N" help:"Rows with more tokens would be left out of training (default: the model's context)."`
}

// anyRow is a row of any kind, as a prompt and its named responses.
type anyRow struct {
	row       data.Row
	prompt    data.Prompt
	names     []string
	responses []data.Response
}

func parseAnyRow(row data.Row, targets trainer.Targets, format data.Format) (anyRow, error) {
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
	demonstrations, err := targets.Demonstrations(shown, format)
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
	inspection := inspection{flags: s}
	var batch []data.Row
	batchBytes := 0
	err := s.Input.Each(ctx, func(row data.Row) error {
		batch = append(batch, row)
		batchBytes += row.Size()
		if batchBytes < 1<<20 {
			return nil
		}
		full := batch
		batch = nil
		batchBytes = 0
		return inspection.add(ctx, full)
	})
	if err != nil {
		return err
	}
	if err := inspection.add(ctx, batch); err != nil {
		return err
	}
	_, err = io.WriteString(machine.Stdout, inspection.summary())
	return err
}

const (
	mostNamed      = 10      // rows that would be left out
	mostTreeTokens = 4 << 20 // that are merged into a prefix tree, which needs them all in memory
)

// inspection is what is known of the rows so far.
type inspection struct {
	flags      Inspect
	checkpoint *policy.Checkpoint
	text       strings.Builder

	rows, leftOut   int
	lengths         []int
	tokens, trained int

	treeRows   [][]int32
	treeTokens int
}

func (n *inspection) add(ctx context.Context, rows []data.Row) error {
	if n.checkpoint == nil {
		if err := n.openModel(ctx, rows); err != nil {
			return err
		}
	}
	type encodedRow struct {
		anyRow
		example data.Example
	}
	encode := func(i int) (e encodedRow, err error) {
		if e.anyRow, err = parseAnyRow(rows[i], n.flags.Targets, n.checkpoint.Format); err == nil {
			e.example, err = n.checkpoint.Encode(e.row, e.prompt, e.responses...)
		}
		return e, err
	}
	return lists.InParallel(ctx, len(rows), encode, func(_ int, e encodedRow) error {
		n.count(e.anyRow, e.example)
		return nil
	})
}

// openModel takes the first rows, which say what prompt to use. A fault in them is reported before any download.
func (n *inspection) openModel(ctx context.Context, rows []data.Row) (err error) {
	for _, row := range rows {
		if _, err := parseAnyRow(row, trainer.Targets{AnswerLine: "off"}, data.Format{}); err != nil {
			return err
		}
	}
	source := n.flags.Source
	if rag.HasTrajectory(rows[0]) {
		source.DefaultTemplate = rag.PromptTemplate
	}
	n.checkpoint, err = source.Resolve(ctx)
	return err
}

func (n *inspection) count(row anyRow, example data.Example) {
	n.rows++
	if n.rows <= n.flags.Show {
		fmt.Fprintln(&n.text, row.row.Place())
		for side, sequence := range example {
			showSequence(&n.text, n.checkpoint.Encoder, row.names[side], sequence)
		}
	}
	for _, sequence := range example {
		n.lengths = append(n.lengths, len(sequence.IDs))
		n.tokens += len(sequence.IDs)
		n.trained += len(sequence.IDs) - sequence.Start
		if n.treeTokens < mostTreeTokens {
			n.treeRows = append(n.treeRows, sequence.IDs)
			n.treeTokens += len(sequence.IDs)
		}
	}

	reason := policy.Untrainable(example, cmp.Or(n.flags.MaxLength, n.checkpoint.Config.MaxPositions))
	if reason == "" {
		return
	}
	n.leftOut++
	if n.leftOut <= mostNamed {
		fmt.Fprintf(&n.text, "%s would be left out, as a row %s\n", row.row.Place(), reason)
	}
}

func (n *inspection) summary() string {
	slices.Sort(n.lengths)
	part := ""
	if n.treeTokens < n.tokens {
		part = fmt.Sprintf(" of the first %d", n.treeTokens)
	}
	fmt.Fprintf(&n.text, "\n%d rows, of which %d would be left out\n", n.rows, n.leftOut)
	fmt.Fprintf(&n.text, "lengths: shortest %d, median %d, longest %d tokens\n", n.lengths[0], n.lengths[len(n.lengths)/2], slices.Max(n.lengths))
	fmt.Fprintf(&n.text, "tokens: %d in all, %d trained on, %d%s distinct as a prefix tree\n", n.tokens, n.trained, len(data.NewTree(n.treeRows).Tokens), part)
	return n.text.String()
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

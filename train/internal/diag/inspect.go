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
	IDs       bool            `name:"ids" help:"Print each row's token ids as a line of JSON, and nothing else."`
	MaxLength int             `min:"0" placeholder:"N" help:"Rows with more tokens would be left out of training (default: the model's context)."`
}

// Run prints the first rows a step at a time, and then the whole file's lengths.
func (s Inspect) Run(ctx context.Context, machine *policy.Machine) error {
	inspection := inspection{flags: s, stdout: machine.Stdout}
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
	if err := inspection.add(ctx, batch); err != nil || s.IDs {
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
	stdout     io.Writer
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
			e.example, err = e.encode(n.checkpoint)
		}
		return e, err
	}
	return lists.InParallel(ctx, len(rows), encode, func(_ int, e encodedRow) error {
		if n.flags.IDs {
			return writeIDs(n.stdout, e.example)
		}
		n.count(e.anyRow, e.example)
		return nil
	})
}

// writeIDs writes a line for a row, with each of its sequences and where the trained tokens start.
func writeIDs(w io.Writer, example data.Example) error {
	type sequence struct {
		IDs   []int32 `json:"input_ids"`
		Start int     `json:"trained_from"`
	}
	sequences := lists.Map(example, func(s data.Sequence) sequence { return sequence{s.IDs, s.Start} })
	return data.WriteRows(w, []data.Row{data.NewRow().With("sequences", sequences)})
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
		if row.answer != "" {
			fmt.Fprintf(&n.text, "  answer %q, with no reference solution for sft\n", row.answer)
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

	reason := row.whyLeftOut(example, cmp.Or(n.flags.MaxLength, n.checkpoint.Config.MaxPositions))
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

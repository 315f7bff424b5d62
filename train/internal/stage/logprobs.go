package stage

import (
	"cmp"
	"context"

	"fullstep/data"
	"fullstep/internal/progress"
	"fullstep/model"
)

// LogProbs adds a model's log-probability of each side to pairs.
type LogProbs struct {
	Source
	Input
	Output
	Batching
	PerToken bool `help:"Also add each side's trained token ids and their log-probabilities."`
}

var referenceColumns = [2]string{"ref_chosen_logps", "ref_rejected_logps"}

// rowsPerPiece is how many rows a forward-only stage does between saves.
const rowsPerPiece = 1024

// encoded is a row with its ids.
type encoded struct {
	row     data.Row
	example data.Example
}

func examplesOf(rows []encoded) (examples []data.Example) {
	for _, row := range rows {
		examples = append(examples, row.example)
	}
	return examples
}

// Run writes the pairs with their sums.
func (s LogProbs) Run(ctx context.Context, machine *Machine) error {
	pairs, digest, err := ReadAs(s.Input, data.ParsePair)
	if err != nil {
		return err
	}
	policy, err := s.freezePolicy(ctx, machine)
	if err != nil {
		return err
	}
	defer policy.close()
	var records []encoded
	for _, pair := range pairs {
		example, err := policy.encodeAll(pair.Row, pair.Prompt, pair.Chosen, pair.Rejected)
		if err != nil {
			return err
		}
		if length := max(len(example[0].IDs), len(example[1].IDs)); length > policy.config.MaxPositions {
			return pair.Row.Errorf("a side has %d tokens and the model's context is %d; shorten or remove the row", length, policy.config.MaxPositions)
		}
		records = append(records, encoded{pair.Row, example})
	}
	known, err := policy.facts(policy.device, "logprobs", digest)
	if err != nil {
		return err
	}
	_, err = job[encoded]{record: newRecord(&s, known), records: records, pieceSize: rowsPerPiece, label: "logprobs", unit: "pairs", units: 1,
		do: func(_ int, piece []encoded, bar *progress.Bar) (rows []data.Row, err error) {
			m, err := policy.model()
			if err != nil {
				return nil, err
			}
			outputs, err := evaluate(ctx, m, examplesOf(piece), cmp.Or(s.MicroBatchTokens, model.MicroBatchTokens(policy.device)), bar)
			for i, sides := range outputs {
				rows = append(rows, s.annotate(piece[i], sides))
			}
			return rows, err
		}}.run(s.Output, machine.Stdout)
	return err
}

func (s LogProbs) annotate(pair encoded, outputs []model.Output) data.Row {
	row := pair.row
	for side, name := range []string{"chosen", "rejected"} {
		sum := 0.0
		for _, logProb := range outputs[side].LogProbs {
			sum += logProb
		}
		row = row.With(referenceColumns[side], sum)
		if sequence := pair.example[side]; s.PerToken {
			row = row.With(name+"_prompt_ids", sequence.IDs[:sequence.Start]).With(name+"_ids", sequence.IDs[sequence.Start:]).
				With(name+"_token_logps", outputs[side].LogProbs)
		}
	}
	return row
}

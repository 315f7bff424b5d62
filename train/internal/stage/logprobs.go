package stage

import (
	"cmp"
	"context"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/stats"
	"fullstep/model"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
)

// LogProbs adds a model's log-probability of each side to pairs.
type LogProbs struct {
	Source   policy.Source  `embed:""`
	Input    data.Input     `embed:""`
	Output   workdir.Output `embed:""`
	Batching Batching       `embed:""`
	PerToken bool           `help:"Also add each side's trained token ids and their log-probabilities."`
}

// Run writes the pairs with their sums.
func (s LogProbs) Run(ctx context.Context, machine *policy.Machine) error {
	pairs, digest, err := data.Read(ctx, s.Input, data.ParsePair)
	if err != nil {
		return err
	}
	p, err := policy.Open(ctx, machine, s.Source, policy.Serving{})
	if err != nil {
		return err
	}
	defer p.Close()
	examples, err := lists.MapErr(pairs, func(pair data.Pair) (data.Example, error) { return encodePair(p.Checkpoint, pair) })
	if err != nil {
		return err
	}
	fingerprint, err := p.Fingerprint(ctx)
	if err != nil {
		return err
	}
	return workdir.Job[data.Example]{
		Manifest:  workdir.NewManifest("logprobs", &s, fingerprint, dataIs(digest)),
		Records:   examples,
		PieceSize: rowsPerPiece,
		Unit:      "pairs",
		Units:     1,
		Do: func(ctx context.Context, piece workdir.Piece[data.Example]) (rows []data.Row, err error) {
			weights, err := p.Local().Load(ctx)
			if err != nil {
				return nil, err
			}
			microBatchTokens := cmp.Or(s.Batching.MicroBatchTokens, model.MicroBatchTokens(weights.Device()))
			outputs, err := weights.EvaluateAll(ctx, piece.Records, microBatchTokens, piece.Bar.Add)
			for i, sides := range outputs {
				rows = append(rows, s.annotate(pairs[piece.From+i].Row, piece.Records[i], sides))
			}
			return rows, err
		},
	}.Stream(ctx, s.Output, machine.Stdout, nil)
}

func encodePair(c *policy.Checkpoint, pair data.Pair) (data.Example, error) {
	example, err := c.Encode(pair.Row, pair.Prompt, pair.Chosen, pair.Rejected)
	if err != nil {
		return nil, err
	}
	if length := max(len(example[0].IDs), len(example[1].IDs)); length > c.Config.MaxPositions {
		return nil, pair.Row.Errorf("a side has %d tokens and the model's context is %d; shorten or remove the row", length, c.Config.MaxPositions)
	}
	return example, nil
}

func (s LogProbs) annotate(row data.Row, example data.Example, outputs []model.Output) data.Row {
	for side, name := range []string{"chosen", "rejected"} {
		row = row.With("ref_"+name+"_logps", stats.Sum(outputs[side].LogProbs))
		if !s.PerToken {
			continue
		}
		sequence := example[side]
		row = row.With(name+"_prompt_ids", sequence.IDs[:sequence.Start]).
			With(name+"_ids", sequence.IDs[sequence.Start:]).
			With(name+"_token_logps", outputs[side].LogProbs)
	}
	return row
}

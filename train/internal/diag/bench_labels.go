package diag

import (
	"cmp"
	"context"
	"slices"
	"time"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/train/trainer"
)

// readSamples takes each pair's sides, with the chosen one's answer for gold, or each problem's reference solution.
func (s Bench) readSamples(ctx context.Context) ([]data.Sample, error) {
	byRow, _, err := data.Read(ctx, data.Input{Data: s.Data, Limit: s.Limit}, func(row data.Row) (samples []data.Sample, err error) {
		parsed, err := parseAnyRow(row, trainer.Targets{}, data.Format{})
		if err != nil {
			return nil, err
		}
		problem := data.Problem{Row: row, Prompt: parsed.targets[0].Prompt}
		problem.Answer, _ = grade.Extract(parsed.targets[0].Response.Text())
		if row.Has("answer") {
			problem.Answer, err = data.ParseAnswer(row)
		}
		problem.Answer = cmp.Or(problem.Answer, "0") // only the speed matters, so any gold answer will do
		for _, target := range parsed.targets {
			samples = append(samples, problem.Sample(target.Response))
		}
		return samples, err
	})
	return slices.Concat(byRow...), err
}

// recordingGenerator notes the prompts that it is asked to continue.
type recordingGenerator struct {
	inner   policy.Generator
	prompts [][]int32
	whole   [][]int32 // each with a response
}

func (g *recordingGenerator) Generate(ctx context.Context, requests []policy.Request, d policy.Decoding) ([][]data.Sample, error) {
	for _, request := range requests {
		g.prompts = append(g.prompts, request.IDs)
	}
	groups, err := g.inner.Generate(ctx, requests, d)
	for _, sample := range slices.Concat(groups...) {
		g.whole = append(g.whole, slices.Concat(sample.Tokens.Prompt, sample.Tokens.Response))
	}
	return groups, err
}

func (s Bench) label(ctx context.Context, machine *policy.Machine) (result speed, err error) {
	samples, err := s.readSamples(ctx)
	if err != nil {
		return result, err
	}
	p, weights, err := s.load(ctx, machine, policy.Prompting{})
	if err != nil {
		return result, err
	}
	defer p.Close()
	recorder := &recordingGenerator{inner: p.Generator}
	labeller := prm.RolloutLabeller{Policy: &policy.Policy{Checkpoint: p.Checkpoint, Generator: recorder}, Verifier: grade.Math, Decoding: s.decoding(s.Samples)}
	if samples, err = labeller.KeepFitting(samples); err != nil {
		return result, err
	}
	if err := grade.Verify(ctx, grade.Math, samples); err != nil {
		return result, err
	}
	watch := startWatch(weights.Device())
	rows, err := labeller.Label(ctx, samples)
	if err != nil {
		return result, err
	}
	counts, err := prm.CountLabels("rollout", rows)
	if err != nil {
		return result, err
	}
	result = watch.read(ctx, counts.Tokens, "tokens")
	result.Prefixes = recorder.prompts
	distinct := len(data.NewTree(recorder.whole).Tokens)
	result.GFLOP = forwardGFLOP(p.Config, distinct, distinct-len(data.NewTree(recorder.prompts).Tokens))
	return result, nil
}

func (s Bench) grade(ctx context.Context, _ *policy.Machine) (speed, error) {
	samples, err := s.readSamples(ctx)
	if err != nil {
		return speed{}, err
	}
	result := speed{Unit: "solutions", Count: len(samples)}
	for _, sample := range samples {
		result.Cases = append(result.Cases, [2]string{sample.Answer, sample.Response.Text()})
	}
	started := time.Now()
	for _, c := range result.Cases {
		grade.Correct(c[0], c[1])
	}
	result.Seconds = time.Since(started).Seconds()
	result.PerSecond = float64(result.Count) / result.Seconds
	result.SteadyPerSecond = result.PerSecond
	return result, nil
}

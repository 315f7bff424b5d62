package recipe

// The stages that turn rows into rows.

import (
	"context"

	"fullstep/data"
	"fullstep/internal/progress"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/train/internal/stage"
	"fullstep/train/internal/workdir"
)

// Sample has the policy solve the round's training problems, and verifies its samples.
func (p *Pipeline) Sample(ctx context.Context, name string) (samples string, err error) {
	sample := p.sampler(name, data.Input{Data: p.path(p.roundFile)})
	sample.StandIn = p.Settings.StandIn
	p.results.Samples, err = p.sample(ctx, name, roundProblems, sample)
	return sample.Output.Out, err
}

// sampleValidation samples a few of the validation problems, to check a reward model on.
func (p *Pipeline) sampleValidation(ctx context.Context) (samples string, err error) {
	const name = "sample-validation"
	sample := p.sampler(name, data.Input{Data: p.path(validationFile), Limit: rewardChecks(p.problems)})
	_, err = p.sample(ctx, name, rewardChecks, sample)
	return sample.Output.Out, err
}

// sampler and the functions like it leave the flags that a stage has no use for at their zero values.
// Released runs' manifests record those, and would be set aside if they changed.
func (p *Pipeline) sampler(name string, problems data.Input) stage.Sample {
	s := p.Settings
	return stage.Sample{
		Source:    p.policy,
		Serving:   s.Serving,
		Input:     problems,
		Output:    p.output(name),
		Decoding:  s.Decoding,
		Splitting: s.Splitting,
		Adaptive:  s.Sparing,
		Grading:   s.grading(),
		Seed:      s.Seed,
		Retrieval: s.Retrieving,
	}
}

func (p *Pipeline) sample(ctx context.Context, name string, size problemCount, sample stage.Sample) (counts policy.SampleCounts, err error) {
	err = p.stage(ctx, name, size, func() (err error) {
		counts, err = sample.Write(ctx, p.machine)
		return err
	})
	return counts, err
}

// labelEvidence is the value of LabelMethod that a recipe with retrieval sets, for labels from supporting facts.
const labelEvidence = "evidence"

// label gives the samples' steps their labels, by the teacher if there is one and else by LabelMethod.
func (p *Pipeline) label(ctx context.Context, name string, size problemCount, samples string) (labelled string, counts prm.LabelCounts, err error) {
	s := p.Settings
	label := stage.Label{Input: data.Input{Data: samples}, Output: p.output(name), Method: "outcome", Labels: "hard", Decoding: s.Decoding, Seed: s.Seed}
	label.Decoding.Samples = s.LabelSamples
	switch {
	case s.Teaching.Teacher != "":
		label.Judge = "teacher"
		label.Teacher = s.Teaching
	case s.LabelMethod == labelEvidence:
		label.Judge = labelEvidence
	case s.LabelMethod == "rollout" || s.LabelMethod == "bisect":
		label.Method = s.LabelMethod
		label.Source = p.policy
		label.Serving = s.Serving
		label.Grading = s.grading()
	}
	if label.Method == "rollout" {
		label.Labels = "soft" // prm can make them hard, so changing --labels costs no roll-outs
	}
	err = p.stage(ctx, name, size, func() (err error) {
		counts, err = label.Write(ctx, p.machine)
		return err
	})
	return label.Output.Out, counts, err
}

const pairableFile = "sample/pairable.jsonl"

// pairable gives the samples of the problems that yield pairs. It fails with prm.ErrNoPairs if there are
// none, so that a recipe need not train a reward model to find that out.
func (p *Pipeline) pairable(ctx context.Context, samples string) ([]data.Row, prm.PairCounts, error) {
	parsed, _, err := data.Read(ctx, data.Input{Data: samples}, prm.ParseScored)
	if err != nil {
		return nil, prm.PairCounts{}, err
	}
	rows, counts := p.Settings.Pairing.Pairable(parsed)
	return rows, counts, counts.Require(samples)
}

// Pairs chooses preference pairs among samples. If the loss weights steps, it first trains a reward model
// on the samples, and scores them. Its folders have fixed names, so a round can call it once.
func (p *Pipeline) Pairs(ctx context.Context, samples string) (pairs string, err error) {
	rows, counts, err := p.pairable(ctx, samples)
	if err != nil {
		return "", err
	}
	choose := stage.Pairs{Pairing: p.Settings.Pairing, Kind: "preference"}
	if !p.Settings.Preference.Variant().WeightsSteps {
		pairs, p.results.Pairs, err = p.pairs(ctx, "pairs", roundProblems, samples, choose)
		return pairs, err
	}
	if err := p.TrainRewardModel(ctx, samples); err != nil {
		return "", err
	}

	// Most problems give no pair for a weak or a strong model, and those are not worth scoring.
	pairable := p.path(p.inRound(pairableFile))
	if err := workdir.WriteRows(pairable, rows); err != nil {
		return "", err
	}
	progress.Printf("score: %d problems give pairs%s", counts.Problems, counts.Unpaired())
	score := stage.Score{RewardModel: p.rewardModel(), Input: data.Input{Data: pairable}, Output: p.output("score"), Batching: p.batching()}
	if err := p.stage(ctx, "score", roundProblems, func() error { return score.Run(ctx, p.machine) }); err != nil {
		return "", err
	}
	pairs, p.results.Pairs, err = p.pairs(ctx, "pairs", roundProblems, score.Output.Out, choose)
	p.results.Pairs.NeverSolved += counts.NeverSolved
	p.results.Pairs.AlwaysRight += counts.AlwaysRight
	return pairs, err
}

func (p *Pipeline) pairs(ctx context.Context, name string, size problemCount, rows string, choose stage.Pairs) (pairs string, counts prm.PairCounts, err error) {
	choose.Input = data.Input{Data: rows}
	choose.Output = p.output(name)
	err = p.stage(ctx, name, size, func() (err error) {
		counts, err = choose.Write(ctx, p.machine)
		return err
	})
	return choose.Output.Out, counts, err
}

// rewardModel names the one that this round has trained.
func (p *Pipeline) rewardModel() prm.Source {
	return prm.Source{RewardModel: p.folder("prm"), RewardFormat: "auto", Base: p.base}
}

func (p *Pipeline) batching() stage.Batching {
	return stage.Batching{MicroBatchTokens: p.Settings.MicroBatchTokens}
}

package recipe

import (
	"context"
	"path/filepath"

	"fullstep/data"
	"fullstep/internal/progress"
	"fullstep/train/internal/stage"
)

// fullStepDPO is the method of arXiv 2502.14356, with a measurement around each training stage.
func (j *journey) fullStepDPO(ctx context.Context) error {
	if !j.FromScratch() {
		if _, err := j.measure(ctx, "base"); err != nil {
			return err
		}
	}
	if err := inOrder(ctx, j.warmUp, j.sample, j.learnRewards, j.choosePairs, j.prefer); err != nil {
		return err
	}
	_, err := j.measure(ctx, "dpo")
	return err
}

func (j *journey) warmUp(ctx context.Context) error {
	if j.Warmup == "off" {
		return nil
	}
	if len(j.problems.worked) == 0 {
		progress.Printf("sft: no problem has a worked solution, so there is no warm-up")
		return nil
	}
	before := j.policy
	if err := j.imitate(ctx); err != nil {
		return err
	}
	j.policy = stage.Source{Model: j.path("sft")}
	m, err := j.measure(ctx, "sft")
	if err == nil && j.Warmup == "auto" && m.Validation.Gain != nil && m.Validation.Gain.Value <= 0 {
		j.policy, m.Kept = before, false
		j.note("the warm-up did not improve validation accuracy, so the later stages start without it; --warmup on keeps it")
	}
	return err
}

func (j *journey) imitate(ctx context.Context) error {
	return j.stage("sft", func(dir string) error {
		return stage.SFT{Trainer: j.trainer(j.path(workedFile), dir, j.SFT)}.Run(ctx, j.machine)
	})
}

// rowsIn is the output of a row-to-row stage whose folder is dir.
func rowsIn(dir string) stage.Output {
	return stage.Output{Out: filepath.Join(dir, "rows.jsonl"), Work: dir}
}

func (j *journey) rowsOf(name string) stage.Input { return stage.Input{Data: rowsIn(j.path(name)).Out} }

func (j *journey) draw(ctx context.Context, name string, problems stage.Input, standIn bool) (counts stage.SampleCounts, err error) {
	err = j.stage(name, func(dir string) (err error) {
		counts, err = stage.Sample{Source: j.policy, Input: problems, Output: rowsIn(dir), Decoding: j.Decoding, Seeded: j.Seeded, StandIn: standIn}.Run(ctx, j.machine)
		return err
	})
	return counts, err
}

func (j *journey) sample(ctx context.Context) (err error) {
	if j.results.Samples, err = j.draw(ctx, "sample", stage.Input{Data: j.path(sampledFile)}, j.StandIn); err != nil {
		return err
	}
	return stage.Pairs{Input: j.rowsOf("sample"), Pairing: j.Pairing}.Check()
}

// rewardChecks is how many validation problems are sampled to check the reward model.
func rewardChecks(s split) int { return min(len(s.validation), max(1, len(s.sampled)/4)) }

// learnRewards trains the reward model on the samples' outcomes, and checks it on samples of
// validation problems. Plain DPO has no use for one.
func (j *journey) learnRewards(ctx context.Context) error {
	if j.Preference.Loss != "full-step" {
		return nil
	}
	checks := stage.Input{Data: j.path(validationFile), Limit: rewardChecks(j.problems)}
	if _, err := j.draw(ctx, "sample-validation", checks, false); err != nil {
		return err
	}
	for _, suffix := range []string{"", "-validation"} {
		err := j.stage("label"+suffix, func(dir string) error {
			return stage.Label{Input: j.rowsOf("sample" + suffix), Output: rowsIn(dir), Method: "outcome"}.Run(j.machine)
		})
		if err != nil {
			return err
		}
	}
	err := j.stage("prm", func(dir string) error {
		prm := stage.PRM{Trainer: j.trainer(j.rowsOf("label").Data, dir, j.PRM), EvalData: j.rowsOf("label-validation").Data, RewardDesign: j.Design}
		report, err := prm.Run(ctx, j.machine)
		j.results.RewardModel = &report
		return err
	})
	if err != nil {
		return err
	}
	j.results.note(j.results.RewardModel.Concern())
	return j.stage("score", func(dir string) error {
		return stage.Score{RewardModel: j.path("prm"), Input: j.rowsOf("sample"), Output: rowsIn(dir),
			Batching: stage.Batching{MicroBatchTokens: j.MicroBatchTokens}}.Run(ctx, j.machine)
	})
}

func (j *journey) choosePairs(context.Context) error {
	solutions := j.rowsOf("sample")
	if j.results.RewardModel != nil {
		solutions = j.rowsOf("score")
	}
	return j.stage("pairs", func(dir string) (err error) {
		j.results.Pairs, err = stage.Pairs{Input: solutions, Output: rowsIn(dir), Pairing: j.Pairing}.Run(j.machine)
		return err
	})
}

func (j *journey) prefer(ctx context.Context) error {
	if j.results.RewardModel != nil {
		pairs, _, err := stage.ReadAs(j.rowsOf("pairs"), data.ParsePair)
		if err != nil {
			return err
		}
		spread := stage.SpreadOf(pairs, j.Preference.Gamma)
		j.results.WeightSpread = spread.Deviation
		j.results.note(spread.Concern())
	}
	err := j.stage("dpo", func(dir string) error {
		return stage.DPO{Trainer: j.trainer(j.rowsOf("pairs").Data, dir, j.DPO), Preference: j.Preference, Reference: "start"}.Run(ctx, j.machine)
	})
	j.policy = stage.Source{Model: j.path("dpo")}
	return err
}

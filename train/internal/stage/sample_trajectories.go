package stage

// What sample generates when it has passages to search.

import (
	"context"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/train/internal/workdir"
)

// agent is an open policy with passages to search, and perhaps a reward model.
type agent struct {
	sampler      rag.Sampler
	rewardModel  *prm.Model
	fingerprints []policy.Fingerprint
}

// agentFlags names what an agent is made of.
type agentFlags struct {
	source      policy.Source
	serving     policy.Serving
	retrieval   rag.Retrieval
	rewardModel prm.Source
	batching    Batching
}

// open fills in the agent, which is to be closed even if this fails.
func (a *agent) open(ctx context.Context, machine *policy.Machine, flags agentFlags) (err error) {
	if a.sampler.Environment, err = flags.retrieval.Open(machine); err != nil {
		return err
	}
	if a.rewardModel, err = prm.OpenScorer(ctx, machine, flags.rewardModel, flags.batching.MicroBatchTokens); err != nil {
		return err
	}
	flags.source.DefaultTemplate = rag.FewShotTemplate
	if a.sampler.Policy, err = policy.Open(ctx, machine, flags.source, flags.serving); err != nil {
		return err
	}
	a.rewardModel.ShareBase(a.sampler.Policy.Local())
	fingerprint, err := a.sampler.Policy.Fingerprint(ctx)
	a.fingerprints = []policy.Fingerprint{fingerprint, a.sampler.Environment.Fingerprint(), a.rewardModel.Fingerprint()}
	return err
}

func (a *agent) close() {
	a.rewardModel.Close()
	a.sampler.Environment.Close()
	a.sampler.Policy.Close()
}

// job advances as many questions together as fill the sampler's rows, with so many trajectories to each.
func (a *agent) job(verb string, flags any, questions []rag.Question, digest string, trajectories int) workdir.Job[rag.Question] {
	return workdir.Job[rag.Question]{
		Manifest:  workdir.NewManifest(verb, flags, append(a.fingerprints, dataIs(digest))...),
		Records:   questions,
		PieceSize: max(1, 2*samplesPerPiece(a.sampler.Policy)/roundsPerPiece/trajectories),
		Unit:      "questions",
		Units:     1,
	}
}

func (s Sample) writeTrajectories(ctx context.Context, machine *policy.Machine) ([]data.Row, error) {
	if err := s.Grading.RefuseWithRetrieval(); err != nil {
		return nil, err
	}
	questions, digest, err := rag.ReadQuestions(ctx, s.Input)
	if err != nil {
		return nil, err
	}
	if s.Draw == "facts" {
		return s.writeReferenceTrajectories(ctx, machine, questions, digest)
	}
	a := &agent{sampler: rag.Sampler{Decoding: s.Decoding, Seed: s.Seed}}
	defer a.close()
	if err := a.open(ctx, machine, agentFlags{s.Source, s.Serving, s.Retrieval, s.RewardModel, s.Batching}); err != nil {
		return nil, err
	}
	if s.Draw == "trees" {
		return s.treesJob(a, questions, digest).Run(ctx, s.Output, machine.Stdout)
	}
	job := a.job("sample", &s, questions, digest, s.Decoding.Samples)
	job.Do = func(ctx context.Context, piece workdir.Piece[rag.Question]) (rows []data.Row, err error) {
		defer piece.Bar.Add(len(piece.Records))
		groups, err := a.sampler.RollOut(ctx, piece.Records, rag.MultiStep, piece.StateFile)
		for i, group := range groups {
			for _, trajectory := range group {
				rows = append(rows, piece.Records[i].TrajectoryRow(*trajectory))
			}
		}
		return rows, err
	}
	return job.Run(ctx, s.Output, machine.Stdout)
}

func (s Sample) treesJob(a *agent, questions []rag.Question, digest string) workdir.Job[rag.Question] {
	search := rag.TreeSearch{Sampler: a.sampler, Branching: s.Branching}
	if a.rewardModel != nil {
		search.Score = a.rewardModel.Score
	}
	job := a.job("sample", &s, questions, digest, s.Branching.Branches)
	job.Unit = "iterations"
	job.Units = s.Branching.Iterations
	job.Do = func(ctx context.Context, piece workdir.Piece[rag.Question]) ([]data.Row, error) {
		search.OnIterations = piece.Bar.Add
		trees, err := search.Grow(ctx, piece.Records, piece.StateFile)
		return lists.Map(trees, rag.ValueTree.TreeRow), err
	}
	return job
}

func (s Sample) writeReferenceTrajectories(ctx context.Context, machine *policy.Machine, questions []rag.Question, digest string) ([]data.Row, error) {
	environment, err := s.Retrieval.Open(machine)
	if err != nil {
		return nil, err
	}
	defer environment.Close()
	rows, err := environment.ReferenceRows(ctx, questions)
	if err != nil {
		return nil, err
	}
	manifest := workdir.NewManifest("sample", &s.Retrieval, dataIs(digest), environment.Fingerprint(), policy.Fingerprint{"draw": s.Draw})
	return rows, s.Output.Write(ctx, manifest, rows, machine.Stdout)
}

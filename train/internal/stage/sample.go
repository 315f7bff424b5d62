package stage

import (
	"context"
	"slices"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/seeds"
	"fullstep/internal/skipped"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/solve"
	"fullstep/train/internal/workdir"
)

// Sample generates solutions to problems, and verifies them.
type Sample struct {
	Source    policy.Source    `embed:""`
	Serving   policy.Serving   `embed:""`
	Input     data.Input       `embed:""`
	Output    workdir.Output   `embed:""`
	Decoding  policy.Decoding  `embed:""`
	Adaptive  AdaptiveSampling `embed:""`
	Splitting Splitting        `embed:""`
	Grading   grade.Grading    `embed:""`
	Seed      uint64           `default:"0" help:"Seeds sampling."`
	StandIn   bool             `help:"Where no sample is right, fall back to the problem's reference solution, marked \"stand_in\"."`

	Retrieval   rag.Retrieval `embed:"" group:"index"`
	Draw        string        `group:"index" enum:"trajectories,facts,trees" default:"trajectories" help:"What to generate when there are passages to search: the policy's trajectories; one built from each question's supporting facts, with no model; or a value tree, labelled by --reward-model."`
	Branching   rag.Branching `embed:"" group:"trees"`
	RewardModel prm.Source    `embed:"" group:"trees"`
	Batching    Batching      `embed:"" group:"trees"`
}

// AdaptiveSampling spends samples where they can give pairs.
type AdaptiveSampling struct {
	FirstSamples int `min:"0" placeholder:"N" help:"Generate the rest of --samples only where the first N have both a right and a wrong one."`
	MaxSamples   int `min:"0" max:"10000000" placeholder:"N" help:"Where no sample is right, keep doubling their number until one is, up to N."`
}

// Check refuses settings that do not go with the decoding, or with solutions that search.
func (a AdaptiveSampling) Check(decoding policy.Decoding, retrieves bool) error {
	switch {
	case a.FirstSamples == 1 || a.FirstSamples > 0 && retrieves:
		return input.Errorf("--first-samples needs at least 2 to see both outcomes, and solutions that do not search; raise it, or leave it out")
	case a.MaxSamples > 0 && (a.MaxSamples < decoding.Samples || retrieves):
		return input.Errorf("--max-samples must be at least --samples, and is for solutions that do not search; raise it, or leave it out")
	}
	return nil
}

// Splitting is how solutions are cut into steps.
type Splitting struct {
	Steps string `enum:"auto,paragraphs,lines" default:"auto" help:"Where steps end. auto takes \"Step n:\" markers, else paragraphs, else lines."`
}

// Run writes a row for each sample.
func (s Sample) Run(ctx context.Context, machine *policy.Machine) error {
	_, err := s.Write(ctx, machine)
	return err
}

// Write is Run, and counts the samples.
func (s Sample) Write(ctx context.Context, machine *policy.Machine) (counts policy.SampleCounts, err error) {
	retrieves := s.Retrieval.Retrieves() || s.Draw == "facts" || s.Draw == "trees"
	if s.RewardModel.RewardModel != "" && s.Draw != "trees" {
		return counts, input.Errorf("--reward-model labels the steps of --draw trees; to score samples, use score")
	}
	if err := s.Adaptive.Check(s.Decoding, retrieves); err != nil {
		return counts, err
	}
	var rewards rewardTally
	count := func(rows []data.Row) error {
		samples, err := lists.MapErr(rows, grade.ParseSample)
		counts.Add(samples)
		rewards.add(samples)
		return err
	}

	if retrieves {
		rows, err := s.writeTrajectories(ctx, machine)
		if err != nil || s.Draw == "trees" {
			return counts, err
		}
		report, err := solve.ReportAnswers(rows)
		if err != nil {
			return counts, err
		}
		progress.Printf("sample: %s", report.Endings)
		if s.Draw == "facts" {
			return policy.SampleCounts{Fallbacks: len(rows)}, nil
		}
		if err := count(rows); err != nil {
			return counts, err
		}
	} else if err := s.writeSolutions(ctx, machine, count); err != nil {
		return counts, err
	}

	if counts.Ungraded == counts.Solutions {
		progress.Printf("sample: %d of %d solutions were truncated", counts.Truncated, counts.Solutions)
	} else {
		progress.Printf("sample: %d of %d solutions are right, %d were truncated, and %d problems fell back to their reference solution",
			counts.Correct, counts.Solutions, counts.Truncated, counts.Fallbacks)
	}
	rewards.print("sample")
	if 5*counts.Truncated > counts.Solutions && !retrieves {
		progress.Warnf("over a fifth of the solutions reached --max-new-tokens %d, and count as wrong; consider raising it", s.Decoding.MaxNewTokens)
	}
	return counts, nil
}

func (s Sample) writeSolutions(ctx context.Context, machine *policy.Machine, visit func([]data.Row) error) error {
	rows, digest, err := readRows(ctx, s.Input)
	if err != nil {
		return err
	}
	verifier, err := workdir.Watch(s.Grading, machine)
	if err != nil {
		return err
	}
	if rows, err = keepRows(ctx, rows, s.Grading.ParseProblem, s.unverifiable); err != nil {
		return err
	}
	s.Source.Bare = s.Grading.OwnTask()
	p, err := policy.Open(ctx, machine, s.Source, s.Serving)
	if err != nil {
		return err
	}
	defer p.Close()
	if err := s.Decoding.Check(); err != nil {
		return err
	}
	request := func(row data.Row) (policy.Request, error) {
		problem, err := s.Grading.ParseProblem(row)
		if err != nil {
			return policy.Request{}, err
		}
		return p.Request(problem, s.Decoding)
	}
	if _, err := keepRows(ctx, rows, request, leaveNone); err != nil {
		return err
	}
	fingerprint, err := p.Fingerprint(ctx)
	if err != nil {
		return err
	}

	sampler := policy.Sampler{
		Policy:       p,
		Decoding:     s.Decoding,
		Verifier:     verifier,
		Steps:        data.StepRule(s.Splitting.Steps),
		FirstSamples: s.Adaptive.FirstSamples,
		MaxSamples:   s.Adaptive.MaxSamples,
		Fallback:     s.StandIn,
		NoAnswerLine: !s.Grading.UsesMath(),
	}
	return workdir.Job[data.Row]{
		Manifest:  workdir.NewManifest("sample", &s, fingerprint, dataIs(digest)).VerifiedBy(sampler.Verifier),
		Records:   rows,
		PieceSize: max(1, samplesPerPiece(p)/s.Decoding.Samples),
		Unit:      "solutions",
		Units:     max(s.Decoding.Samples, s.Adaptive.MaxSamples),
		Do: func(ctx context.Context, piece workdir.Piece[data.Row]) ([]data.Row, error) {
			requests, err := parseAll(ctx, piece.Records, request)
			if err != nil {
				return nil, err
			}
			for i := range requests {
				requests[i].Seed = seeds.Problem(s.Seed, piece.From+i)
			}
			sampler.Decoding.OnSample = func() { piece.Bar.Add(1) }
			groups, err := sampler.Sample(ctx, requests)
			return lists.Map(slices.Concat(groups...), data.Sample.VerifiedRow), err
		},
	}.Stream(ctx, s.Output, machine.Stdout, visit)
}

func (s Sample) unverifiable(problem data.Problem) (reason string) {
	if problem.Answer == "" && s.Grading.NeedsAnswers() {
		return skipped.NoAnswer
	}
	return ""
}

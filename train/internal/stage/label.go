package stage

import (
	"cmp"
	"context"
	"slices"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/train/internal/workdir"
)

// Label gives solutions' steps their labels.
type Label struct {
	Input    data.Input            `embed:""`
	Output   workdir.Output        `embed:""`
	Method   string                `enum:"outcome,rollout,bisect" default:"outcome" help:"outcome gives every step its solution's outcome; rollout has --model continue from every step; bisect finds the first error by binary search."`
	Labels   string                `enum:"hard,soft" default:"hard" help:"With rollout: hard says whether any roll-out ended right, and soft what share did."`
	Judge    string                `enum:"none,evidence,teacher" default:"none" help:"In place of --method, labels with rationales: evidence takes a trajectory's from its supporting facts; teacher asks --teacher, as an LLM judge."`
	Teacher  policy.TeacherOptions `embed:""`
	Source   policy.Source         `embed:""`
	Serving  policy.Serving        `embed:""`
	Decoding policy.Decoding       `embed:""`
	Grading  grade.Grading         `embed:""`
	Seed     uint64                `default:"0" help:"Seeds sampling."`
}

// Run adds "labels" to every row whose problem has an answer, with the steps that they belong to.
func (s Label) Run(ctx context.Context, machine *policy.Machine) error {
	_, err := s.Write(ctx, machine)
	return err
}

// Write is Run, and counts the labels.
func (s Label) Write(ctx context.Context, machine *policy.Machine) (counts prm.LabelCounts, err error) {
	if err := s.check(); err != nil {
		return counts, err
	}
	write := s.byRollouts
	switch s.labeller() {
	case "outcome":
		write = s.byOutcome
	case "evidence":
		write = s.byEvidence
	case "teacher":
		write = s.byTeacher
	}
	rows, err := write(ctx, machine)
	if err != nil {
		return counts, err
	}
	if counts, err = prm.CountLabels(s.labeller(), rows); err != nil {
		return counts, err
	}
	progress.Printf("label: %s", counts)
	if 5*counts.Truncated > counts.Continuations {
		progress.Warnf("over a fifth of the roll-outs reached --max-new-tokens %d, and count as wrong; consider raising it", s.Decoding.MaxNewTokens)
	}
	if counts.Unread > 0 {
		progress.Warnf(`%d of %d steps got no readable verdict in %d tries, and their "labels" are null; raise --teacher-tokens, or name a stronger --teacher`,
			counts.Unread, counts.Steps, policy.TeacherTries)
	}
	if counts.Steps > 0 && (counts.Good == 0 || counts.Good == counts.Steps) {
		progress.Warnf("%d of %d steps are good, which gives a reward model little or nothing to learn; use problems that the model solves some of the time", counts.Good, counts.Steps)
	}
	return counts, nil
}

// labeller is --judge if that is given, and else --method.
func (s Label) labeller() string {
	if s.Judge == "" || s.Judge == "none" {
		return s.Method
	}
	return s.Judge
}

func (s Label) check() error {
	rollsOut := s.Method != "outcome"
	switch {
	case rollsOut && s.labeller() != s.Method:
		return input.Errorf("--judge %s and --method %s are two ways to label; leave one out", s.Judge, s.Method)
	case s.Teacher.Teacher != "" && s.Judge != "teacher":
		return input.Errorf("--teacher labels only with --judge teacher; add that, or leave it out")
	case rollsOut && s.Decoding.Temperature == 0 && s.Decoding.Samples > 1:
		return input.Errorf("--temperature 0 would make a step's roll-outs all the same; raise it, or pass --samples 1")
	case s.Labels == "soft" && s.Method != "rollout":
		return input.Errorf("--labels soft needs roll-outs from every step; pass --method rollout")
	case !rollsOut && s.Source.Name() != "":
		progress.Warnf("--method outcome uses no model; to have it continue the steps, pass --method rollout or bisect")
	}
	return nil
}

// readVerified reads the samples that have a verdict, and for roll-outs a gold answer too.
func (s Label) readVerified(ctx context.Context) ([]data.Sample, string, error) {
	samples, digest, err := data.Read(ctx, s.Input, func(row data.Row) (data.Sample, error) {
		if s.Grading.Grader != "" && !row.Has("correct") && !row.IsNull("correct") {
			return data.Sample{}, row.Errorf(`there is no "correct"; add it with "grade --grader" first`)
		}
		sample, err := grade.ParseSample(row)
		if err != nil || s.Method == "outcome" {
			return sample, err
		}
		if err := rag.RefuseTrajectory(row, "label it with --judge evidence or teacher"); err != nil {
			return sample, err
		}
		sample.Answer, err = data.ParseAnswer(row)
		if sample.Answer == "" {
			sample.Verdict = nil
		}
		return sample, err
	})
	if err != nil {
		return nil, "", err
	}
	read := len(samples)
	samples, err = grade.KeepVerified(samples)
	if err == nil && len(samples) < read { // in place, the others would be lost
		err = workdir.RefuseOverwriting([]workdir.File{{Flag: "--out", Path: s.Output.Out}}, []workdir.File{{Flag: "--data", Path: s.Input.Data}})
	}
	return samples, digest, err
}

func (s Label) byOutcome(ctx context.Context, machine *policy.Machine) ([]data.Row, error) {
	samples, digest, err := s.readVerified(ctx)
	if err != nil {
		return nil, err
	}
	rows := prm.LabelByOutcome(samples)
	manifest := workdir.NewManifest("label", nil, policy.Fingerprint{"method": s.Method, "data": digest})
	return rows, s.Output.Write(manifest, rows, machine.Stdout)
}

func (s Label) byEvidence(ctx context.Context, machine *policy.Machine) ([]data.Row, error) {
	rows, digest, err := readRows(ctx, s.Input)
	if err != nil {
		return nil, err
	}
	if rows, err = prm.LabelByEvidence(rows); err != nil {
		return nil, err
	}
	manifest := workdir.NewManifest("label", nil, policy.Fingerprint{"judge": s.Judge, "data": digest})
	return rows, s.Output.Write(manifest, rows, machine.Stdout)
}

func (s Label) byTeacher(ctx context.Context, machine *policy.Machine) ([]data.Row, error) {
	samples, digest, err := data.Read(ctx, s.Input, func(row data.Row) (data.Sample, error) {
		sample, err := data.ParseSample(row)
		if err == nil && row.Has("answer") {
			sample.Answer, err = data.ParseAnswer(row)
		}
		return sample, err
	})
	if err != nil {
		return nil, err
	}
	teacher, err := policy.OpenTeacher(ctx, machine, s.Teacher)
	if err != nil {
		return nil, err
	}
	defer teacher.Close()
	fingerprint, err := teacher.Fingerprint(ctx)
	if err != nil {
		return nil, err
	}
	return workdir.Job[data.Sample]{
		Manifest:  workdir.NewManifest("label", &s, fingerprint, dataIs(digest)),
		Records:   samples,
		PieceSize: queriesPerPiece,
		Unit:      "solutions",
		Units:     1,
		Do: func(piece workdir.Piece[data.Sample]) ([]data.Row, error) {
			defer piece.Bar.Add(len(piece.Records))
			return prm.LabelByTeacher(ctx, teacher, piece.Records, s.Seed)
		},
	}.Run(s.Output, machine.Stdout)
}

func (s Label) byRollouts(ctx context.Context, machine *policy.Machine) ([]data.Row, error) {
	samples, digest, err := s.readVerified(ctx)
	if err != nil {
		return nil, err
	}
	p, err := policy.Open(ctx, machine, s.Source, s.Serving)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	fingerprint, err := p.Fingerprint(ctx)
	if err != nil {
		return nil, err
	}
	labeller := prm.RolloutLabeller{Policy: p, Verifier: s.Grading.Verifier(), Decoding: s.Decoding, Seed: s.Seed,
		BinarySearch: s.Method == "bisect", Soft: s.Labels == "soft"}
	if samples, err = labeller.KeepFitting(samples); err != nil {
		return nil, err
	}

	// A record is a problem's samples, by their indexes, so that a prefix is rolled out once wherever its rows are in the file.
	indexes := make([]int, len(samples))
	prefixes := 1
	for i, sample := range samples {
		indexes[i] = i
		prefixes += max(0, len(sample.Response.Steps)-1)
	}
	problems := lists.GroupBy(indexes, func(i int) string { return samples[i].Prompt.Key() })
	const repeats = 2 // about this many of a problem's prefixes are the same
	return workdir.Job[[]int]{
		Manifest:  workdir.NewManifest("label", &s, fingerprint, dataIs(digest)),
		Records:   problems,
		PieceSize: max(1, 2*repeats*samplesPerPiece(p)*len(problems)/(prefixes*s.Decoding.Samples)),
		Unit:      "problems",
		Units:     1,
		Do: func(piece workdir.Piece[[]int]) ([]data.Row, error) {
			defer piece.Bar.Add(len(piece.Records))
			return labeller.Label(ctx, lists.Map(slices.Concat(piece.Records...), func(i int) data.Sample { return samples[i] }))
		},
		Arrange: inFileOrder,
	}.Run(s.Output, machine.Stdout)
}

// inFileOrder takes rows that are in the order of the problems' indexes.
func inFileOrder(problems [][]int, rows []data.Row) ([]data.Row, error) {
	type placed struct {
		index int
		row   data.Row
	}
	var all []placed
	for n, index := range slices.Concat(problems...) {
		all = append(all, placed{index, rows[n]})
	}
	slices.SortFunc(all, func(a, b placed) int { return cmp.Compare(a.index, b.index) })
	return lists.Map(all, func(p placed) data.Row { return p.row }), nil
}

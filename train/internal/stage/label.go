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
	"fullstep/internal/skipped"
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
	s.Input = replacing(s.Input, s.Output.Out)
	write := s.byRollouts
	switch s.labeller() {
	case "outcome":
		write = s.byOutcome
	case "evidence":
		write = s.byEvidence
	case "teacher":
		write = s.byTeacher
	}
	rows, digest, err := readRows(ctx, s.Input)
	if err != nil {
		return counts, err
	}
	counts.Method = s.labeller()
	if err := write(ctx, machine, labelling{rows, digest, counts.Add}); err != nil {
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

// labelling is the rows that a labeller reads, and where it shows those that it writes.
type labelling struct {
	rows   []data.Row
	digest string
	visit  func([]data.Row) error
}

// manifest always has the labeller, whose name two flags share.
func (s Label) manifest(flags any, inputs ...policy.Fingerprint) workdir.Manifest {
	labeller := policy.Fingerprint{"method": s.Method, "judge": cmp.Or(s.Judge, "none")}
	return workdir.NewManifest("label", flags, append(inputs, labeller)...)
}

// parseVerified reads a sample with its verdict, which is nil if it has none, or if roll-outs would lack a gold answer.
func (s Label) parseVerified(row data.Row) (data.Sample, error) {
	if (s.Grading.Grader != "" || len(s.Grading.Reward) > 0) && !row.Has("correct") && !row.IsNull("correct") {
		return data.Sample{}, row.Errorf(`there is no "correct"; add it with "grade --grader" or "grade --reward" first`)
	}
	sample, err := grade.ParseSample(row)
	if err != nil || s.Method == "outcome" {
		return sample, err
	}
	if err := rag.RefuseTrajectory(row, "label it with --judge evidence or teacher"); err != nil {
		return sample, err
	}
	if !s.Grading.NeedsAnswers() {
		return sample, nil
	}
	sample.Answer, err = data.ParseAnswer(row)
	if sample.Answer == "" {
		sample.Verdict = nil
	}
	return sample, err
}

func withoutVerdict(sample data.Sample) (reason string) {
	switch {
	case sample.Verdict == nil:
		return skipped.NoAnswer
	case !sample.Graded():
		return skipped.Ungraded
	}
	return ""
}

func (s Label) byOutcome(ctx context.Context, machine *policy.Machine, l labelling) error {
	rows, err := keepRows(ctx, l.rows, s.parseVerified, withoutVerdict)
	if err != nil {
		return err
	}
	if err := s.Input.RefuseLosing(len(l.rows) - len(rows)); err != nil {
		return err
	}
	label := func(row data.Row) (data.Row, error) {
		sample, err := s.parseVerified(row)
		return prm.LabelByOutcome([]data.Sample{sample})[0], err
	}
	return workdir.Job[data.Row]{
		Manifest: s.manifest(nil, dataIs(l.digest)),
		Records:  rows,
		Do: func(ctx context.Context, piece workdir.Piece[data.Row]) ([]data.Row, error) {
			return parseAll(ctx, piece.Records, label)
		},
	}.Stream(ctx, s.Output, machine.Stdout, l.visit)
}

func (s Label) byEvidence(ctx context.Context, machine *policy.Machine, l labelling) error {
	rows, err := prm.LabelByEvidence(l.rows)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.Input.RefuseLosing(len(l.rows)-len(rows)), l.visit(rows)); err != nil {
		return err
	}
	return s.Output.Write(ctx, s.manifest(nil, dataIs(l.digest)), rows, machine.Stdout)
}

func (s Label) byTeacher(ctx context.Context, machine *policy.Machine, l labelling) error {
	parse := func(row data.Row) (data.Sample, error) {
		sample, err := data.ParseSample(row)
		if err == nil && row.Has("answer") {
			sample.Answer, err = data.ParseAnswer(row)
		}
		return sample, err
	}
	if _, err := keepRows(ctx, l.rows, parse, leaveNone); err != nil {
		return err
	}
	teacher, err := policy.OpenTeacher(ctx, machine, s.Teacher)
	if err != nil {
		return err
	}
	defer teacher.Close()
	fingerprint, err := teacher.Fingerprint(ctx)
	if err != nil {
		return err
	}
	return workdir.Job[data.Row]{
		Manifest:  s.manifest(&s, fingerprint, dataIs(l.digest)),
		Records:   l.rows,
		PieceSize: queriesPerPiece,
		Unit:      "solutions",
		Units:     1,
		Do: func(ctx context.Context, piece workdir.Piece[data.Row]) ([]data.Row, error) {
			defer piece.Bar.Add(len(piece.Records))
			samples, err := lists.MapErr(piece.Records, parse)
			if err != nil {
				return nil, err
			}
			return prm.LabelByTeacher(ctx, teacher, samples, s.Seed)
		},
	}.Stream(ctx, s.Output, machine.Stdout, l.visit)
}

func (s Label) byRollouts(ctx context.Context, machine *policy.Machine, l labelling) error {
	rows, err := keepRows(ctx, l.rows, s.parseVerified, withoutVerdict)
	if err != nil {
		return err
	}
	verifier, err := workdir.Watch(s.Grading, machine)
	if err != nil {
		return err
	}
	s.Source.Bare = s.Grading.OwnTask()
	p, err := policy.Open(ctx, machine, s.Source, s.Serving)
	if err != nil {
		return err
	}
	defer p.Close()
	fingerprint, err := p.Fingerprint(ctx)
	if err != nil {
		return err
	}
	labeller := prm.RolloutLabeller{Policy: p, Verifier: verifier, Decoding: s.Decoding, Seed: s.Seed,
		BinarySearch: s.Method == "bisect", Soft: s.Labels == "soft"}
	rows, problems, prefixes, err := s.keepFitting(ctx, labeller, rows)
	if err != nil {
		return err
	}
	if err := s.Input.RefuseLosing(len(l.rows) - len(rows)); err != nil {
		return err
	}

	// A record is a problem's rows, by their indexes, so that a prefix is rolled out once wherever they are in the file.
	const repeats = 2 // about this many of a problem's prefixes are the same
	job := workdir.Job[[]int]{
		Manifest:  s.manifest(&s, fingerprint, dataIs(l.digest)).VerifiedBy(labeller.Verifier),
		Records:   problems,
		PieceSize: max(1, 2*repeats*samplesPerPiece(p)*len(problems)/((1+prefixes)*s.Decoding.Samples)),
		Unit:      "problems",
		Units:     1,
		Do: func(ctx context.Context, piece workdir.Piece[[]int]) ([]data.Row, error) {
			defer piece.Bar.Add(len(piece.Records))
			samples, err := parseAll(ctx, rowsOf(piece.Records, rows), s.parseVerified)
			if err != nil {
				return nil, err
			}
			return labeller.Label(ctx, samples)
		},
	}
	if !slices.IsSorted(slices.Concat(problems...)) {
		job.Arrange = inFileOrder
	}
	return job.Stream(ctx, s.Output, machine.Stdout, l.visit)
}

// keepFitting leaves out the rows that are too long to roll out. It groups the others' indexes by problem, and counts their prefixes.
func (s Label) keepFitting(ctx context.Context, labeller prm.RolloutLabeller, rows []data.Row) (kept []data.Row, problems [][]int, prefixes int, err error) {
	type measured struct {
		data.Sample
		tooLong string
	}
	measure := func(row data.Row) (m measured, err error) {
		if m.Sample, err = s.parseVerified(row); err == nil {
			m.tooLong, err = labeller.TooLong(m.Sample)
		}
		return m, err
	}
	var byProblem lists.Grouping
	kept, err = keepRows(ctx, rows, measure, func(m measured) string {
		if m.tooLong == "" {
			byProblem.Add(m.Prompt.Key())
			prefixes += max(0, len(m.Response.Steps)-1)
		}
		return m.tooLong
	})
	return kept, byProblem.Groups, prefixes, err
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

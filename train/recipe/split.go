package recipe

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/policy"
	"fullstep/train/internal/workdir"
)

// HoldOut says which problems no stage trains on.
type HoldOut struct {
	EvalData       string `placeholder:"FILE" help:"Test problems. Without it they are held out from --data."`
	ValidationSize int    `min:"0" placeholder:"N" help:"Validation problems, which each stage is judged by (default a tenth, at most 500)."`
	TestSize       int    `min:"0" placeholder:"N" help:"Test problems, which no decision rests on (default a tenth, at most 1000; all of --eval-data)."`
}

// The files of a split, within the run's folder.
const (
	demonstratedFile = "problems/sft.jsonl"
	sampledFile      = "problems/sample.jsonl"
	validationFile   = "problems/validation.jsonl"
	testFile         = "problems/test.jsonl"
)

// split is the problems by their use. The last two overlap with no other.
type split struct {
	demonstrated []data.Problem // that SFT has something to imitate for
	sampled      []data.Problem
	inRound      []data.Problem // those of sampled that the round under way takes
	validation   []data.Problem
	test         []data.Problem
}

// split reads and checks all the problems, so that a bad one stops the run before it starts.
func (p *Pipeline) split(ctx context.Context) (split, error) {
	r := p.Settings
	s, training, err := r.holdOut(ctx)
	if err != nil {
		return s, err
	}
	hasDemonstration := func(problem data.Problem) bool { return problem.Solution != "" }
	if hooks := p.recipe.retrieval; hooks != nil {
		hasDemonstration = hooks.hasDemonstration
	}
	s.demonstrated = lists.Filter(training, hasDemonstration)
	if len(s.demonstrated) == 0 && (r.Warmup == "on" || r.FromScratch()) {
		return s, input.Errorf(`%s has no reference solution for SFT; add a "solution" column, or use a trained --model with --warmup off`, r.Data)
	}
	s.demonstrated = s.demonstrated[:min(len(s.demonstrated), cmp.Or(r.SFTLimit, len(training)))]
	s.sampled = training[max(0, len(training)-cmp.Or(r.SampleLimit, len(training))):]
	s.inRound = s.sampled
	if r.Design.Folds > len(s.sampled) {
		return s, input.Errorf("--folds is %d, and there are %d problems to sample; lower it", r.Design.Folds, len(s.sampled))
	}
	progress.Printf("problems: %d for SFT, %d to sample, %d for validation and %d for the test", len(s.demonstrated), len(s.sampled), len(s.validation), len(s.test))
	if r.FromScratch() {
		return s, nil
	}
	maxLength := 0
	if p.recipe.OnPolicy {
		maxLength = r.MaxLength
	}
	return s, r.Decoding.CheckRoom(ctx, r.Source, slices.Concat(s.sampled, s.validation, s.test), maxLength)
}

// holdOut sets the validation and test problems apart from those for training.
func (r Run) holdOut(ctx context.Context) (s split, training []data.Problem, err error) {
	problems, err := r.readDistinct(ctx, r.input())
	if err != nil {
		return s, nil, err
	}
	tenth := max(1, len(problems)/10)
	validationSize := cmp.Or(r.ValidationSize, min(tenth, 500))
	testSize := cmp.Or(r.TestSize, min(tenth, 1000))
	if r.EvalData != "" {
		if s.test, err = r.readDistinct(ctx, data.Input{Data: r.EvalData, Limit: r.TestSize, Columns: r.Columns}); err != nil {
			return s, nil, err
		}
		testSize = 0
		all := len(problems)
		problems = without(problems, s.test)
		if len(problems) < all {
			progress.Warnf("left out %d of %d problems of %s that are also in --eval-data", all-len(problems), all, r.Data)
		}
	}
	if heldOut := uint64(validationSize) + uint64(testSize); uint64(len(problems)) <= heldOut { // an int could overflow
		return s, nil, input.Errorf("%s has %d distinct problems to use, and %d are to be held out; add problems, or lower --validation-size and --test-size",
			r.Data, len(problems), heldOut)
	}

	// By ID, which is a hash, so that the split depends neither on the seed nor on the file's order.
	byID := map[string]data.Problem{}
	for _, problem := range problems {
		byID[problem.Prompt.ID()] = problem
	}
	heldOut := lists.Map(slices.Sorted(maps.Keys(byID))[:testSize+validationSize], func(id string) data.Problem { return byID[id] })
	s.test = append(s.test, heldOut[:testSize]...)
	s.validation = heldOut[testSize:]
	training = r.withoutCopies(without(problems, heldOut), slices.Concat(s.test, s.validation))
	if len(training) == 0 {
		return s, nil, input.Errorf("every training problem of %s is a copy of a held-out one; add other problems", r.Data)
	}
	return s, training, nil
}

// withoutCopies leaves out the training problems that differ from a held-out one only in case or white space.
func (r Run) withoutCopies(training, heldOut []data.Problem) []data.Problem {
	if r.version1 { // which trained on them
		return training
	}
	held := policy.ProblemSet{}.With(lists.Map(heldOut, func(p data.Problem) data.Prompt { return p.Prompt })...)
	copies, others := lists.Partition(training, func(p data.Problem) bool {
		return p.Prompt.Messages == nil && held.Contains(p.Prompt) // a conversation may differ in more than the user's words
	})
	if len(copies) > 0 {
		progress.Warnf("left out %d training problems that differ from a held-out one only in case or white space; the first is %s", len(copies), copies[0].Row.Place())
	}
	return others
}

// readDistinct keeps the first row of each problem.
func (r Run) readDistinct(ctx context.Context, in data.Input) ([]data.Problem, error) {
	problems, _, err := r.ReadProblems(ctx, in)
	if err != nil {
		return nil, err
	}
	first := map[string]data.Problem{}
	var distinct, disputed []data.Problem
	for _, problem := range problems {
		earlier, seen := first[problem.Prompt.Key()]
		switch {
		case !seen:
			first[problem.Prompt.Key()] = problem
			distinct = append(distinct, problem)
		case earlier.Answer != problem.Answer:
			disputed = append(disputed, problem)
		}
	}
	if len(distinct) < len(problems) {
		progress.Printf("%s: %d of %d rows repeat an earlier problem, and count once", in.Data, len(problems)-len(distinct), len(problems))
	}
	if len(disputed) > 0 {
		progress.Warnf("%d repeated problems have another answer than their first row, whose answer is used; the first is %s, against %s",
			len(disputed), disputed[0].Row.Place(), first[disputed[0].Prompt.Key()].Row.Place())
	}
	return distinct, nil
}

func without(problems, unwanted []data.Problem) []data.Problem {
	keys := map[string]bool{}
	for _, problem := range unwanted {
		keys[problem.Prompt.Key()] = true
	}
	return lists.Filter(problems, func(p data.Problem) bool { return !keys[p.Prompt.Key()] })
}

func (s split) write(dir string) error {
	files := []struct {
		name     string
		problems []data.Problem
	}{{demonstratedFile, s.demonstrated}, {sampledFile, s.sampled}, {validationFile, s.validation}, {testFile, s.test}}
	for _, file := range files {
		if err := writeProblems(filepath.Join(dir, file.name), file.problems); err != nil {
			return err
		}
	}
	return nil
}

func writeProblems(path string, problems []data.Problem) error {
	rows := lists.Map(problems, func(problem data.Problem) data.Row {
		// A file of earlier samples can serve as problems, but SFT must not take those for reference solutions.
		return problem.Row.WithoutFindings().Without("completion", "completions", "messages", "correct")
	})
	return workdir.WriteRows(path, rows)
}

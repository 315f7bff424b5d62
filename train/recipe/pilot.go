package recipe

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/disk"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/stored"
	"fullstep/train/internal/stage"
	"fullstep/train/trainer"
)

const (
	pilotProblems   = 16
	pilotReferences = 128 // enough for SFT to teach the form and the length of a solution
)

// problemCount is how many of a split's problems a stage works on. Its cost is taken to grow with that.
type problemCount func(split) int

func demonstratedProblems(s split) int { return len(s.demonstrated) }
func sampledProblems(s split) int      { return len(s.sampled) }
func roundProblems(s split) int        { return len(s.inRound) }
func validationProblems(s split) int   { return len(s.validation) }
func testProblems(s split) int         { return len(s.test) }

// rewardChecks is how many validation problems are sampled to check the reward model.
func rewardChecks(s split) int { return min(len(s.validation), max(1, len(s.sampled)/4)) }

// stageCost is what a stage took.
type stageCost struct {
	size     problemCount
	took     time.Duration     // without compiling
	resumed  bool              // an earlier call did some of it
	schedule *trainer.Schedule // that a whole run would have; nil unless it trains
}

// pilot runs the real stages on a few problems in a temporary folder, and scales up what they took.
func (p *Pipeline) pilot(ctx context.Context) error {
	whole := p.problems
	p.problems = split{first(pilotReferences, whole.demonstrated), few(whole.sampled), few(whole.sampled), few(whole.validation), few(whole.test)}
	if err := p.problems.write(p.Settings.Out); err != nil {
		return err
	}
	d, err := p.machine.Open(ctx)
	if err != nil {
		return err
	}
	var f forecast
	err = p.tryStages(ctx, &f)
	stoppedEarly := nothingToLearn(err)
	if err != nil && !stoppedEarly {
		return err
	}

	samples := p.results.Samples
	f.PilotProblems = len(p.problems.sampled)
	f.Problems = len(whole.sampled)
	f.TestProblems = len(whole.test)
	f.SampleAccuracy = ratio(samples.Correct, samples.Solutions)
	f.TruncatedShare = ratio(samples.Truncated, samples.Solutions)
	f.PairsPerProblem = ratio(p.results.Pairs.Pairs, f.PilotProblems)
	f.Pairs = p.results.Pairs.Pairs * f.Problems / f.PilotProblems
	f.ungraded = samples.Ungraded == samples.Solutions
	if f.Examples, err = p.examples(ctx); err != nil {
		return err
	}
	p.estimateCosts(&f, whole, d.CompileTime())
	if stoppedEarly {
		f.Notes = append(f.Notes, "No problem of the pilot had both a right and a wrong sample, so the stages after sampling are not counted.")
	}
	f.Advice = f.advice(p.Settings, p.adaptive())
	if !progress.IsTerminal(p.machine.Stdout) {
		return stage.PrintJSON(p.machine.Stdout, f)
	}
	_, err = io.WriteString(p.machine.Stdout, progress.Printable(f.String()))
	return err
}

func first[T any](count int, all []T) []T { return all[:min(len(all), count)] }
func few[T any](all []T) []T              { return first(pilotProblems, all) }

func (p *Pipeline) tryStages(ctx context.Context, f *forecast) error {
	base, err := p.validate(ctx, baseName)
	if err != nil {
		return err
	}
	f.ValidationProblems = base.Validation.Problems
	f.GreedyAccuracy = base.Validation.Accuracy.Value
	if p.hasSFT() {
		if err := p.imitateReferences(ctx); err != nil {
			return err
		}
		tuned, err := p.validate(ctx, "sft")
		if err != nil {
			return err
		}
		f.SFT = &pilotSFT{Problems: len(p.problems.demonstrated), GreedyAccuracy: tuned.Validation.Accuracy.Value, Kept: p.keepsSFT(tuned)}
		if !f.SFT.Kept {
			p.policy = base.policy
		}
	}
	if p.recipe.Train == nil { // on-policy training keeps no samples to count
		if _, err := p.Sample(ctx, "sample"); err != nil {
			return err
		}
		delete(p.costs, "sample")
	}
	if err := p.ownTrain()(ctx, p); err != nil || !p.adaptive() || p.recipe.Train == nil {
		return err
	}
	p.NextRound()
	return trainOnline(ctx, p)
}

// examples finds a right and a wrong sample, of one problem if it can.
func (p *Pipeline) examples(ctx context.Context) (found []example, err error) {
	path := p.path("sample", stored.Rows)
	if !disk.Exists(path) { // an extension's recipe names its own stages
		return nil, nil
	}
	samples, _, err := data.Read(ctx, data.Input{Data: path}, func(row data.Row) (data.Sample, error) {
		sample, err := data.ParseSample(row)
		var correct bool
		if row.Get("correct", &correct) == nil && !row.IsNull("correct") && !sample.Fallback {
			sample.Verdict = new(data.BinaryVerdict(correct))
		}
		return sample, err
	})
	if err != nil {
		return nil, err
	}
	finished := lists.Filter(samples, func(s data.Sample) bool { return s.Response.Finished }) // whose verdicts say more
	for _, group := range append(data.GroupByProblem(finished), finished, samples) {
		found = nil
		for _, wanted := range []bool{true, false} {
			if i := slices.IndexFunc(group, func(s data.Sample) bool { return s.Graded() && s.Correct() == wanted }); i >= 0 {
				found = append(found, p.newExample(group[i]))
			}
		}
		if len(found) == 2 {
			break
		}
	}
	return found, nil
}

func (p *Pipeline) newExample(sample data.Sample) example {
	e := example{Question: sample.Prompt.String(), Answer: sample.Answer, Completion: sample.Response.Text(), Correct: sample.Correct()}
	switch {
	case !sample.Response.Finished:
		e.Reason = "it was truncated"
	case p.Settings.UsesMath() && p.recipe.retrieval == nil:
		explained := grade.Explain(e.Answer, e.Completion)
		e.Reason = explained.Reason
		if explained.Extracted != "" {
			e.Reason = fmt.Sprintf("the grader read %q; %s", explained.Extracted, explained.Reason)
		}
	}
	return e
}

// estimateCosts scales each stage of the pilot up to the whole split.
func (p *Pipeline) estimateCosts(f *forecast, whole split, compiling time.Duration) {
	const models = 3 // the base, the SFT model and the result
	perAnswer := p.costs[filepath.Join("eval", baseName+"-validation")].took.Hours() / float64(len(p.problems.validation))
	validating := perAnswer * float64(len(whole.validation))
	f.HoursByStage = map[string]float64{
		"compiling": compiling.Hours(), // which does not grow with the problems
		"eval":      models * (validating + perAnswer*float64(len(whole.test))),
	}
	f.Notes = []string{"Small batches are slower, so the times err high."}
	var firstRound, laterRound float64 // if each took all the problems
	for name, cost := range p.costs {
		if name == filepath.Join("eval", baseName+"-validation") || name == filepath.Join("eval", "sft-validation") {
			continue
		}
		hours := p.scaleUp(f, name, cost, whole)
		switch {
		case strings.HasPrefix(name, stored.RoundDir(2)):
			laterRound += hours
			continue
		case name != "sft" && name != "facts":
			firstRound += hours
		}
		f.HoursByStage[name] = hours
	}
	for _, hours := range f.HoursByStage {
		f.Hours += hours
	}

	s := p.Settings
	outsideRounds := f.Hours - firstRound
	f.LeastHours = f.Hours + float64(max(0, s.Rounds-1))*(firstRound+f.HoursByStage["eval"]/models)
	f.MostHours = f.LeastHours
	if !p.adaptive() {
		return
	}
	p.problems = whole
	inRound := func(round int, hours float64) float64 {
		return validating + hours*ratio(p.roundSize(round), len(whole.sampled))
	}
	later := inRound(2, cmp.Or(laterRound, firstRound))
	withRounds := func(rounds int) float64 { return outsideRounds + inRound(1, firstRound) + float64(rounds-1)*later }
	f.LeastHours = withRounds(min(patience, s.maxRounds()))
	f.MostHours = withRounds(s.maxRounds())
	if s.TimeBudget > 0 {
		f.MostHours = max(outsideRounds, min(f.MostHours, s.TimeBudget.Hours()))
		f.LeastHours = min(f.LeastHours, f.MostHours)
	}
}

// scaleUp gives a stage's hours, and adds its disk to the forecast.
func (p *Pipeline) scaleUp(f *forecast, name string, cost stageCost, whole split) (hours float64) {
	const note = "The times are for whole epochs, and ignore the limits on steps."
	scale := ratio(cost.size(whole), cost.size(p.problems))
	rowBytes, otherBytes := diskUse(p.path(name))
	f.DiskGB += (scale*rowBytes + otherBytes) / 1e9
	if cost.schedule != nil {
		scale *= float64(max(1, cost.schedule.Epochs))
		f.DiskGB += otherBytes / 1e9 // a long run keeps a second checkpoint, and copies its result
		if cost.schedule.MaxSteps > 0 && !slices.Contains(f.Notes, note) {
			f.Notes = append(f.Notes, note)
		}
	}
	return scale * cost.took.Hours()
}

// ratio is 0 where there is nothing to divide by.
func ratio(a, b int) float64 { return float64(a) / float64(max(1, b)) }

// diskUse counts the bytes of rows, which grow with the data, apart from those of weights.
func diskUse(dir string) (rows, others float64) {
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil: // what cannot be read counts as nothing
		case filepath.Ext(path) == ".jsonl":
			rows += float64(info.Size())
		default:
			others += float64(info.Size())
		}
		return nil
	})
	return rows, others
}

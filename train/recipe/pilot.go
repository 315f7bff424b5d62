package recipe

import (
	"context"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"fullstep/train/internal/stage"
	"fullstep/train/trainer"
)

const pilotProblems = 16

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
	schedule *trainer.Schedule // that a whole run would have; nil unless it trains
}

// forecast is what --dry-run prints.
type forecast struct {
	PilotProblems   int                `json:"pilot_problems"`
	SampleAccuracy  float64            `json:"sample_accuracy"` // before any SFT
	TruncatedShare  float64            `json:"cut_off_share"`
	PairsPerProblem float64            `json:"pairs_per_problem,omitempty"`
	Problems        int                `json:"problems"`
	Pairs           int                `json:"pairs,omitempty"`
	Hours           float64            `json:"hours"`
	HoursByStage    map[string]float64 `json:"hours_by_stage"`
	DiskGB          float64            `json:"disk_gb"`
	Notes           []string           `json:"notes"`
}

// pilot runs the real stages on a few problems in a temporary folder, and scales up what they took.
func (p *Pipeline) pilot(ctx context.Context) error {
	whole := p.problems
	p.problems = split{few(whole.demonstrated), few(whole.sampled), few(whole.sampled), few(whole.validation), few(whole.test)}
	if err := p.problems.write(p.Settings.Out); err != nil {
		return err
	}
	d, err := p.machine.Open(ctx)
	if err != nil {
		return err
	}
	err = p.tryStages(ctx)
	stoppedEarly := nothingToLearn(err)
	if err != nil && !stoppedEarly {
		return err
	}

	samples := p.results.Samples
	f := forecast{
		PilotProblems:   len(p.problems.sampled),
		Problems:        len(whole.sampled),
		SampleAccuracy:  ratio(samples.Correct, samples.Solutions),
		TruncatedShare:  ratio(samples.Truncated, samples.Solutions),
		PairsPerProblem: ratio(p.results.Pairs.Pairs, len(p.problems.sampled)),
		Pairs:           p.results.Pairs.Pairs * len(whole.sampled) / len(p.problems.sampled),
		Hours:           d.CompileTime().Hours(),
		HoursByStage:    map[string]float64{"compiling": d.CompileTime().Hours()}, // which does not grow with the problems
		Notes:           []string{"The pilot samples the model as it is; SFT changes accuracy and length. Small batches are slower, so the hours err high."},
	}
	limitsSteps := false
	for name, cost := range p.costs {
		p.addCost(&f, name, cost, whole)
		limitsSteps = limitsSteps || cost.schedule != nil && cost.schedule.MaxSteps > 0
	}
	if limitsSteps {
		f.Notes = append(f.Notes, "The hours are for whole epochs, and ignore the limits on steps.")
	}
	switch {
	case p.adaptive():
		f.Notes = append(f.Notes, "The figures are for --rounds 1, which is one pass over the problems. Adaptive rounds may stop sooner or make more passes; --time-budget bounds them.")
	case p.Settings.Rounds > 1:
		f.Notes = append(f.Notes, "The hours and the disk are for one round.")
	}
	if stoppedEarly {
		f.Notes = append(f.Notes, "No problem of the pilot had both a right and a wrong sample, so the stages after sampling are not counted.")
	}
	return stage.PrintJSON(p.machine.Stdout, f)
}

func few[T any](all []T) []T { return all[:min(len(all), pilotProblems)] }

const pilotEvaluation = "base-validation"

func (p *Pipeline) tryStages(ctx context.Context) error {
	if _, err := p.evaluate(ctx, pilotEvaluation, validationProblems, validationFile, evalWith("greedy")); err != nil {
		return err
	}
	if p.Settings.Warmup != "off" && len(p.problems.demonstrated) > 0 {
		start := p.policy
		if err := p.imitateReferences(ctx); err != nil {
			return err
		}
		p.policy = start // SFT on so few problems says nothing of the real one's result
	}
	if p.recipe.Train == nil { // on-policy training keeps no samples to count
		if _, err := p.Sample(ctx, "sample"); err != nil {
			return err
		}
		delete(p.costs, "sample")
	}
	return p.ownTrain()(ctx, p)
}

// addCost scales a stage of the pilot up to the whole split.
func (p *Pipeline) addCost(f *forecast, name string, cost stageCost, whole split) {
	scale := ratio(cost.size(whole), cost.size(p.problems))
	if folder, isEvaluation := strings.CutSuffix(name, string(filepath.Separator)+pilotEvaluation); isEvaluation {
		const models = 3 // the base, the SFT model and the result
		name = folder
		scale = models * ratio(len(whole.validation)+len(whole.test), len(p.problems.validation))
	}
	rowBytes, otherBytes := diskUse(p.path(name))
	f.DiskGB += (scale*rowBytes + otherBytes) / 1e9
	if cost.schedule != nil {
		scale *= float64(max(1, cost.schedule.Epochs))
		f.DiskGB += otherBytes / 1e9 // a long run keeps a second checkpoint, and copies its result
	}
	f.HoursByStage[name] = scale * cost.took.Hours()
	f.Hours += f.HoursByStage[name]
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

package recipe

// What a run tells of itself as it goes: its stages, which one is under way, and the time left.

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"fullstep/internal/progress"
	"fullstep/internal/stored"
)

// plannedStage is a line of the plan.
type plannedStage struct {
	name string  // of its folder, within its round
	does string  // in words
	work float64 // a guess, in greedy solutions; stages that have been timed turn that into seconds

	round, number int // adaptive rounds share a number
}

// Guesses at what a solution costs, where generating it greedily costs 1.
const (
	trainingWork = 1.0
	scoringWork  = 0.4
	rolloutWork  = 2.0 // one roll-out from each of its steps
)

// samples is how many solutions a round generates.
func (p *Pipeline) samples(problems int) float64 {
	return float64(problems * p.Settings.Decoding.Samples)
}

func (p *Pipeline) samplingStage(problems int) plannedStage {
	return plannedStage{name: "sample", does: "sample and grade solutions", work: p.samples(problems)}
}

func (p *Pipeline) rewardModelStages(problems int) []plannedStage {
	label := plannedStage{name: "label", does: "label their steps"}
	if method := p.Settings.LabelMethod; method == "rollout" || method == "bisect" {
		label.work = rolloutWork * p.samples(problems) * float64(p.Settings.LabelSamples)
	}
	return []plannedStage{label, {name: "prm", does: "train a reward model", work: trainingWork * p.samples(problems)}}
}

func (p *Pipeline) onPolicyStage(name string, problems int) plannedStage {
	return plannedStage{name: name, does: "train on fresh samples", work: float64(costPerSample * problems * p.Settings.onPolicySamples())}
}

// plan is safe for concurrent use, since progress bars ask it for the time left.
type plan struct {
	stages   []plannedStage
	deadline time.Time // zero without --time-budget
	mayEnd   bool      // before its last round
	now      func() time.Time

	mutex   sync.Mutex
	current int // an index into stages; −1 before the first
	entered time.Time
	resumed bool                  // an earlier call did some of the current stage, so its time says nothing
	timed   map[string]throughput // by a stage's name; "" has all
}

type throughput struct{ work, seconds float64 }

// newPlan lists what train and finish will do.
func (p *Pipeline) newPlan() *plan {
	s := p.Settings
	validation, test := float64(len(p.problems.validation)), float64(len(p.problems.test))
	pl := &plan{current: -1, now: time.Now, mayEnd: p.adaptive(), timed: map[string]throughput{}}
	if s.TimeBudget > 0 {
		pl.deadline = p.started.Add(s.TimeBudget)
	}
	if !s.FromScratch() {
		pl.add(1, plannedStage{name: baseName, does: "measure the untouched model", work: validation + test})
	}
	if p.hasSFT() {
		work := trainingWork*float64(len(p.problems.demonstrated)*max(1, s.schedule(s.SFT).Epochs)) + validation + test
		pl.add(1, plannedStage{name: "sft", does: "train on the reference solutions", work: work})
	}
	rounds, measuring := max(1, s.Rounds), validation+test
	if p.adaptive() {
		rounds = cmp.Or(s.MaxRounds, usualMaxRounds)
		measuring = validation
	}
	for round := 1; round <= rounds; round++ {
		stages := p.stagesOfRound(round)
		stages[len(stages)-1].work += measuring
		pl.add(round, stages...)
	}
	pl.add(1, plannedStage{name: stored.Final, does: "test the chosen model, and write the report", work: test})
	return pl
}

func (p *Pipeline) stagesOfRound(round int) []plannedStage {
	problems := len(p.problems.sampled)
	if p.adaptive() {
		problems = p.roundSize(round)
	}
	switch {
	case p.recipe.Train == nil || p.adaptive() && round > 1:
		return []plannedStage{p.onPolicyStage(p.recipe.Online(p.Settings).Name(), problems)}
	case p.recipe.stages == nil:
		return []plannedStage{{name: p.recipe.Name, does: "run the recipe", work: costPerSample * p.samples(problems)}}
	}
	return p.recipe.stages(p, problems)
}

func (pl *plan) add(round int, stages ...plannedStage) {
	for _, stage := range stages {
		stage.round = round
		stage.number = 1
		if len(pl.stages) > 0 {
			last := pl.stages[len(pl.stages)-1]
			stage.number = last.number
			if !pl.mayEnd || stage.name != last.name {
				stage.number++
			}
		}
		pl.stages = append(pl.stages, stage)
	}
}

func (pl *plan) title(stage plannedStage) string {
	if pl.mayEnd && stage.round > 1 {
		return stage.name
	}
	return filepath.Join(stored.RoundDir(stage.round), stage.name)
}

// String has a line for each stage.
func (pl *plan) String() string {
	rows := "plan:\n"
	for _, stage := range slices.CompactFunc(slices.Clone(pl.stages), func(a, b plannedStage) bool { return a.number == b.number }) {
		repeats := slices.ContainsFunc(pl.stages, func(other plannedStage) bool { return other.number == stage.number && other.round > stage.round })
		if repeats {
			stage.does += ", in rounds while validation improves"
		}
		rows += fmt.Sprintf("  %d. %s\t%s\n", stage.number, pl.title(stage), stage.does)
	}
	return strings.TrimSpace(aligned(rows))
}

// enter moves on to a stage, and says so. It ignores one that is not planned, which belongs to the stage under way.
// Resumed says that the stage has been begun before. A nil plan does nothing.
func (pl *plan) enter(round int, name string, resumed bool) {
	if pl == nil || !pl.advance(round, name, resumed) {
		return
	}
	stage := pl.stages[pl.current]
	line := fmt.Sprintf("stage %d of %d: %s", stage.number, pl.stages[len(pl.stages)-1].number, pl.title(stage))
	if pl.mayEnd && stage.round > 1 {
		line += fmt.Sprint(", round ", stage.round)
	}
	if left := pl.timeLeft(); left != "" {
		line += " (" + left + ")"
	}
	progress.Printf("%s", line)
}

// setDeadline follows a budget's record, which counts the time of earlier calls.
func (pl *plan) setDeadline(left time.Duration) {
	pl.mutex.Lock()
	defer pl.mutex.Unlock()
	pl.deadline = pl.now().Add(left)
}

func (pl *plan) advance(round int, name string, resumed bool) bool {
	pl.mutex.Lock()
	defer pl.mutex.Unlock()
	pl.extend(round)
	next := slices.IndexFunc(pl.stages, func(stage plannedStage) bool { return stage.name == name && stage.round == round })
	if next <= pl.current {
		return false
	}
	if pl.current >= 0 && !pl.resumed {
		done := pl.stages[pl.current]
		seconds := pl.now().Sub(pl.entered).Seconds()
		pl.timed[done.name] = throughput{done.work, seconds}
		pl.timed[""] = throughput{pl.timed[""].work + done.work, pl.timed[""].seconds + seconds}
	}
	pl.current = next
	pl.entered = pl.now()
	pl.resumed = resumed
	return true
}

// extend plans one more adaptive round like the last, since a time budget may allow any number.
func (pl *plan) extend(round int) {
	final := len(pl.stages) - 1
	if last := pl.stages[final-1]; pl.mayEnd && round == last.round+1 {
		last.round = round
		pl.stages = slices.Insert(pl.stages, final, last)
	}
}

// timeLeft is "" until a stage has been timed. Where rounds may end early, it counts them all.
func (pl *plan) timeLeft() string {
	pl.mutex.Lock()
	defer pl.mutex.Unlock()
	if !pl.deadline.IsZero() {
		return progress.Roughly(pl.deadline.Sub(pl.now())) + " of the time budget left"
	}
	if pl.timed[""].work == 0 {
		return ""
	}
	seconds := max(0, pl.expected(pl.stages[pl.current])-pl.now().Sub(pl.entered).Seconds())
	for _, stage := range pl.stages[pl.current+1:] {
		seconds += pl.expected(stage)
	}
	left := progress.Roughly(time.Duration(seconds*float64(time.Second))) + " left in all"
	if pl.mayEnd && pl.current < len(pl.stages)-1 {
		return left + ", or less if the rounds end early"
	}
	return left
}

// expected goes by the last stage of the same name, or else by all so far.
func (pl *plan) expected(stage plannedStage) float64 {
	like := pl.timed[stage.name]
	if like.work == 0 {
		like = pl.timed[""]
	}
	return stage.work * like.seconds / like.work
}

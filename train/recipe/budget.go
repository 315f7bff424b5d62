package recipe

import (
	"cmp"
	"errors"
	"path/filepath"
	"time"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
	"fullstep/train/internal/workdir"
)

const (
	budgetFile   = "time-budget.json"
	budgetFormat = 1

	fewestRounds   = 4   // that the time is shared among
	offlineShare   = 0.1 // of the time, for a round of the recipe's Train
	offlineLimit   = 0.3 // of the time; that round is left out if even its fewest problems would take more
	fewestProblems = 16  // that are worth a round
	steadyProblems = 192 // an on-policy round of fewer is mostly its optimizer's warm-up

	// Guesses at the cost of sampling a solution and training on it, in greedy solutions.
	costPerSample        = 2
	costPerOfflineSample = 4 // which is also scored, by a reward model that is trained on it
)

var (
	errOutOfTime      = errors.New("--time-budget leaves no time for another round")
	errOfflineTooLong = errors.New("it would take too much of --time-budget")
)

// budget sizes rounds to fit --time-budget. Its file records each round's size and time, so that a resumed
// run repeats the sizes and counts the time of earlier calls.
type budget struct {
	spending
	limit          time.Duration // 0 for none
	path           string
	samples        int // of each problem, in an on-policy round
	offlineSamples int // the same in the first round, if that is the recipe's Train; else 0

	next    int       // the index of the round to come, or of the one under way
	started time.Time // of that round; zero if an earlier call started it
}

// spending is the content of a budget's file. Times are in seconds.
type spending struct {
	Format int     `json:"format"`
	Before float64 `json:"before_rounds"`
	evaluationTimes
	Rounds []roundSpent `json:"rounds"`
}

// evaluationTimes is how long the latest model takes to evaluate. It is zero until a call has timed a whole validation.
type evaluationTimes struct {
	PerAnswer  float64 `json:"per_greedy_solution"`
	Validation float64 `json:"validation"`
	Test       float64 `json:"test"`
}

func (p *Pipeline) timeEvaluation() evaluationTimes {
	m := p.results.lastKept()
	cost := p.costs[filepath.Join(stored.RoundDir(m.round), "eval", m.name+"-validation")]
	if cost.resumed {
		return evaluationTimes{}
	}
	perAnswer := cost.took.Seconds() / float64(len(p.problems.validation))
	return evaluationTimes{PerAnswer: perAnswer, Validation: cost.took.Seconds(), Test: perAnswer * float64(len(p.problems.test))}
}

type roundSpent struct {
	Problems  int     `json:"problems"`  // 0 if the round was left out
	Seconds   float64 `json:"seconds"`   // the expected time, unless one call ran the round from start to end
	Compiling float64 `json:"compiling"` // the part of that which later rounds do not repeat
}

// openBudget follows the evaluation of the model that the rounds start from, which shows the machine's speed.
func (p *Pipeline) openBudget() (*budget, error) {
	s := p.Settings
	b := &budget{limit: s.TimeBudget, path: p.path(budgetFile), samples: s.onPolicySamples()}
	if p.recipe.Train != nil {
		b.offlineSamples = s.Decoding.Samples
	}
	if b.limit == 0 {
		return b, nil
	}
	first := spending{Format: budgetFormat, Before: time.Since(p.started).Seconds(), evaluationTimes: p.timeEvaluation()}
	err := ranks.OnRankZero(func() error {
		if disk.Exists(b.path) {
			return nil
		}
		return disk.WriteJSON(b.path, first)
	})
	if err != nil {
		return nil, err
	}
	return b, b.read()
}

// read gives every rank the times that rank 0 measured, so that all decide alike.
func (b *budget) read() error {
	if err := disk.ReadJSON(b.path, &b.spending); err != nil {
		return err
	}
	return checkpoints.CheckFormat(b.path, b.Format, budgetFormat)
}

func (b *budget) save() error {
	if err := workdir.WriteJSON(b.path, b.spending); err != nil {
		return err
	}
	return b.read()
}

// startRound returns how many of the wanted problems there is time for, or errOutOfTime or errOfflineTooLong.
// Begun says that a call without a budget has begun a round of that size, which then keeps it.
func (b *budget) startRound(wanted int, begun bool) (int, error) {
	if b.limit == 0 {
		return wanted, nil
	}
	index := b.next
	b.started = time.Time{}
	if index == len(b.Rounds) {
		round := b.plan(wanted)
		switch {
		case !begun && b.isOffline(index) && b.offlineTakesTooLong(wanted):
			round = roundSpent{}
		case round.Problems < min(wanted, fewestProblems):
			return 0, errOutOfTime
		case begun:
			round.Problems = wanted
		}
		b.Rounds = append(b.Rounds, round)
		b.started = time.Now()
	}
	b.next++
	if err := b.save(); err != nil {
		return 0, err
	}
	if b.Rounds[index].Problems == 0 {
		return 0, errOfflineTooLong
	}
	return min(wanted, b.Rounds[index].Problems), nil
}

func (b *budget) forRounds() float64 { return b.limit.Seconds() - b.Before - b.Test }

// offlineTakesTooLong is false if no on-policy round would fit either, so that a larger budget can still run both.
func (b *budget) offlineTakesTooLong(wanted int) bool {
	fewest := float64(min(wanted, fewestProblems))
	offline := b.Validation + fewest*b.secondsPerProblem()
	onPolicy := b.Validation + fewest*b.guessOnPolicySeconds()
	return offline > offlineLimit*b.forRounds() && onPolicy <= b.forRounds()
}

func (b *budget) guessOnPolicySeconds() float64 {
	return costPerSample * float64(b.samples) * b.PerAnswer
}

// leftAtRoundsStart is for the round under way.
func (b *budget) leftAtRoundsStart() time.Duration {
	spent := b.Before
	for _, round := range b.Rounds[:b.next-1] {
		spent += round.Seconds
	}
	return b.limit - time.Duration(spent*float64(time.Second))
}

// plan takes a round to cost one validation, and the same for each problem.
func (b *budget) plan(wanted int) roundSpent {
	forRounds := b.forRounds()
	left := forRounds
	for _, round := range b.Rounds {
		left -= round.Seconds
	}
	perProblem := b.secondsPerProblem()
	switch {
	case left <= 0:
		return roundSpent{}
	case perProblem == 0: // nothing has been timed, and a short round will show the speed
		return roundSpent{Problems: min(wanted, fewestProblems)}
	}
	fitting := func(seconds float64) float64 { return (seconds - b.Validation) / perProblem }

	var problems float64
	if b.isOffline(len(b.Rounds)) {
		problems = max(fitting(offlineShare*forRounds), fewestProblems)
	} else {
		share := max(forRounds/fewestRounds, 4*b.Validation) // so that validation does not take most of the time
		problems = max(fitting(share), steadyProblems)
		if fitting(left) < 1.5*problems { // the rest would make too short a round
			problems = fitting(left)
		}
	}
	count := int(min(float64(wanted), fitting(left), problems))
	return roundSpent{Problems: count, Seconds: b.Validation + perProblem*float64(count)}
}

func (b *budget) isOffline(round int) bool { return round == 0 && b.offlineSamples > 0 }

// secondsPerProblem is the last round's, if that was of the same kind as the next. Otherwise it is a guess.
func (b *budget) secondsPerProblem() float64 {
	next := len(b.Rounds)
	switch {
	case b.isOffline(next):
		return costPerOfflineSample * float64(b.offlineSamples) * b.PerAnswer
	case next == 0 || b.isOffline(next-1):
		return b.guessOnPolicySeconds()
	}
	last := b.Rounds[next-1]
	working := last.Seconds - last.Compiling
	return max(working-b.Validation, working/2) / float64(last.Problems)
}

// endRound records what the round took, as far as this call saw it.
func (b *budget) endRound(compiling time.Duration, speed evaluationTimes) error {
	if b.limit == 0 {
		return nil
	}
	b.evaluationTimes = cmp.Or(speed, b.evaluationTimes)
	if b.started.IsZero() {
		return b.save()
	}
	b.Rounds[b.next-1].Seconds = time.Since(b.started).Seconds()
	b.Rounds[b.next-1].Compiling = compiling.Seconds()
	return b.save()
}

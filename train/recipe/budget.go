package recipe

import (
	"errors"
	"path/filepath"
	"time"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
	"fullstep/internal/ranks"
	"fullstep/train/internal/workdir"
)

const (
	budgetFile   = "time-budget.json"
	budgetFormat = 1

	fewestRounds   = 4  // that the time is shared among
	fewestProblems = 16 // that are worth a round

	// costPerSample guesses the first round's cost of sampling a solution and training on it, in greedy solutions.
	costPerSample = 2
)

var errOutOfTime = errors.New("--time-budget leaves no time for another round")

// budget sizes rounds to fit --time-budget. Its file records each round's size and time, so that a resumed
// run repeats the sizes and counts the time of earlier calls.
type budget struct {
	spending
	limit   time.Duration // 0 for none
	path    string
	samples int // of each problem

	next    int       // the index of the round to come, or of the one under way
	started time.Time // of that round; zero if an earlier call started it
}

// spending is the content of a budget's file. Times are in seconds.
type spending struct {
	Format     int          `json:"format"`
	Before     float64      `json:"before_rounds"`
	PerAnswer  float64      `json:"per_greedy_solution"`
	Validation float64      `json:"validation"` // of one model
	Test       float64      `json:"test"`       // likewise
	Rounds     []roundSpent `json:"rounds"`
}

type roundSpent struct {
	Problems  int     `json:"problems"`
	Seconds   float64 `json:"seconds"`   // the expected time, unless one call ran the round from start to end
	Compiling float64 `json:"compiling"` // the part of that which later rounds do not repeat
}

// openBudget follows the evaluation of the model that the rounds start from, which shows the machine's speed.
func (p *Pipeline) openBudget() (*budget, error) {
	s := p.Settings
	b := &budget{limit: s.TimeBudget, path: p.path(budgetFile), samples: s.Decoding.Samples}
	if b.limit == 0 {
		return b, nil
	}
	validation := p.costs[filepath.Join("eval", p.results.lastKept().name+"-validation")].took.Seconds()
	perAnswer := validation / float64(len(p.problems.validation))
	first := spending{
		Format:     budgetFormat,
		Before:     time.Since(p.started).Seconds(),
		PerAnswer:  perAnswer,
		Validation: validation,
		Test:       perAnswer * float64(len(p.problems.test)),
	}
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

// startRound returns how many of the wanted problems there is time for, or errOutOfTime.
func (b *budget) startRound(wanted int) (int, error) {
	if b.limit == 0 {
		return wanted, nil
	}
	index := b.next
	b.started = time.Time{}
	if index == len(b.Rounds) {
		round := b.plan(wanted)
		if round.Problems < min(wanted, fewestProblems) {
			return 0, errOutOfTime
		}
		b.Rounds = append(b.Rounds, round)
		b.started = time.Now()
	}
	b.next++
	return min(wanted, b.Rounds[index].Problems), b.save()
}

// leftAtRoundsStart is for the round under way.
func (b *budget) leftAtRoundsStart() time.Duration {
	spent := b.Before
	for _, round := range b.Rounds[:b.next-1] {
		spent += round.Seconds
	}
	return b.limit - time.Duration(spent*float64(time.Second))
}

// plan takes a round to cost one validation, and the same for each problem as the last round did.
func (b *budget) plan(wanted int) roundSpent {
	forRounds := b.limit.Seconds() - b.Before - b.Test
	left := forRounds
	perProblem := costPerSample * float64(b.samples) * b.PerAnswer
	for _, round := range b.Rounds {
		left -= round.Seconds
		working := round.Seconds - round.Compiling
		perProblem = max(working-b.Validation, working/2) / float64(round.Problems)
	}
	share := max(forRounds/fewestRounds, 4*b.Validation) // so that validation does not take most of the time
	fitting := func(seconds float64) float64 { return (seconds - b.Validation) / perProblem }
	problems := int(min(float64(wanted), fitting(left), max(fitting(share), fewestProblems)))
	return roundSpent{Problems: problems, Seconds: b.Validation + perProblem*float64(problems)}
}

func (b *budget) endRound(compiling time.Duration) error {
	if b.started.IsZero() {
		return nil
	}
	b.Rounds[b.next-1].Seconds = time.Since(b.started).Seconds()
	b.Rounds[b.next-1].Compiling = compiling.Seconds()
	return b.save()
}

package grade

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
)

// Verifier decides whether samples are right. Call it through [Verify], which passes over the samples
// that are truncated or have no gold answer.
type Verifier interface {
	// Verify returns one verdict for each sample.
	Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error)

	// ID is recorded with the results. Stored work is reused only under the same ID.
	ID() string
}

// Math is the built-in verifier. It compares a sample's final answer with the gold one by [Correct].
var Math Verifier = &function{"math", func(s data.Sample) data.Verdict {
	return data.BinaryVerdict(Correct(s.Answer, fullText(s)))
}}

// Func makes a verifier of a Go function.
func Func(id string, verify func(data.Sample) data.Verdict) Verifier { return &function{id, verify} }

type function struct {
	id     string
	verify func(data.Sample) data.Verdict
}

func (f *function) ID() string { return f.id }

func (f *function) Verify(_ context.Context, samples []data.Sample) ([]data.Verdict, error) {
	return lists.Map(samples, f.verify), nil
}

// fullText includes the steps that a roll-out continued from.
func fullText(s data.Sample) string { return s.Response.Prefix + s.Response.Text() }

// Grading chooses a verifier.
type Grading struct {
	Grader string `placeholder:"CMD" help:"A shell command that verifies answers in place of the built-in grader. It reads a JSON row a line, with \"answer\" and \"completion\", and writes true or false for each."`

	GraderTimeout time.Duration `free:"" placeholder:"TIME" help:"Stop with an error if --grader writes no verdict for this long, such as 90s (default 30m)."`

	Custom Verifier `kong:"-"` // outranks Grader
}

// Verifier is Custom, or else the Grader command, or else Math.
func (g Grading) Verifier() Verifier {
	switch {
	case g.Custom != nil:
		return g.Custom
	case g.Grader != "" && g.GraderTimeout > 0:
		return timedCommand{Command(g.Grader), g.GraderTimeout}
	case g.Grader != "":
		return Command(g.Grader)
	}
	return Math
}

// Command is the shell command that verifies, or "" if none does.
func (g Grading) Command() string {
	if command, is := g.Verifier().(interface{ text() string }); is {
		return command.text()
	}
	return ""
}

// Resolved names any Custom verifier in Grader, which is what a run's folder records.
func (g Grading) Resolved() Grading {
	if g.Custom != nil && g.Custom != Math {
		g.Grader = g.Custom.ID()
	}
	return g
}

// Verify sets the Verdict of every sample that has none, with one call to the verifier.
// A sample that is truncated or has no gold answer is wrong. A nil verifier is Math.
func Verify(ctx context.Context, verifier Verifier, groups ...[]data.Sample) error {
	if verifier == nil {
		verifier = Math
	}
	var pending []*data.Sample
	for _, group := range groups {
		for i := range group {
			sample := &group[i]
			switch {
			case sample.Verdict != nil:
			case sample.Response.Finished && sample.Answer != "":
				pending = append(pending, sample)
			default:
				sample.Verdict = new(data.Verdict)
			}
		}
	}
	if len(pending) == 0 {
		return nil
	}
	verdicts, err := verifier.Verify(ctx, lists.Map(pending, func(s *data.Sample) data.Sample { return *s }))
	if err != nil {
		return err
	}
	if len(verdicts) != len(pending) {
		return fmt.Errorf("the verifier %s gave %d verdicts for %d samples; have it give one for each", verifier.ID(), len(verdicts), len(pending))
	}
	for i, sample := range pending {
		if reward := verdicts[i].Reward; math.IsNaN(reward) || math.IsInf(reward, 0) {
			return sample.Row.Errorf("the verifier %s gave a sample the reward %v; have it give a finite number", verifier.ID(), reward)
		}
		if verdicts[i].Correct && verdicts[i].Reward == 0 {
			return sample.Row.Errorf("the verifier %s found a sample right and gave it no reward; set Reward too, as data.BinaryVerdict does", verifier.ID())
		}
		sample.Verdict = &verdicts[i]
	}
	return nil
}

// FinalAnswer is what a response votes for, or "" if it is truncated or gives no answer. A task with
// its own verifier may have no number and no marked answer, and then the whole text is the answer.
func FinalAnswer(verifier Verifier, response data.Response) string {
	if !response.Finished {
		return ""
	}
	answer, found := Extract(response.Text())
	if !found && verifier != nil && verifier != Math {
		return strings.TrimSpace(response.Text())
	}
	return answer
}

// RefuseWithRetrieval is the error for a verifier of the user's beside trajectories, or nil without one.
func (g Grading) RefuseWithRetrieval() error {
	if g.Verifier() == Math {
		return nil
	}
	return input.Errorf("answers found by searching are judged by exact match and F1; leave out --grader")
}

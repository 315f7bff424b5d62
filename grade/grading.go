package grade

import (
	"cmp"
	"context"
	"slices"
	"time"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/server"
)

// Grading chooses a verifier: the built-in grader, another in its place, or a weighted sum of rewards.
type Grading struct {
	Grader string `placeholder:"CMD" help:"A shell command that verifies answers in place of the built-in grader. It reads a JSON row a line, with \"answer\" and \"completion\", and writes true or false for each."`

	Reward        []string  `sep:"none" placeholder:"[NAME=]REWARD" help:"A reward, in place of the grader; repeat it to add several. It is accuracy, format:REGEX, length:FROM-TO, repetition, an HTTP address, or a shell command like --grader's that may write numbers. Problems then need no answer. See docs/rewards.md."`
	RewardWeights []float64 `placeholder:"W" help:"A weight for each --reward, as in 0.2,1 (default 1 each)."`

	GraderTimeout time.Duration `free:"" placeholder:"TIME" help:"Stop with an error if a command of --grader or --reward writes nothing for this long, such as 90s (default 30m)."`
	GraderWorkers int           `free:"" min:"0" placeholder:"N" help:"Run N copies of each such command at once, each on a share of the samples (default 1)."`

	Custom Verifier   `kong:"-"` // outranks Grader
	Named  []Verifier `kong:"-"` // Reward may name these by their IDs
}

// Connector makes a client for a reward's server. A *policy.Machine is one.
type Connector interface {
	Connect(flag, address, keyVariable string) (*server.Client, error)
}

// Open checks the settings, and returns the verifier that they choose. It starts and contacts nothing.
func (g Grading) Open(servers Connector) (Verifier, error) {
	switch {
	case len(g.Reward) > 0 && (g.Grader != "" || g.Custom != nil):
		return nil, input.Errorf("--grader and --reward are both set; name the grader as one more --reward")
	case len(g.RewardWeights) > 0 && len(g.RewardWeights) != len(g.Reward):
		return nil, input.Errorf("--reward-weights has %d weights for %d rewards; give one for each --reward", len(g.RewardWeights), len(g.Reward))
	case len(g.Reward) > 0:
		return g.openRewards(servers)
	case g.Custom != nil:
		return g.Custom, nil
	case g.Grader != "":
		return g.command(g.Grader, graderProtocol), nil
	}
	return Math, nil
}

func (g Grading) command(text string, p protocol) command {
	return command{text: text, protocol: p, timeout: cmp.Or(max(0, g.GraderTimeout), defaultTimeout), workers: max(1, g.GraderWorkers)}
}

// Commands lists the shell commands that a verifier runs.
func Commands(verifier Verifier) (commands []string) {
	switch v := verifier.(type) {
	case Command:
		return []string{string(v)}
	case command:
		return []string{v.text}
	case Rewards:
		for _, reward := range v {
			commands = append(commands, Commands(reward.Verifier)...)
		}
	}
	return commands
}

// Resolved names any Custom verifier in Grader, which is what a run's folder records.
func (g Grading) Resolved() Grading {
	if g.Custom != nil && g.Custom != Math {
		g.Grader = g.Custom.ID()
	}
	return g
}

// UsesMath reports whether the built-in grader reads the solutions, which should then end in their answers.
func (g Grading) UsesMath() bool {
	if len(g.Reward) == 0 {
		return g.Custom == Math || g.Custom == nil && g.Grader == ""
	}
	return slices.ContainsFunc(g.Reward, func(flag string) bool {
		_, reward := cutName(flag)
		return reward == accuracyName
	})
}

// OwnTask reports whether the user's rewards alone define the task. Prompts then need not ask for a last line
// with the answer, and "answer" may hold anything.
func (g Grading) OwnTask() bool { return len(g.Reward) > 0 && !g.UsesMath() }

// NeedsAnswers reports whether a problem without a gold answer has to be left out.
func (g Grading) NeedsAnswers() bool { return len(g.Reward) == 0 }

// ParseProblem asks no more of a row than the verifier needs.
func (g Grading) ParseProblem(row data.Row) (data.Problem, error) {
	switch {
	case g.NeedsAnswers():
		return data.ParseProblem(row)
	case g.UsesMath():
		return data.ParseQuestion(row)
	}
	return data.ParseTask(row)
}

// ReadProblems reads the problems that can be verified, and warns of any others.
func (g Grading) ReadProblems(ctx context.Context, in data.Input) (problems []data.Problem, digest string, err error) {
	if g.NeedsAnswers() {
		return data.ReadProblems(ctx, in)
	}
	problems, digest, err = data.Read(ctx, in, g.ParseProblem)
	if err == nil && g.UsesMath() && !slices.ContainsFunc(problems, func(p data.Problem) bool { return p.Answer != "" }) {
		return nil, "", input.Errorf(`--reward accuracy needs gold answers, and no row of %s has an "answer"; name its column with --columns answer=NAME`, in.Data)
	}
	return problems, digest, err
}

// RefuseWithRetrieval is the error for a verifier of the user's beside trajectories, or nil without one.
func (g Grading) RefuseWithRetrieval() error {
	if g.UsesMath() && len(g.Reward) == 0 {
		return nil
	}
	return input.Errorf("answers found by searching are judged by exact match and F1; leave out --grader and --reward")
}

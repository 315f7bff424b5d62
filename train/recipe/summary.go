package recipe

// What a run says of its result: whether it is better, which test problems changed, and how to use it.

import (
	"context"
	"fmt"
	"path/filepath"

	"fullstep/data"
	"fullstep/internal/card"
	"fullstep/internal/lists"
	"fullstep/internal/ranks"
	"fullstep/internal/shell"
	"fullstep/internal/stored"
	"fullstep/train/internal/stage"
	"fullstep/train/internal/workdir"
)

// summary sets the result beside the first model that was measured, on the test problems.
type summary struct {
	Verdict  string `json:"verdict"`
	Recipe   string `json:"recipe"`
	Model    string `json:"model"`
	Data     string `json:"data"`
	Problems int    `json:"training_problems"`
	Mended   int    `json:"mended"`
	Broken   int    `json:"broken"`
}

// verdict says in one sentence whether after is better than before.
func verdict(before, after *measurement) string {
	test := score{Evaluation: after.Test.Evaluation}
	figure := func(s score) string { return fmt.Sprintf("%.1f%%", 100*s.Accuracy.Value) }
	what, scale, gainFormat := "accuracy", 100.0, "%+.1f points (95%% interval %+.1f to %+.1f)"
	if test.Ungraded {
		figure = func(s score) string { return fmt.Sprintf("%.3f", s.Reward.Value) }
		what, scale, gainFormat = "mean reward", 1, "%+.3f (95%% interval %+.3f to %+.3f)"
	}
	measured := fmt.Sprintf("on %d test problems its %s", test.Problems, what)
	if before == after {
		return fmt.Sprintf("The model is no better: nothing improved on the %s model, and %s is %s.", before.Stage, measured, figure(test))
	}
	test.compareWith(before.Test)
	gain := fmt.Sprintf(gainFormat, scale*test.Gain.Value, scale*test.Gain.Low, scale*test.Gain.High)
	change := fmt.Sprintf("%s went from %s to %s, a change of %s", measured, figure(before.Test), figure(test), gain)
	switch {
	case test.Gain.Low > 0:
		return "The model is better: " + change + "."
	case test.Gain.High < 0:
		return "The model is worse: " + change + "."
	}
	return "The model is not shown to be better: " + change + ", which could be chance."
}

// summarize follows testResult.
func (p *Pipeline) summarize(ctx context.Context, result *measurement) error {
	s, first := p.Settings, p.results.Models[0]
	p.results.Summary = summary{Verdict: verdict(first, result), Recipe: p.recipe.Name, Model: s.Name(), Data: filepath.Base(s.Data), Problems: len(p.problems.sampled)}
	if before := first.Test; before.Truncated-result.Test.Truncated > before.Problems/20 && result.Test.Accuracy.Value > before.Accuracy.Value {
		p.results.note(fmt.Sprintf("%d of the %s model's %d test answers were truncated and count as wrong, so some of the gain may come only from shorter answers",
			before.Truncated, first.Stage, before.Problems))
	}
	var mended, broken []int
	for i, isRight := range result.Test.Correct {
		switch wasRight := first.Test.Correct[i]; {
		case isRight && !wasRight:
			mended = append(mended, i)
		case wasRight && !isRight:
			broken = append(broken, i)
		}
	}
	p.results.Summary.Mended = len(mended)
	p.results.Summary.Broken = len(broken)
	const shown = 6 // of each kind
	return p.writeChanges(ctx, first, result, append(mended[:min(shown, len(mended))], broken[:min(shown, len(broken))]...))
}

// writeChanges saves some test problems' solutions for the report, before and after in turn. The run's reward model scores them.
func (p *Pipeline) writeChanges(ctx context.Context, before, after *measurement, problems []int) error {
	tests, err := lists.MapErr([]*measurement{before, after}, func(m *measurement) ([]data.Row, error) {
		return data.ReadRows(p.path(stored.RoundDir(m.round), "eval", m.name+"-test", stored.Rows), 0)
	})
	if err != nil {
		return err
	}
	var rows []data.Row
	for _, i := range problems {
		rows = append(rows, tests[0][i], tests[1][i])
	}
	path := p.path(stored.Changes)
	if err := workdir.WriteRows(path, rows); err != nil || rows == nil || p.stepScorer.RewardModel == "" {
		return err
	}
	p.round = 1 // whose stages are at the top of the run's folder
	defer func() { p.round = after.round }()
	score := stage.Score{RewardModel: p.stepScorer, Input: data.Input{Data: path}, Output: p.output("changes"), Batching: p.batching()}
	if err := p.stage(ctx, "changes", testProblems, func() error { return score.Run(ctx, p.machine) }); err != nil {
		return err
	}
	if rows, err = data.ReadRows(score.Output.Out, 0); err != nil {
		return err
	}
	return workdir.WriteRows(path, rows)
}

// describeFinal adds the run to the card of its result, which knows only its last stage.
func (p *Pipeline) describeFinal(given Run) error {
	return ranks.OnRankZero(func() error {
		described := card.Read(p.path(stored.Final))
		described.Sections[card.Results] = p.results.Summary.Verdict + "\n\n" + p.results.accuracies()
		described.Sections[card.Command] = workdir.CommandLine("run", &given)
		return described.Write(p.path(stored.Final))
	})
}

// nextSteps is the commands to try the result and to export it.
func (p *Pipeline) nextSteps() string {
	out := filepath.Clean(p.Settings.Out)
	try := []string{"chat", "--model", out}
	switch retrieving := p.Settings.Retrieving; {
	case retrieving.Index != "":
		try = []string{"ask", "--model", out, "--index", retrieving.Index, "Your question?"}
	case retrieving.Retriever != "":
		try = []string{"ask", "--model", out, "--retriever", retrieving.Retriever, "Your question?"}
	case p.stepScorer.RewardModel != "":
		try = append(try, "--reward-model", out)
	}
	return aligned(fmt.Sprintf("Try it:\t%[1]s %[2]s\nExport it:\t%[1]s %[3]s\n",
		shell.Program(), shell.Join(try...), shell.Join("export", "--model", out, "--out", out+"-export")))
}

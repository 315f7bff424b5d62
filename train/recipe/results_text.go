package recipe

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"fullstep/solve"
)

// String is what a run prints at its end.
func (r results) String() string {
	text := r.accuracies() + r.stages() + r.verification() + r.search() + r.answers()
	for _, note := range r.Notes {
		text += fmt.Sprintf("note: %s\n", note)
	}
	if r.Stopped != "" {
		text += fmt.Sprintf("rounds ended: %s\n", r.Stopped)
	}
	return text + fmt.Sprintf("result: the %s model, because %s\n", r.Final.Stage, r.Final.Reason)
}

func (r results) accuracies() string {
	rows := fmt.Sprintf("model\tvalidation (%d)\tgain\ttest (%d)\tgain\n", r.Models[0].Validation.Problems, r.Models[0].Test.Problems)
	for _, m := range r.Models {
		name := m.Stage
		if !m.Kept {
			name += " (not kept)"
		}
		test := "-"
		if m.tested() {
			test = m.Test.Headline()
		}
		rows += fmt.Sprintf("%s\t%s\t%s\t%s\t%s\n", name, m.Validation.Headline(), m.Validation.gain(), test, m.Test.gain())
	}
	if r.Models[0].Validation.Ungraded {
		return aligned(rows) + "Greedy solutions' mean reward with 95% intervals. A gain is over the last kept model with a figure in that column.\n\n"
	}
	return aligned(rows) + "Greedy accuracy with 95% intervals. A gain is in points, over the last kept model with a figure in that column.\n\n"
}

func (r results) stages() string {
	var text strings.Builder
	if r.Samples.Solutions > r.Samples.Ungraded {
		fmt.Fprintf(&text, "samples: %d, of which %d were right and %d truncated\n", r.Samples.Solutions, r.Samples.Correct, r.Samples.Truncated)
	}
	if r.Labels != nil && r.Labels.Method != "outcome" {
		fmt.Fprintf(&text, "labels: %s\n", r.Labels)
	}
	if r.RewardModel != nil {
		for _, line := range r.RewardModel.Lines() {
			fmt.Fprintf(&text, "reward model: %s\n", line)
		}
	}
	if r.WeightSpread > 0 {
		fmt.Fprintf(&text, "step weights: 1 ± %.3f\n", r.WeightSpread)
	}
	if r.Pairs.Pairs > 0 {
		fmt.Fprintf(&text, "pairs: %d from %d problems, %d of them with their reference solution chosen\n", r.Pairs.Pairs, r.Pairs.Problems, r.Pairs.Fallbacks)
	}
	return text.String()
}

func (r results) verification() string {
	v := r.Verification
	if v == nil || v.Curve == nil {
		return ""
	}
	rows := "samples\tvote\tbest of N\tweighted vote\tany right\ttokens\n"
	for _, p := range v.Curve {
		rows += fmt.Sprintf("%d\t%s\t%s\t%s\t%s\t%d\n", p.N, p.Vote.Percent(), p.BestOfN.Percent(), p.WeightedVote.Percent(), p.PassAtN.Percent(), *p.Tokens)
	}
	return fmt.Sprintf("\n%sTest accuracy before reinforcement. The weighted vote gains %s points on the plain one.\n", aligned(rows), points(&v.GainOverVote))
}

func (r results) search() string {
	s := r.Search
	if s == nil {
		return ""
	}
	rows := fmt.Sprintf("%d test problems\tselected answer\tany right\ttokens generated\n", s.Problems)
	rows += fmt.Sprintf("sr-mcts\t%s\t%s\t%d\n", s.Accuracy.Percent(), s.AnyRight.Percent(), *s.Tokens)
	rows += fmt.Sprintf("vote\t%s\t%s\tas many\n", s.Vote.Percent(), s.PassAtN.Percent())
	return fmt.Sprintf("\n%sThe search also read %d tokens, and gains %s points on the vote.\n", aligned(rows), s.Trees.ReadTokens, points(&s.GainOverVote))
}

// answers sets the models' trajectories beside the baselines'.
func (r results) answers() string {
	if r.Models[0].Test.Answers == nil {
		return ""
	}
	var all []baseline
	for _, m := range r.Models {
		all = append(all, baseline{m.Stage, m.Test.Evaluation})
	}
	rows := "test\texact match\tF1\trecall\tright, with a flawed step\tmalformed\n"
	for _, b := range append(all, r.Baselines...) {
		recall, flawed := "-", "-"
		if b.Answers.Recall != nil {
			recall = fmt.Sprintf("%.1f%%", 100**b.Answers.Recall)
		}
		if b.Answers.Flawed != nil {
			flawed = b.Answers.Flawed.Percent()
		}
		rows += fmt.Sprintf("%s\t%s\t%.1f%%\t%s\t%s\t%d\n", b.Name, b.Accuracy.Percent(), 100*b.Answers.F1, recall, flawed, b.Answers.Malformed)
	}
	return "\n" + aligned(rows)
}

// aligned lays out lines of tab-separated cells.
func aligned(rows string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	_, _ = table.Write([]byte(rows)) // a strings.Builder cannot fail
	_ = table.Flush()
	return text.String()
}

func points(e *solve.Estimate) string {
	if e == nil {
		return "-"
	}
	return fmt.Sprintf("%+.1f (%+.1f to %+.1f)", 100*e.Value, 100*e.Low, 100*e.High)
}

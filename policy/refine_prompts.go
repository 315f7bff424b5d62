package policy

import (
	"cmp"
	"fmt"
	"strings"

	"fullstep/data"
	"fullstep/internal/placeholder"
	"fullstep/internal/settings"
)

// RefinePrompts is what a policy is asked about its own solutions. All but the summary's are further
// turns of the user, after the problem and a solution. Training saves those that it used with the model.
type RefinePrompts struct {
	CritiquePrompt string `json:"critique" placeholder:"TEXT" help:"The prompt that asks for a critique of a solution (default: the one that the model was trained with, or a built-in one)."`
	RewritePrompt  string `json:"rewrite" placeholder:"TEXT" help:"The prompt that follows a critique, and asks for a new solution (default: the model's, or a built-in one)."`
	ScorePrompt    string `json:"score" placeholder:"TEXT" help:"The prompt that asks for the model's own score of a solution, as one digit (default: the model's, or a built-in one)."`
	SummaryPrompt  string `json:"summary" placeholder:"TEXT" help:"The prompt for a summary of the best solutions, with {question} and {solutions} in it (default: the model's, or a built-in one)."`
	SummarySize    int    `json:"summary_size" min:"0" placeholder:"N" help:"How many of the top solutions a summary reads (default 3)."`
}

var defaultRefinePrompts = RefinePrompts{
	CritiquePrompt: "Check your solution, and name its first mistake.",
	RewritePrompt:  "Now write the whole solution again, corrected.",
	ScorePrompt:    "Rate your solution from 0 (surely wrong) to 9 (surely right). Reply with one digit.",
	SummaryPrompt:  "{question}\n\nEarlier attempts, best first. They may be wrong.\n\n{solutions}\n",
	SummarySize:    3,
}

// For fills in the unset prompts: from those that the model was trained with, or else the defaults.
func (p RefinePrompts) For(c *Checkpoint) (RefinePrompts, error) {
	for _, fallback := range []RefinePrompts{c.RefinePrompts, defaultRefinePrompts} {
		p.CritiquePrompt = cmp.Or(p.CritiquePrompt, fallback.CritiquePrompt)
		p.RewritePrompt = cmp.Or(p.RewritePrompt, fallback.RewritePrompt)
		p.ScorePrompt = cmp.Or(p.ScorePrompt, fallback.ScorePrompt)
		p.SummaryPrompt = cmp.Or(p.SummaryPrompt, fallback.SummaryPrompt)
		p.SummarySize = cmp.Or(p.SummarySize, fallback.SummarySize)
	}
	if err := settings.Check(&p); err != nil {
		return p, err
	}
	return p, placeholder.Require("--summary-prompt", p.SummaryPrompt, "{question}", "{solutions}")
}

// Critique asks what is wrong with a solution.
func (p RefinePrompts) Critique(e *data.Encoder, problem data.Prompt, solution string) data.Prompt {
	return e.Follow(problem, solution, p.CritiquePrompt)
}

// Rewrite asks for a better solution, after a critique.
func (p RefinePrompts) Rewrite(e *data.Encoder, problem data.Prompt, solution, critique string) data.Prompt {
	return e.Follow(problem, solution, p.CritiquePrompt, critique, p.RewritePrompt)
}

// Summary asks for a final solution, from earlier ones that come best first. It is posed as a problem,
// and so asks for the usual form of answer.
func (p RefinePrompts) Summary(problem data.Prompt, solutions []string) data.Prompt {
	var attempts []string
	for i, solution := range solutions[:min(p.SummarySize, len(solutions))] {
		attempts = append(attempts, fmt.Sprintf("Attempt %d:\n%s", i+1, strings.TrimSpace(solution)))
	}
	return data.Prompt{Question: placeholder.Fill(p.SummaryPrompt, "{question}", problem.String(), "{solutions}", strings.Join(attempts, "\n\n"))}
}

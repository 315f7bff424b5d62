package trainer

// What SFT can make of rows besides their own solutions: critiques and summaries.

import (
	"slices"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/critique"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/skipped"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/solve"
)

// adoptRefinePrompts fills in the prompts that are to be learned, and has the model remember them.
func (s *SFT) adoptRefinePrompts(start *policy.Checkpoint) (err error) {
	if !s.learns("refine") && !s.learns("summarize") {
		return nil
	}
	if start.Files.Random {
		return input.Errorf("--model %s has yet to learn to solve; train it with --learn solve, and then teach the result the rest", s.Config.Source.Model)
	}
	s.RefinePrompts, err = s.RefinePrompts.For(start)
	start.RefinePrompts = s.RefinePrompts
	return err
}

// refinements demonstrates a critique of each sample. Repeats count: right samples repeat most, and
// without them the model would learn to find a mistake in everything.
func (s SFT) refinements(encoder *data.Encoder, rows []data.Row) ([]Demonstration, error) {
	if !s.learns("refine") {
		return nil, nil
	}
	samples, err := lists.MapErr(rows, func(row data.Row) (data.Sample, error) {
		if err := rag.RefuseTrajectory(row, "use --learn solve"); err != nil {
			return data.Sample{}, err
		}
		sample, err := grade.ParseSample(row)
		if err == nil && row.Has("labels") {
			sample.StepLabels, err = data.ParseLabels(row, len(sample.Response.Steps))
		}
		return sample, err
	})
	if err != nil {
		return nil, err
	}
	var demonstrations []Demonstration
	for _, group := range data.GroupByProblem(samples) {
		seen := map[string]bool{}
		for _, sample := range group {
			if s.asReleased && seen[sample.Response.Text()] {
				continue
			}
			seen[sample.Response.Text()] = true
			demonstrations = append(demonstrations, s.refinement(encoder, sample, s.nearestRight(sample, group))...)
		}
	}
	return demonstrations, nil
}

// refinement blames a sample's first error, which a right solution helps to find.
func (s SFT) refinement(encoder *data.Encoder, sample data.Sample, right []string) []Demonstration {
	skip := func(reason string) []Demonstration {
		return []Demonstration{{Solution: sample.Solution, Skipped: reason}}
	}
	switch {
	case sample.Verdict == nil:
		return skip(skipped.NoAnswer)
	case !sample.Graded():
		return skip(skipped.Ungraded)
	case !sample.Response.Finished:
		return skip("that were truncated")
	case right == nil:
		return skip("whose problem has no right sample and no reference solution to be compared with")
	case s.asReleased:
		return s.release1Refinement(encoder, sample, right)
	}
	text := critique.NoMistake
	if !sample.Correct() {
		steps := sample.Response.Steps
		text = critique.Blame(steps[min(firstError(sample, right), len(steps)-1)])
	}
	return []Demonstration{replyAbout(sample, s.RefinePrompts.Critique(encoder, sample.Prompt, sample.Response.Text()), text)}
}

func replyAbout(sample data.Sample, asked data.Prompt, steps ...string) Demonstration {
	return Demonstration{Solution: data.Solution{Row: sample.Row, Prompt: asked, Response: finished(steps...)}, Problem: sample.Prompt}
}

// firstError is the first step that is labelled bad. Without labels it is the step where the sample diverges
// from a right solution, which is too early if the two word a valid step differently.
func firstError(sample data.Sample, right []string) int {
	shared := prm.SharedSteps(sample.Response.Steps, right)
	return max(shared, slices.Index(sample.StepLabels, 0)) // a step of a right solution is no error, whatever its label
}

// nearestRight is the steps of the right sample that starts most like this one, or else of the reference solution.
func (s SFT) nearestRight(sample data.Sample, group []data.Sample) []string {
	if sample.Correct() {
		return sample.Response.Steps
	}
	var nearest []string
	shared := func(steps []string) int { return prm.SharedSteps(sample.Response.Steps, steps) }
	for _, other := range group {
		if other.Correct() && (nearest == nil || shared(other.Response.Steps) > shared(nearest)) {
			nearest = other.Response.Steps
		}
	}
	if nearest != nil {
		return nearest
	}
	problem, err := data.ParseProblem(sample.Row)
	if err != nil {
		return nil // a graded row need not have an answer
	}
	return data.SplitSteps(s.searchTarget(problem))
}

// searchTarget ends in its answer whatever the prompt asks for, since a search votes by the answers that it reads.
func (s SFT) searchTarget(problem data.Problem) string {
	return problem.ReferenceSolution(s.Targets.AnswerLine != "off")
}

// summaries demonstrates writing each traced tree's best right solution, or else the reference one, from
// the tree's top-ranked solutions.
func (s SFT) summaries(rows []data.Row) ([]Demonstration, error) {
	if !s.learns("summarize") {
		return nil, nil
	}
	return lists.MapErr(rows, func(row data.Row) (Demonstration, error) {
		problem, err := data.ParseProblem(row)
		if err != nil {
			return Demonstration{}, err
		}
		tree, err := solve.ParseTree(row)
		if err != nil {
			return Demonstration{}, err
		}
		ranked := solve.RankedSolutions(tree)
		target := s.searchTarget(problem)
		if right := slices.IndexFunc(ranked, func(text string) bool { return grade.Correct(problem.Answer, text) }); right >= 0 {
			target = ranked[right]
		}
		d := Demonstration{Problem: problem.Prompt}
		d.Solution = data.Solution{Row: row, Prompt: s.RefinePrompts.Summary(problem.Prompt, ranked), Response: finished(data.SplitSteps(target)...)}
		if target == "" || ranked == nil {
			d.Skipped = "whose tree is empty, or has no right solution and no reference one"
		}
		return d, nil
	})
}

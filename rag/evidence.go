package rag

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"fullstep/grade"
)

// What a question's supporting facts say of a trajectory, with no model involved.

// in reports whether a passage has the fact. Either may be a part of the other, since corpora are chunked in different places.
func (f Fact) in(p Passage) bool {
	if !slices.Equal(grade.Words(f.Title), grade.Words(p.Title)) {
		return false
	}
	const enough = 0.7
	distinct := func(text string) []string { return slices.Compact(slices.Sorted(slices.Values(grade.Words(text)))) }
	wanted, present := distinct(f.Text), distinct(p.Text)
	common := 0
	for _, word := range wanted {
		if _, found := slices.BinarySearch(present, word); found {
			common++
		}
	}
	return float64(common) >= enough*float64(min(len(wanted), len(present)))
}

// found lists the facts that any of the passages has.
func (q Question) found(passages []Passage) []Fact {
	return slices.DeleteFunc(slices.Clone(q.Facts), func(f Fact) bool { return !slices.ContainsFunc(passages, f.in) })
}

// Recall is the share of the facts that a trajectory retrieved. The question must have some.
func (q Question) Recall(t Trajectory) float64 {
	return float64(len(q.found(t.Passages()))) / float64(len(q.Facts))
}

// Verdict is a step's label, and the reason for it.
type Verdict struct {
	Good      bool
	Rationale string
}

// Judge labels every step by the facts. It does not read thoughts. A rationale names nothing that the
// trajectory has not shown, since a reward model will learn to write it without the facts.
func (q Question) Judge(t Trajectory) (verdicts []Verdict) {
	for i, step := range t.Steps {
		before := q.found(Trajectory{Steps: t.Steps[:i]}.Passages())
		after := q.found(Trajectory{Steps: t.Steps[:i+1]}.Passages())
		repeats := slices.ContainsFunc(t.Steps[:i], func(earlier Step) bool { return slices.Equal(grade.Words(earlier.Content), grade.Words(step.Content)) })
		agrees := grade.ExactMatch(step.Content, q.Golds...) || slices.ContainsFunc(q.Golds, func(gold string) bool { return grade.F1(step.Content, gold) >= 0.8 })
		var v Verdict
		switch {
		case step.Action == Malformed:
			v.Rationale = "It neither searches nor answers."
		case step.Action == Search && repeats:
			v.Rationale = "It repeats a search."
		case step.Action == Search && len(after) > len(before):
			v = Verdict{true, "It finds a needed fact."}
		case step.Action == Search && len(before) == len(q.Facts):
			v.Rationale = "It searches when all is known."
		case step.Action == Search:
			v.Rationale = "It finds nothing that is needed."
		case step.Content == "":
			v.Rationale = "It gives no answer."
		case len(before) == 0:
			v.Rationale = "It guesses, as no search has succeeded."
		case len(before) < len(q.Facts):
			v.Rationale = "It answers while a fact is missing."
		case !agrees:
			v.Rationale = "The documents do not give this answer."
		default:
			v = Verdict{true, "The documents give this answer."}
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// Demonstrate builds a trajectory of real searches from each question's facts, as data for SFT.
// It is nil where some fact cannot be retrieved, since its answer would teach guessing.
func (a Agent) Demonstrate(ctx context.Context, questions []Question) ([]*Trajectory, error) {
	var queries []string
	for _, q := range questions {
		for _, fact := range q.Facts {
			queries = append(queries, fact.queries()...)
		}
	}
	found, err := a.Retrieve(ctx, queries, a.Passages)
	if err != nil {
		return nil, err
	}
	results := map[string][]Passage{}
	for i, query := range queries {
		results[query] = found[i]
	}
	trajectories := make([]*Trajectory, len(questions))
	for i, q := range questions {
		trajectories[i] = q.demonstrate(results)
	}
	return trajectories, nil
}

// queries lists what to try, plainest first.
func (f Fact) queries() []string { return []string{f.query(), cmp.Or(f.Title, f.Text)} }

func (q Question) demonstrate(results map[string][]Passage) *Trajectory {
	t := new(Trajectory)
	var learned []string // since the last thought
	for _, fact := range q.Facts {
		if !slices.ContainsFunc(t.Passages(), fact.in) {
			finds := slices.IndexFunc(fact.queries(), func(query string) bool { return slices.ContainsFunc(results[query], fact.in) })
			if finds < 0 {
				return nil
			}
			query := fact.queries()[finds]
			step := scripted(strings.Join(append(learned, "I need to look up "+strings.TrimRight(query, " ?.")+"."), " "), Search, query)
			step.Passages = results[query]
			t.Steps = append(t.Steps, step)
			learned = nil
		}
		if finding := cmp.Or(fact.Finding, fact.Text); finding != "" {
			learned = append(learned, finding)
		}
	}
	if t.Steps == nil {
		return nil
	}
	t.Steps = append(t.Steps, scripted(cmp.Or(strings.Join(learned, " "), "That settles it."), Answer, q.Answer))
	return t
}

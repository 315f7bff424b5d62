package solve

import (
	"fmt"
	"slices"

	"fullstep/data"
	"fullstep/internal/stats"
	"fullstep/rag"
)

// AnswerReport is what an Evaluation adds for trajectories.
type AnswerReport struct {
	F1     float64  `json:"f1"`
	Recall *float64 `json:"recall"` // of the supporting facts; null without any

	// Flawed is the share of right answers with a bad step before or in them, by the supporting facts or
	// else by the reward model. It is null without right answers or without either.
	Flawed *Estimate `json:"right_with_a_flawed_step"`
	Endings
}

// Endings counts how trajectories went.
type Endings struct {
	Answered       int `json:"answered"`
	Abstained      int `json:"abstained"`
	Malformed      int `json:"malformed"`
	AtSearchLimit  int `json:"at_search_limit"`
	AtContextLimit int `json:"at_context_limit"`
	Searches       int `json:"searches"`
	EmptySearches  int `json:"empty_searches"`
}

func (e Endings) String() string {
	return fmt.Sprintf("%d trajectories answered, %d abstained and %d ended in a malformed step; %d reached the limit of searches and %d that of the context; %d of %d searches found nothing",
		e.Answered, e.Abstained, e.Malformed, e.AtSearchLimit, e.AtContextLimit, e.EmptySearches, e.Searches)
}

func (e *Endings) add(t rag.Trajectory) {
	for _, step := range t.Steps {
		switch {
		case step.Action == rag.Search:
			e.Searches++
			if step.Passages == nil {
				e.EmptySearches++
			}
		case step.Action == rag.Malformed:
			e.Malformed++
		case step.Content == "":
			e.Abstained++
		default:
			e.Answered++
		}
	}
	switch t.Limit {
	case rag.SearchLimit:
		e.AtSearchLimit++
	case rag.ContextLimit:
		e.AtContextLimit++
	}
}

// ReportAnswers describes rows with trajectories.
func ReportAnswers(rows []data.Row) (AnswerReport, error) {
	var report AnswerReport
	var f1s, recalls []float64
	var flawed []bool
	for _, row := range rows {
		q, err := rag.ParseQuestion(row)
		if err != nil {
			return report, err
		}
		t, err := rag.ParseTrajectory(row)
		if err != nil {
			return report, err
		}
		rewards, err := data.ParseRewards(row, len(t.Steps))
		if err != nil {
			return report, err
		}
		report.add(t)
		var verdict data.Verdict
		if sample := q.TrajectorySample(t); sample.Verdict != nil {
			verdict = *sample.Verdict
		}
		f1s = append(f1s, verdict.Reward)
		if q.Facts != nil {
			recalls = append(recalls, q.Recall(t))
		}
		switch {
		case !verdict.Correct:
		case q.Facts != nil:
			flawed = append(flawed, slices.ContainsFunc(q.Judge(t), func(v rag.Verdict) bool { return !v.Good }))
		case rewards != nil:
			flawed = append(flawed, slices.Min(rewards) < 0.5)
		}
	}
	report.F1 = stats.Mean(f1s)
	if recalls != nil {
		report.Recall = new(stats.Mean(recalls))
	}
	if flawed != nil {
		report.Flawed = new(stats.Share(flawed))
	}
	return report, nil
}

package prm

import (
	"fmt"
	"math"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/stored"
)

// outcomeLabels gives every step the sample's outcome.
func outcomeLabels(sample data.Sample) []float64 {
	return OutcomeLabels([]Solution{{Steps: sample.Response.Steps, Correct: sample.Correct()}})[0]
}

// LabelByOutcome gives the rows of verified samples, with each one's outcome as the label of all its steps.
func LabelByOutcome(samples []data.Sample) []data.Row {
	return lists.Map(samples, func(sample data.Sample) data.Row {
		sample.StepLabels = outcomeLabels(sample)
		return labelledRow(sample, false).Without(stored.RolloutsColumn)
	})
}

// labelledRow writes soft labels as numbers, and hard ones as booleans.
func labelledRow(sample data.Sample, soft bool) data.Row {
	row := sample.StepsRow().Without(stored.RationalesColumn, "labelled_by")
	if soft {
		return row.With("labels", sample.StepLabels)
	}
	hard := make([]bool, len(sample.StepLabels))
	for i, label := range sample.StepLabels {
		hard[i] = label > 0
	}
	return row.With("labels", hard)
}

// LabelCounts describes a file of labelled samples.
type LabelCounts struct {
	Method string `json:"method"`
	Steps  int    `json:"steps"`
	Good   int    `json:"good"`             // steps whose label is above 0
	Unread int    `json:"unread,omitempty"` // steps that an LLM judge gave no readable verdict
	RolloutCost
}

// CountLabels describes the rows that a labeller wrote.
func CountLabels(method string, rows []data.Row) (LabelCounts, error) {
	counts := LabelCounts{Method: method}
	err := counts.Add(rows)
	return counts, err
}

// Add counts more rows.
func (c *LabelCounts) Add(rows []data.Row) error {
	for _, row := range rows {
		sample, err := data.ParseLabelled(row)
		if err != nil {
			return err
		}
		for _, label := range sample.StepLabels {
			c.Steps++
			if label > 0 {
				c.Good++
			}
			if math.IsNaN(label) {
				c.Unread++
			}
		}
		if !row.Has(stored.RolloutsColumn) {
			continue
		}
		var cost RolloutCost
		if err := row.Get(stored.RolloutsColumn, &cost); err != nil {
			return err
		}
		c.Continuations += cost.Continuations
		c.Truncated += cost.Truncated
		c.Tokens += cost.Tokens
	}
	return nil
}

func (c LabelCounts) String() string {
	text := fmt.Sprintf("%d of %d steps are good", c.Good, c.Steps)
	if c.Continuations > 0 {
		text += fmt.Sprintf(", by %d roll-outs of %d tokens in all, %d of them truncated", c.Continuations, c.Tokens, c.Truncated)
	}
	return text
}

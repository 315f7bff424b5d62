package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"fullstep/internal/input"
	"fullstep/internal/lists"
)

// loggedSample is a row of completions.jsonl.
type loggedSample struct {
	Step         int
	Place        string
	Prompt       string
	Completion   string
	FinishReason string `json:"finish_reason"`
	Correct      *bool
	Reward       *float64
	ByName       map[string]float64 `json:"reward_by_name"`
}

// addCompletions draws a few groups, spread evenly over the steps. It passes over a last line that is still being written.
func (p *Page) addCompletions(path string, options Options) error {
	const mostGroups = 10
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var samples []loggedSample
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var sample loggedSample
		if json.Unmarshal(line, &sample) != nil {
			return input.Errorf("%s:%d: this is not a sample as training logs it; mend or remove it", path, len(samples)+1)
		}
		samples = append(samples, sample)
	}

	groups := lists.GroupBy(samples, func(s loggedSample) string { return fmt.Sprint(s.Step, " ", s.Place) })
	count := min(len(groups), mostGroups, options.Limit)
	sampled := Sampled{Name: path}
	for i := range count {
		group := groups[i*(len(groups)-1)/max(1, count-1)]
		problem := Problem{Question: group[0].Prompt, Solutions: lists.Map(group, loggedSample.solution)}
		sampled.Groups = append(sampled.Groups, Group{group[0].Step, problem})
	}
	if count > 0 {
		p.Sampled = append(p.Sampled, sampled)
	}
	return nil
}

func (s loggedSample) solution() Solution {
	drawn := Solution{Verdict: "ungraded", Steps: []Step{{Text: s.Completion}}}
	var labels []string
	if s.Correct != nil {
		drawn.Verdict = "wrong"
		if *s.Correct {
			drawn.Verdict = "right"
		}
		labels = append(labels, drawn.Verdict)
	}
	if s.FinishReason == "length" {
		labels = append(labels, "truncated")
	}
	if s.Reward != nil {
		labels = append(labels, fmt.Sprintf("reward %.3g", *s.Reward))
	}
	for _, name := range slices.Sorted(maps.Keys(s.ByName)) {
		labels = append(labels, fmt.Sprintf("%s %.3g", name, s.ByName[name]))
	}
	drawn.Name = strings.Join(labels, ", ")
	return drawn
}

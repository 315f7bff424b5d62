package recipe

import (
	"fmt"
	"strings"
	"time"

	"fullstep/internal/progress"
)

// forecast is what --dry-run prints: in words on a terminal, and else as JSON.
type forecast struct {
	PilotProblems      int       `json:"pilot_problems"`
	ValidationProblems int       `json:"pilot_validation_problems"`
	GreedyAccuracy     float64   `json:"greedy_accuracy"` // of the untouched model, on those
	SFT                *pilotSFT `json:"sft,omitempty"`
	SampleAccuracy     float64   `json:"sample_accuracy"` // after SFT, if that is kept
	TruncatedShare     float64   `json:"cut_off_share"`
	PairsPerProblem    float64   `json:"pairs_per_problem,omitempty"`
	Examples           []example `json:"examples,omitempty"`

	Problems     int                `json:"problems"`
	TestProblems int                `json:"test_problems"`
	Pairs        int                `json:"pairs,omitempty"`
	Hours        float64            `json:"hours"` // with one round, on all the problems
	HoursByStage map[string]float64 `json:"hours_by_stage"`
	LeastHours   float64            `json:"least_hours"` // with the run's own rounds
	MostHours    float64            `json:"most_hours"`
	DiskGB       float64            `json:"disk_gb"` // of the pilot's rounds
	Advice       []string           `json:"advice,omitempty"`
	Notes        []string           `json:"notes"`

	ungraded bool // no reward says which samples are right
}

type pilotSFT struct {
	Problems       int     `json:"problems"`
	GreedyAccuracy float64 `json:"greedy_accuracy"`
	Kept           bool    `json:"kept"`
}

// example is a sample with its verdict.
type example struct {
	Question   string `json:"question"`
	Answer     string `json:"answer"`
	Completion string `json:"completion"`
	Correct    bool   `json:"correct"`
	Reason     string `json:"reason,omitempty"`
}

// advice says what to change.
func (f forecast) advice(s Run, adaptive bool) (changes []string) {
	advise := func(holds bool, format string, args ...any) {
		if holds {
			changes = append(changes, fmt.Sprintf(format, args...))
		}
	}
	advise(f.TruncatedShare > 0.05, "Truncated samples count as wrong. Raise --max-new-tokens from %d.", s.Decoding.MaxNewTokens)
	advise(!f.ungraded && f.SampleAccuracy < 0.05,
		"There are few right samples to learn from. Check the grader's verdicts; then raise --samples, add reference solutions, or use a stronger model or easier problems.")
	advise(f.SampleAccuracy > 0.9, "There are few wrong samples to learn from. Use harder problems.")
	advise(f.TestProblems < 100, "With %d test problems only a large gain will show. Add problems, or name a test set with --eval-data.", f.TestProblems)
	advise(adaptive && s.TimeBudget == 0 && f.MostHours > 2, "To fit the run into less time, pass a --time-budget, such as 2h.")
	return changes
}

func (f forecast) String() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	for _, e := range f.Examples {
		line("\n%s", e)
	}
	roughly := func(hours float64) string { return progress.Roughly(time.Duration(hours * float64(time.Hour))) }
	least, most := roughly(f.LeastHours), roughly(f.MostHours)
	if least == most {
		line("\nThe run on %d training problems will take %s.", f.Problems, most)
	} else {
		line("\nThe run on %d training problems will take %s, or %s if validation keeps improving.", f.Problems, least, most)
	}
	line("It needs at least %.1f GB of disk.", max(0.1, f.DiskGB))
	if !f.ungraded {
		line("The untouched model is right on %.0f%% of %d validation problems.", 100*f.GreedyAccuracy, f.ValidationProblems)
		if f.SFT != nil {
			fate := map[bool]string{true: "kept", false: "left out"}[f.SFT.Kept]
			line("After SFT on %d reference solutions it is right on %.0f%%, and that SFT is %s.", f.SFT.Problems, 100*f.SFT.GreedyAccuracy, fate)
		}
		line("Of its samples for %d training problems, %.0f%% are right.", f.PilotProblems, 100*f.SampleAccuracy)
	}
	line("%.0f%% of the samples are truncated.", 100*f.TruncatedShare)
	for _, note := range f.Notes {
		line("%s", note)
	}
	if f.Advice == nil {
		line("\nNothing needs changing. Leave out --dry-run to start.")
	} else {
		line("\nWhat to change:\n- %s", strings.Join(f.Advice, "\n- "))
	}
	return text.String()
}

func (e example) String() string {
	indented := func(text string) string { return "    " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ") }
	verdict := map[bool]string{true: "right", false: "wrong"}[e.Correct]
	text := fmt.Sprintf("A %s sample:\n%s\n\n%s\n\n  ", verdict, indented(e.Question), indented(e.Completion))
	if e.Answer != "" {
		text += fmt.Sprintf("The known answer is %q. ", e.Answer)
	}
	return text + strings.TrimSuffix(fmt.Sprintf("Marked %s: %s", verdict, e.Reason), ": ") + "."
}

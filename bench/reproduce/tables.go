package main

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"fullstep/internal/stats"
	"fullstep/prm"
)

// results is all that the tables are made from.
type results struct {
	Format    int                       `json:"format"`
	SFT       bySeed                    `json:"sft"`
	Trainings map[string]bySeed         `json:"trainings"` // by arm
	Labels    map[string]labelling      `json:"labels"`
	Decodings map[string]decodingResult `json:"decodings"`

	FirstErrors map[int]firstErrors `json:"first_errors,omitempty"` // by seed
}

type bySeed map[int]training

func (b bySeed) has(seed int) bool {
	_, found := b[seed]
	return found
}

func (b bySeed) seeds() []int { return slices.Sorted(maps.Keys(b)) }

func (b bySeed) mean(of func(training) float64) float64 {
	var values []float64
	for _, seed := range b.seeds() {
		values = append(values, of(b[seed]))
	}
	return stats.Mean(values)
}

func (b bySeed) test() string {
	return percent(b.mean(func(t training) float64 { return t.Test.share() }))
}

func (b bySeed) minutes() string {
	return fmt.Sprintf("%.2f", b.mean(func(t training) float64 { return t.Minutes }))
}

type training struct {
	Minutes    float64            `json:"minutes"`
	Rate       float64            `json:"rate,omitempty"`
	Validation map[string]float64 `json:"validation,omitempty"` // accuracy by learning rate, in the first seed
	Test       marks              `json:"test"`
}

type labelling struct {
	cost
	prm.ErrorReport
	Tuned *prm.ErrorReport `json:"tuned,omitempty"` // at the threshold that validation chose, for a model
	AUC   *float64         `json:"auc"`
}

// marks says which problems were answered right: their count, a colon, and a bit for each in base64.
type marks string

func marksOf(right []bool) marks {
	bits := make([]byte, (len(right)+7)/8)
	for i := range right {
		if right[i] {
			bits[i/8] |= 1 << (i % 8)
		}
	}
	return marks(fmt.Sprintf("%d:%s", len(right), base64.RawStdEncoding.EncodeToString(bits)))
}

func (m marks) values() (values []float64) {
	count, text, _ := strings.Cut(string(m), ":")
	n, _ := strconv.Atoi(count) // marksOf wrote both
	bits, _ := base64.RawStdEncoding.DecodeString(text)
	for i := range n {
		values = append(values, float64(bits[i/8]>>(i%8)&1))
	}
	return values
}

func (m marks) share() float64 { return stats.Mean(m.values()) }

// disagreement is the share of the problems that only one of the two got right.
func (m marks) disagreement(other marks) float64 {
	own, others := m.values(), other.values()
	if len(own) != len(others) {
		return 1
	}
	for i := range own {
		own[i] = math.Abs(own[i] - others[i])
	}
	return stats.Mean(own)
}

// student is the two-sided 95% quantile of Student's t, by the number of seeds. One seed shows nothing of their spread.
var student = []float64{1: 0, 2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776, 6: 2.571, 7: 2.447, 8: 2.365}

// gain compares two arms on the same problems, in the seeds that both have.
// Its interval has both what other problems and what other seeds would change.
func gain(after, before bySeed) (mean, radius float64) {
	seeds := slices.DeleteFunc(after.seeds(), func(seed int) bool { return !before.has(seed) })
	ofProblems := make([]float64, len(after[0].Test.values()))
	ofSeeds := make([]float64, len(seeds))
	for s, seed := range seeds {
		earlier := before[seed].Test.values()
		for i, value := range after[seed].Test.values() {
			ofProblems[i] += (value - earlier[i]) / float64(len(seeds))
			ofSeeds[s] += (value - earlier[i]) / float64(len(ofProblems))
		}
	}
	standardError := func(values []float64) float64 { return stats.Deviation(values) / math.Sqrt(float64(len(values))) }
	return stats.Mean(ofSeeds), math.Hypot(1.96*standardError(ofProblems), student[len(seeds)]*standardError(ofSeeds))
}

func (r results) tables(s scale) string {
	var text strings.Builder
	row := func(cells ...any) {
		for _, cell := range cells {
			fmt.Fprintf(&text, "| %v ", cell)
		}
		text.WriteString("|\n")
	}
	table := func(title string, header ...any) {
		fmt.Fprintf(&text, "\n## %s\n\n", title)
		row(header...)
		text.WriteString(strings.Repeat("|---", len(header)) + "|\n")
	}
	fmt.Fprintf(&text, "# %s\n\nWritten by `make reproduce`. [Evidence](../../docs/evidence.md) has the method. Intervals are 95%% ones, and gains are in points.\n", s.title)

	if len(r.Trainings) > 0 {
		table("Which training helps?", "Arm", "Seeds", "Learning rate", "Test", "Gain over SFT", "Control", "Gain over it", "Minutes")
		row("SFT", "", "", r.SFT.test(), "", "", "", "")
	}
	for _, a := range s.arms {
		if r.Trainings[a.name] != nil {
			row(r.trainingRow(a)...)
		}
	}

	if len(r.FirstErrors) > 0 {
		table("Does a reward model find the first wrong step, from outcomes alone?", "Seeds", "Its reward falls most there", "Untrained", "Gain")
		row(firstErrorRow(r.FirstErrors)...)
	}

	if len(s.labellers) > 0 {
		table("Which labels find the first wrong step?", "Labels", "First errors found", "Valid solutions passed", "F1", "At a tuned threshold", "Steps' AUC", "Tokens sampled", "Minutes")
	}
	for _, kind := range s.labellers {
		l, done := r.Labels[kind.name]
		if !done {
			continue
		}
		if l.F1 == nil {
			row(kind.name, "not measured: no solution was valid, or none had an error")
			continue
		}
		tuned := ""
		if l.Tuned != nil {
			tuned = fmt.Sprintf("%s at %g", percent(*l.Tuned.F1), l.Tuned.Threshold)
		}
		row(kind.name, l.Flawed.Percent(), l.Sound.Percent(), percent(*l.F1), tuned, fmt.Sprintf("%.3f", *l.AUC), l.Tokens, fmt.Sprintf("%.1f", l.Minutes))
	}

	if len(s.decodings) > 0 {
		table("Which decoding, for the same tokens?", "Strategy", "Accuracy", "Gain over a vote", "Over best-of-N", "Over the row above", "Rewrites that mend, and that break", "Tokens generated", "Minutes")
	}
	for _, d := range s.decodings {
		if found, done := r.Decodings[d.name]; done {
			row(found.row(d)...)
		}
	}
	return text.String()
}

func (r decodingResult) row(d decoding) []any {
	points := func(g stats.Estimate) string {
		return fmt.Sprintf("%+.1f (%+.1f to %+.1f)", 100*g.Value, 100*g.Low, 100*g.High)
	}
	var overVote, overBestOfN, overAbove, rewrites string
	if d.rewardModel != nil {
		overVote = points(r.GainOverVote)
	}
	if r.GainOverBestOfN != nil {
		overBestOfN = points(*r.GainOverBestOfN)
	}
	if r.Against != nil {
		overAbove = points(r.Against.Gain)
	}
	if r.Trees != nil {
		rewrites = fmt.Sprintf("%d and %d", r.Trees.Mended, r.Trees.Broken)
	}
	return []any{d.name, r.Accuracy.Percent(), overVote, overBestOfN, overAbove, rewrites, r.Tokens, fmt.Sprintf("%.1f", r.Minutes)}
}

func (r results) trainingRow(a arm) []any {
	seeds := r.Trainings[a.name]
	over := func(before bySeed) string {
		value, radius := gain(seeds, before)
		return fmt.Sprintf("%+.1f ± %.1f", 100*value, 100*radius)
	}
	overControl := ""
	if control := r.Trainings[a.control]; control != nil {
		overControl = over(control)
	}
	return []any{a.name, len(seeds), fmt.Sprintf("%.2g", seeds[0].Rate), seeds.test(), over(r.SFT), a.control, overControl, seeds.minutes()}
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

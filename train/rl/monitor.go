package rl

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"fullstep/internal/progress"
	"fullstep/internal/stats"
	"fullstep/internal/stored"
	"fullstep/train/loop"
)

// monitor warns, once each, of the ways in which on-policy training goes wrong unseen. Its trends start anew when a run resumes.
type monitor struct {
	history map[string][]float64 // by metric
	warned  map[string]bool
}

// trendSteps is how many steps are averaged at each end of a trend.
const trendSteps = 8

func (m *monitor) observe(step int, metrics loop.Metrics, signal bool) {
	for _, warning := range m.newWarnings(metrics, signal) {
		progress.Warnf("step %d: %s", step+1, warning)
	}
}

func (m *monitor) newWarnings(metrics loop.Metrics, signal bool) (warnings []string) {
	if m.history == nil {
		m.history = map[string][]float64{}
		m.warned = map[string]bool{}
	}
	for _, name := range []string{"reward", "objective/scores", "accuracy", "entropy"} {
		if value, measured := metrics[name]; measured {
			m.history[name] = append(m.history[name], value)
		}
	}
	warn := func(format string, args ...any) {
		if !m.warned[format] {
			m.warned[format] = true
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}

	if !signal {
		warn("no sample that is trained on was better than its problem's others, so the step had no signal to learn from. " +
			"If that goes on, raise --samples or --temperature, or use problems that the model solves some of the time")
	}
	if truncated := metrics["completions/clipped_ratio"]; truncated > 0.499 {
		warn("%.0f%% of the samples reached --max-new-tokens, and a truncated one is never right; raise it", 100*truncated)
	}
	if entropy := m.trend("entropy"); entropy.last < entropy.first/4 {
		warn("entropy has collapsed from %.3g to %.3g, so the samples are nearly alike and learning may stall. Lower --lr, or raise --temperature or --beta",
			entropy.first, entropy.last)
	}
	reward := cmp.Or(m.trend("reward"), m.trend("objective/scores"))
	if accuracy := m.trend("accuracy"); reward.rises() && accuracy.falls() {
		warn("the reward has risen from %.3g to %.3g while accuracy fell from %.0f%% to %.0f%%, so the policy may be hacking it. Read %s, and weight the answer more",
			reward.first, reward.last, 100*accuracy.first, 100*accuracy.last, stored.Completions)
	}
	return warnings
}

// trend is a metric's mean over the first steps and over the latest ones. It is zero until there are enough of both.
type trend struct{ first, last, standardError float64 }

func (m *monitor) trend(name string) trend {
	values := m.history[name]
	if len(values) < 2*trendSteps {
		return trend{}
	}
	first, last := values[:trendSteps], values[len(values)-trendSteps:]
	return trend{stats.Mean(first), stats.Mean(last), math.Hypot(stats.Deviation(first), stats.Deviation(last)) / math.Sqrt(trendSteps)}
}

func (t trend) rises() bool { return t.last-t.first > 2*t.standardError }
func (t trend) falls() bool { return t.first-t.last > 2*t.standardError }

// hasSignal is false if there is no example, or if all have only advantages of 0.
func hasSignal(examples []loop.Example) bool {
	return slices.ContainsFunc(examples, func(e loop.Example) bool {
		advantages := e.Targets[0].Advantages
		return !e.NoGradient && (advantages == nil || !allZero(advantages))
	})
}

func allZero(values []float64) bool {
	return !slices.ContainsFunc(values, func(value float64) bool { return value != 0 })
}

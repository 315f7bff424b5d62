package report

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"fullstep/internal/input"
	"fullstep/internal/lists"
)

// metric is one that is drawn, with what it means.
type metric struct{ name, caption string }

var chartedMetrics = []metric{
	{"loss", "The training loss."},
	{"eval_loss", "The loss on held-out rows."},
	{"rewards/margins", "By how much the chosen solution's implicit reward passes the rejected one's."},
	{"rewards/accuracies", "The share of pairs whose chosen solution has the higher implicit reward."},
	{"eval_rewards/accuracies", "The share of held-out pairs whose chosen solution has the higher implicit reward."},
	{"eval_reward", "The mean reward on held-out problems."},
	{"logps/chosen", "The log-probability of the chosen solutions."},
	{"reward", "The mean reward of each step's samples."},
	{"accuracy", "The share that is right."},
	{"eval_accuracy", "The share that is right, of held-out rows."},
	{"completions/mean_length", "Tokens in a sample."},
	{"completions/clipped_ratio", "The share of samples that are truncated."},
	{"completions/mean_steps", "Steps in a sample."},
	{"frac_reward_zero_std", "The share of problems whose samples all have one reward, and so teach nothing."},
	{"entropy", "The policy's mean entropy at the sampled tokens, in nats."},
	{"objective/kl", "The KL divergence from the reference model."},
	{"kl", "The KL divergence from the reference model."},
	{"grad_norm", "The gradient's norm, before clipping."},
}

var namedReward = regexp.MustCompile(`^rewards/.+/mean$`)

// readMetrics gives each one's points. It passes over a last line that is still being written.
func readMetrics(path string) (map[string][]Point, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	points := map[string][]Point{}
	number := 0
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		number++
		var logged map[string]float64
		if json.Unmarshal(line, &logged) != nil {
			return nil, input.Errorf("%s:%d: this is not a line of numbers by name; mend or remove it", path, number)
		}
		for name, value := range logged {
			points[name] = append(points[name], Point{X: logged["step"], Y: value})
		}
	}
	return points, nil
}

// addMetrics draws a stage's curves after those of its earlier rounds, whose steps stepsSoFar counts.
func (p *Page) addMetrics(run, stage, path string, stepsSoFar map[string]float64) error {
	points, err := readMetrics(path)
	if err != nil {
		return err
	}
	if strings.HasPrefix(stage, "round-") {
		stage = filepath.Base(stage)
	}
	earlier := stepsSoFar[stage]
	if steps := points["step"]; steps != nil {
		stepsSoFar[stage] += steps[len(steps)-1].X
	}
	main := []string{"loss"}
	switch {
	case points["reward"] != nil:
		main = []string{"reward", "completions/mean_length"}
	case points["completions/mean_length"] != nil: // on-policy, with no reward of its own
		main = []string{"accuracy", "completions/mean_length"}
	}
	metrics := chartedMetrics
	for _, name := range lists.Filter(slices.Sorted(maps.Keys(points)), namedReward.MatchString) {
		metrics = append(slices.Clip(metrics), metric{name, "The mean of one reward, before it is weighted."})
	}
	for _, m := range metrics {
		isMain := slices.Contains(main, m.name) && !strings.Contains(stage, "-retry-")
		chart := Chart{Title: strings.TrimSpace(stage + " " + m.name), Across: "step", Caption: m.caption, Minor: !isMain}
		p.Plot(chart, Line{Name: run, Points: lists.Map(points[m.name], func(at Point) Point { return Point{X: earlier + at.X, Y: at.Y} })})
	}
	return nil
}

package report

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/solve"
)

// Options says how much is drawn.
type Options struct {
	Limit       int     `min:"1" default:"50" help:"The most trees or solutions to draw from one file."`
	Gamma       float64 `min:"0" default:"2" help:"The γ behind the steps' weights, for pairs outside a run's folder."`
	StepWeights string  `enum:"scaled,drop" default:"scaled" help:"How those weights are made: ${enum}."`
}

// DefaultOptions returns the command's defaults.
func DefaultOptions() Options { return settings.Default[Options]() }

// Read makes a page of what other verbs saved: runs' folders, finished or not, which are drawn side by
// side; eval's summaries; scored solutions or pairs; and traces.
func Read(ctx context.Context, paths []string, options Options) (Page, error) {
	var page Page
	options.StepWeights = cmp.Or(options.StepWeights, DefaultOptions().StepWeights) // a caller may predate the field
	if err := settings.Check(&options); err != nil {
		return page, err
	}
	for _, path := range paths {
		add := page.addFile
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			add = page.addRun
		}
		if err := add(ctx, path, options); err != nil {
			return page, err
		}
	}
	return page, nil
}

// Draw writes the page that Read makes to a file.
func Draw(ctx context.Context, out string, paths []string, options Options) error {
	page, err := Read(ctx, paths, options)
	if err != nil {
		return err
	}
	if err := disk.WriteFile(out, page.Write); err != nil {
		return err
	}
	progress.Printf("report: wrote %s", out)
	return nil
}

func (p *Page) addRun(ctx context.Context, dir string, options Options) error {
	if !disk.Exists(filepath.Join(dir, stored.Manifest)) {
		return input.Errorf("%s is not a run's folder; name the --out of run or of a training verb", dir)
	}
	run := filepath.Clean(dir)
	if err := p.addResults(run, filepath.Join(dir, stored.Results)); err != nil {
		return err
	}
	for _, stage := range trainingStages(dir) {
		if err := p.addMetrics(run, stage, filepath.Join(dir, stage, stored.Metrics)); err != nil {
			return err
		}
		if err := p.addCompletions(filepath.Join(dir, stage, stored.Completions), options); err != nil {
			return err
		}
	}
	var dpo struct{ Fixed map[string]string }
	if disk.ReadJSON(filepath.Join(dir, "dpo", stored.Manifest), &dpo) == nil {
		options.StepWeights = dpo.Fixed["step-weights"]
		if gamma, err := strconv.ParseFloat(dpo.Fixed["gamma"], 64); err == nil {
			options.Gamma = gamma
		}
	}
	for _, file := range []string{"pairs/rows.jsonl", "eval/verification/rows.jsonl", "eval/search/trace.jsonl"} {
		path := filepath.Join(dir, file)
		if rows, err := data.ReadRows(path, 1); err != nil || !drawable(rows[0]) {
			continue
		}
		if err := p.addFile(ctx, path, options); err != nil {
			return err
		}
	}
	return nil
}

// trainingStages lists the folders of a run that have metrics: the built-in recipes' in their order, then
// any others, and then later rounds.
func trainingStages(dir string) []string {
	var stages []string
	for _, pattern := range []string{".", "sft", "prm", "fold-*", "prm/fold-*", "refine", "dpo", "*", "round-*/*"} {
		found, _ := fs.Glob(os.DirFS(dir), filepath.Join(pattern, stored.Metrics)) // the patterns are well formed
		for _, path := range found {
			stage := strings.TrimSuffix(strings.TrimSuffix(path, stored.Metrics), "/")
			foreign := pattern == "*" && !disk.Exists(filepath.Join(dir, stage, stored.Manifest))
			if !foreign && !slices.Contains(stages, stage) {
				stages = append(stages, stage)
			}
		}
	}
	return stages
}

var chartedMetrics = []string{"loss", "eval_loss", "rewards/margins", "rewards/accuracies", "eval_rewards/accuracies", "eval_reward", "logps/chosen",
	"reward", "accuracy", "eval_accuracy", "completions/mean_length", "completions/clipped_ratio", "completions/mean_steps", "frac_reward_zero_std",
	"entropy", "objective/kl", "kl", "grad_norm"}

var namedReward = regexp.MustCompile(`^rewards/.+/mean$`)

// addMetrics passes over a last line that is still being written.
func (p *Page) addMetrics(run, stage, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	points := map[string][]Point{}
	number := 0
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		number++
		var logged map[string]float64
		if json.Unmarshal(line, &logged) != nil {
			return input.Errorf("%s:%d: this is not a line of numbers by name; mend or remove it", path, number)
		}
		for name, value := range logged {
			points[name] = append(points[name], Point{X: logged["step"], Y: value})
		}
	}
	namedRewards := lists.Filter(slices.Sorted(maps.Keys(points)), namedReward.MatchString)
	for _, metric := range slices.Concat(chartedMetrics, namedRewards) {
		p.Plot(Chart{Title: strings.TrimSpace(stage + " " + metric), Across: "step"}, Line{Name: run, Points: points[metric]})
	}
	return nil
}

// addResults reads the parts of a recipe's results that are drawn.
func (p *Page) addResults(run, path string) error {
	var results struct {
		Models []struct {
			Stage            string
			Validation, Test solve.Evaluation
		}
		Verification, Search *solve.Evaluation
		Final                struct{ Stage, Reason string }
		Notes                []string
	}
	err := disk.ReadJSON(path, &results)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, m := range results.Models {
		accuracy := Accuracy{Run: run, Stage: m.Stage, Validation: m.Validation.Headline(), Test: "-"}
		if m.Test.Problems > 0 {
			accuracy.Test = m.Test.Headline()
		}
		p.Accuracies = append(p.Accuracies, accuracy)
	}
	if final := results.Final; final.Stage != "" {
		p.Notes = append(p.Notes, fmt.Sprintf("%s: the result is the %s model, because %s", run, final.Stage, final.Reason))
	}
	for _, note := range results.Notes {
		p.Notes = append(p.Notes, run+": "+note)
	}
	for _, e := range []*solve.Evaluation{results.Verification, results.Search} {
		if e != nil {
			p.addCurve(run, *e)
		}
	}
	return nil
}

// addCurve plots accuracy against samples and against tokens.
func (p *Page) addCurve(name string, e solve.Evaluation) {
	title := name + ": % right"
	var plotted []string
	plot := func(strategy string, samples int, tokens *int, accuracy *solve.Estimate) {
		if accuracy == nil {
			return
		}
		plotted = append(plotted, strategy)
		at := func(x float64) Line { return Line{Name: strategy, Points: []Point{{X: x, Y: 100 * accuracy.Value}}} }
		if samples > 0 {
			p.Plot(Chart{Title: title, Across: "samples", Logarithmic: true}, at(float64(samples)))
		}
		if tokens != nil {
			p.Plot(Chart{Title: title, Across: "tokens a problem"}, at(float64(*tokens)/float64(e.Problems)))
		}
	}
	for _, point := range e.Curve {
		plot("vote", point.N, point.Tokens, &point.Vote)
		plot("weighted-vote", point.N, point.Tokens, point.WeightedVote)
		plot("best-of-n", point.N, point.Tokens, point.BestOfN)
		plot("any right", point.N, point.Tokens, &point.PassAtN)
	}
	if !slices.Contains(plotted, e.Strategy) {
		plot(e.Strategy, 0, e.Tokens, &e.Accuracy)
	}
}

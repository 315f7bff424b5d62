package report

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/solve"
)

// Options says how much is drawn.
type Options struct {
	Limit       int     `min:"1" default:"50" help:"The most trees or solutions to draw from one file."`
	Gamma       float64 `min:"0" default:"2" help:"The γ behind the steps' weights, for pairs outside a run's folder."`
	StepWeights string  `enum:"scaled,drop" default:"scaled" help:"How the steps' weights are made, for pairs outside a run's folder: ${enum}."`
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
	if err := p.addResults(ctx, run); err != nil {
		return err
	}
	stepsSoFar := map[string]float64{}
	for _, stage := range trainingStages(dir) {
		if err := p.addMetrics(run, stage, filepath.Join(dir, stage, stored.Metrics), stepsSoFar); err != nil {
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
	for _, pattern := range []string{".", "sft", "prm", "fold-*", "prm/fold-*", "refine", "dpo", "*", "round-?/*", "round-??/*", "round-*/*"} {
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

// addCurve plots accuracy against samples and against tokens.
func (p *Page) addCurve(name string, e solve.Evaluation) {
	const caption = "Test accuracy for each way of choosing among samples."
	title := name + ": % right"
	var plotted []string
	plot := func(strategy string, samples int, tokens *int, accuracy *solve.Estimate) {
		if accuracy == nil {
			return
		}
		plotted = append(plotted, strategy)
		at := func(x float64) Line { return Line{Name: strategy, Points: []Point{{X: x, Y: 100 * accuracy.Value}}} }
		if samples > 0 {
			p.Plot(Chart{Title: title, Caption: caption, Across: "samples", Logarithmic: true}, at(float64(samples)))
		}
		if tokens != nil {
			p.Plot(Chart{Title: title, Caption: caption, Across: "tokens a problem"}, at(float64(*tokens)/float64(e.Problems)))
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

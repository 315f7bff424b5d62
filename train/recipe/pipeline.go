package recipe

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/seeds"
	"fullstep/internal/stored"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/train/internal/workdir"
)

// Pipeline is a run under way. It knows the problems and the policy so far, and has a method for each kind
// of stage. A stage's name is its folder in the run's. Stages pass files of rows, by their paths.
type Pipeline struct {
	// Settings is the run's, as the recipe's Configure left them. A recipe may change them between stages.
	Settings Run

	recipe          Recipe
	machine         *policy.Machine
	problems        split
	policy          policy.Source // the model so far
	base            string        // the folder or hub name that the run's adapters go on
	lastTrained     string        // the stage that left it
	round           int           // from 1
	firstSeed       uint64        // from which each round's is derived
	hasRewardModel  bool          // this round has trained one
	roundFile       string        // of the problems that this round samples
	problemsTaken   int           // by the adaptive rounds so far
	validatesStages bool          // see trainPolicy
	stepScorer      prm.Source    // the last reward model that scores a solution in one pass, if any
	plan            *plan         // nil in a pilot
	started         time.Time
	results         results
	costs           map[string]stageCost // by the folder of each stage so far
	archive         workdir.Archive
}

func (p *Pipeline) adaptive() bool { return p.Settings.adaptive(p.recipe) }

// adaptive reports whether a recipe has adaptive rounds. It cannot with a server, which would not have their models.
func (r Run) adaptive(recipe Recipe) bool {
	return recipe.Online != nil && r.Rounds == 0 && r.Generator == ""
}

func (p *Pipeline) path(parts ...string) string {
	return filepath.Join(p.Settings.Out, filepath.Join(parts...))
}

// NextRound starts another round from the policy so far, as --rounds does. Its stages go in the folder
// round-N, with a new seed, so they may repeat an earlier round's. It has no reward model until it trains one.
func (p *Pipeline) NextRound() {
	p.round++
	p.Settings.Seed = seeds.Round(p.firstSeed, p.round)
	p.lastTrained = ""
	p.hasRewardModel = false
}

// inRound is the path of a stage's folder within the run's.
func (p *Pipeline) inRound(name string) string { return filepath.Join(stored.RoundDir(p.round), name) }

// folder is that of a stage, in the round that is under way.
func (p *Pipeline) folder(name string) string { return p.path(p.inRound(name)) }

// output is where a row-to-row stage writes.
func (p *Pipeline) output(name string) workdir.Output {
	return workdir.Output{Out: filepath.Join(p.folder(name), stored.Rows), Work: p.folder(name)}
}

// claim locks the run's folder. Its stages keep their own manifests.
func (p *Pipeline) claim(ctx context.Context) (release func(), err error) {
	_, release, err = workdir.Claim(ctx, p.Settings.Out, runManifest(), runFiles...)
	return release, err
}

// runFiles are those that a run writes, apart from what its stages do.
var runFiles = []string{demonstratedFile, sampledFile, validationFile, testFile, reportFile, stored.Results, stored.Changes, budgetFile, pairableFile, workdir.SetAsideDir}

func (r Run) refuseOverwritingInputs() error {
	inputs := []workdir.File{{Flag: "--data", Path: r.Data}, {Flag: "--eval-data", Path: r.EvalData}}
	for _, file := range inputs {
		folder := filepath.Dir(file.Path)
		inRun := !slices.Contains([]string{"", ".", "..", workdir.SetAsideDir}, r.topFolder(folder))
		if inRun && disk.Exists(filepath.Join(folder, stored.Manifest)) {
			return input.Errorf("%s %s is in a stage's folder, which this run may replace; copy it elsewhere, or choose another --out", file.Flag, file.Path)
		}
	}
	outputs := lists.Map(runFiles, func(name string) workdir.File { return workdir.File{Flag: "--out", Path: filepath.Join(r.Out, name)} })
	return workdir.RefuseOverwriting(outputs, inputs)
}

// stage does the work whose folder is name. Work found there from other settings is set aside.
// Size is what its cost grows with.
func (p *Pipeline) stage(ctx context.Context, name string, size problemCount, work func() error) error {
	s := p.Settings
	if !filepath.IsLocal(name) || filepath.Clean(name) == "." || name == stored.Final {
		return input.Errorf("a stage cannot be called %q; its name is a new folder within the run's", name)
	}
	if p.round == 1 && (s.topFolder(s.Model) == name || s.topFolder(s.Adapter) == name) {
		return s.replacesItsModel()
	}
	folder := p.inRound(name)
	if p.costs[folder].size != nil {
		return fmt.Errorf("the recipe %s has two stages called %q, and the second would replace the first; rename one, or call NextRound between them", p.recipe.Name, name)
	}
	d, err := p.machine.Open(ctx)
	if err != nil {
		return err
	}
	p.enter(name)
	resumed := disk.Exists(p.folder(name))
	started, compiled := time.Now(), d.CompileTime()
	defer func() {
		cost := p.costs[folder]
		cost.size = size
		cost.resumed = resumed
		cost.took = time.Since(started) - (d.CompileTime() - compiled)
		p.costs[folder] = cost
	}()

	// A second change comes from work that was brought back, and matches only in part.
	const mostChanges = 2
	for changes := 0; ; changes++ {
		err := work()
		changed, outdated := errors.AsType[*workdir.ChangedError](err)
		if !outdated || changes > mostChanges {
			return err
		}
		if err := p.setAside(folder); err != nil {
			return err
		}
		progress.Printf("%s: %s. Its old results are now in %s", folder, changed.Summary(), p.archive.Dir)
		if changed.Earlier == "" || changes == mostChanges {
			continue
		}
		if err := p.archive.BringBack(changed.Earlier, folder); err != nil {
			return err
		}
		progress.Printf("%s: the results in %s match, and are back", folder, changed.Earlier)
	}
}

// enter tells the plan that this round's stage of that name begins.
func (p *Pipeline) enter(name string) { p.plan.enter(p.round, name, disk.Exists(p.folder(name))) }

// setAside moves the run's results away, with any stages' folders that they rest on.
func (p *Pipeline) setAside(folders ...string) error {
	p.archive.Run = p.Settings.Out
	return p.archive.SetAside(append([]string{stored.Results, reportFile, stored.Final}, folders...)...)
}

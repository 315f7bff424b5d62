package recipe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/seeds"
	"fullstep/internal/stored"
	"fullstep/policy"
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
	lastTrained     string        // the stage that left it
	round           int           // from 1
	firstSeed       uint64        // from which each round's is derived
	hasRewardModel  bool          // this round has trained one
	roundFile       string        // of the problems that this round samples
	problemsTaken   int           // by the adaptive rounds so far
	validatesStages bool          // see trainPolicy
	started         time.Time
	results         results
	costs           map[string]stageCost // by the folder of each stage so far
	aside           string               // where this call moves outdated results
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
func (p *Pipeline) inRound(name string) string {
	if p.round == 1 {
		return name
	}
	return filepath.Join(fmt.Sprint("round-", p.round), name)
}

// folder is that of a stage, in the round that is under way.
func (p *Pipeline) folder(name string) string { return p.path(p.inRound(name)) }

// output is where a row-to-row stage writes.
func (p *Pipeline) output(name string) workdir.Output {
	return workdir.Output{Out: filepath.Join(p.folder(name), "rows.jsonl"), Work: p.folder(name)}
}

// claim locks the run's folder. Its stages keep their own manifests.
func (p *Pipeline) claim() (release func(), err error) {
	_, release, err = workdir.Claim(p.Settings.Out, runManifest(), runFiles...)
	return release, err
}

// runFiles are those that a run writes outside its stages' folders.
var runFiles = []string{demonstratedFile, sampledFile, validationFile, testFile, reportFile, stored.Results}

func (r Run) refuseOverwritingInputs() error {
	outputs := lists.Map(runFiles, func(name string) workdir.File { return workdir.File{Flag: "--out", Path: filepath.Join(r.Out, name)} })
	return workdir.RefuseOverwriting(outputs, []workdir.File{{Flag: "--data", Path: r.Data}, {Flag: "--eval-data", Path: r.EvalData}})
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
	started, compiled := time.Now(), d.CompileTime()
	defer func() {
		cost := p.costs[folder]
		cost.size = size
		cost.took = time.Since(started) - (d.CompileTime() - compiled)
		p.costs[folder] = cost
	}()

	err = work()
	changed, outdated := errors.AsType[*workdir.ChangedError](err)
	if !outdated {
		return err
	}
	if err := p.setAside(stored.Results, stored.Final, folder); err != nil {
		return err
	}
	progress.Printf("%s: %s. Its old results are now in %s", name, changed.Summary(), p.aside)
	return work()
}

// setAside moves files and folders of the run to set-aside/N, with a new N for each call of the program.
func (p *Pipeline) setAside(names ...string) error {
	return ranks.OnRankZero(func() error {
		for n := 1; p.aside == ""; n++ {
			if dir := p.path("set-aside", fmt.Sprint(n)); !disk.Exists(dir) {
				p.aside = dir
			}
		}
		for _, name := range names {
			if !disk.Exists(p.path(name)) {
				continue
			}
			to := filepath.Join(p.aside, name)
			if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
				return err
			}
			if err := os.Rename(p.path(name), to); err != nil {
				return err
			}
		}
		return nil
	})
}

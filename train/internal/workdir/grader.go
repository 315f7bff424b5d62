package workdir

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/disk"
	"fullstep/internal/progress"
	"fullstep/internal/stored"
	"fullstep/policy"
)

// A --grader can change while its command stays the same. So a folder records the hashes of the programs that
// the command names, and a few of its verdicts, which it must give again before the folder's work is reused.

const (
	graderFailedFile = "grader-failed" // the last call ended with the grader's failure

	graderKey      = "grader"
	graderFilesKey = "grader-files"
)

// watchedGrader is a grader's command that leaves its record in a folder. Its unexported methods take nil for no command.
type watchedGrader struct {
	grade.Verifier
	commands []string

	dir  string // "" until one is claimed
	kept keptVerdicts
}

// Watch returns the verifier that grading chooses. Give it to Manifest.VerifiedBy, and use it for the work.
func Watch(grading grade.Grading, machine *policy.Machine) (grade.Verifier, error) {
	verifier, err := grading.Open(machine)
	if commands := grade.Commands(verifier); commands != nil {
		return &watchedGrader{Verifier: verifier, commands: commands}, nil
	}
	return verifier, err
}

// Unwrap is for grade.IsRewards.
func (g *watchedGrader) Unwrap() grade.Verifier { return g.Verifier }

// keepsVerdicts is false for rewards. They may read a sample's tokens, and their numbers may vary a little.
func (g *watchedGrader) keepsVerdicts() bool { return !grade.IsRewards(g.Verifier) }

// VerifiedBy adds the verifier from Watch to what the work depends on.
func (m Manifest) VerifiedBy(verifier grade.Verifier) Manifest {
	if grader, isCommand := verifier.(*watchedGrader); isCommand {
		m.grader = grader
		m.Fixed[graderFilesKey] = hashPrograms(strings.Join(grader.commands, "; "))
	}
	return m
}

func (g *watchedGrader) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	verdicts, err := g.verifyFor(ctx, g.dir, samples)
	if err != nil || g.dir == "" || !g.keepsVerdicts() {
		return verdicts, err
	}
	changed := false
	for i, sample := range samples {
		sample.Verdict = &verdicts[i]
		changed = g.kept.offer(sample) || changed
	}
	if !changed {
		return verdicts, nil
	}
	return verdicts, g.kept.write(g.dir)
}

// verifyFor runs the command, and notes its failure in dir, which may be "".
func (g *watchedGrader) verifyFor(ctx context.Context, dir string, samples []data.Sample) ([]data.Verdict, error) {
	verdicts, err := g.Verifier.Verify(ctx, samples)
	if err != nil && dir != "" && ctx.Err() == nil {
		return nil, errors.Join(err, os.WriteFile(filepath.Join(dir, graderFailedFile), nil, 0o666))
	}
	return verdicts, err
}

func (g *watchedGrader) writes() []string {
	if g == nil {
		return nil
	}
	return []string{verdictsFile, graderFailedFile}
}

func (g *watchedGrader) recordIn(dir string) {
	if g != nil {
		g.dir = dir
	}
	if g != nil && g.keepsVerdicts() {
		g.kept = readVerdicts(dir)
	}
}

// changedVerdicts grades the folder's rows again.
func (g *watchedGrader) changedVerdicts(ctx context.Context, dir string) ([]string, error) {
	if g == nil || !g.keepsVerdicts() {
		return nil, nil
	}
	samples := readVerdicts(dir).samples()
	now, err := g.verifyFor(ctx, dir, samples)
	if err != nil || slices.EqualFunc(samples, now, func(s data.Sample, v data.Verdict) bool { return s.Correct() == v.Correct }) {
		return nil, err
	}
	again, err := g.verifyFor(ctx, dir, samples)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(now, again, func(a, b data.Verdict) bool { return a.Correct == b.Correct }) {
		progress.Warnf("--grader's verdicts vary from call to call, so only its command and programs can show whether it has changed since the work in %s", dir)
		return nil, nil
	}
	return []string{"--grader now gives other verdicts on rows that it graded before"}, nil
}

// mayBeMended reports whether the work stopped at the grader's failure. It then goes on with another
// command or program, if that gives the same verdicts.
func (g *watchedGrader) mayBeMended(dir string) bool {
	return g != nil && disk.Exists(filepath.Join(dir, graderFailedFile))
}

func withGraderOf(found, wanted Manifest) Manifest {
	found.Fixed = maps.Clone(found.Fixed)
	found.Fixed[graderKey] = wanted.Fixed[graderKey]
	found.Fixed[graderFilesKey] = wanted.Fixed[graderFilesKey]
	return found
}

// adopt records a mended grader, or the programs of one that release 5e8d889 did not hash.
func (g *watchedGrader) adopt(dir string, found, wanted Manifest) error {
	if g == nil {
		return nil
	}
	switch {
	case compare(found, wanted) == nil:
	case !g.keepsVerdicts():
		progress.Warnf("a program of --reward has changed since it failed, and the work in %s goes on with it; if its rules have changed too, remove the folder", dir)
	default:
		progress.Warnf("--grader has changed since it failed. It gives the same verdicts on %d rows of %s, so that work is kept; "+
			"if its rules have changed too, remove the folder", len(readVerdicts(dir).samples()), dir)
	}
	if err := disk.WriteJSON(filepath.Join(dir, stored.Manifest), withGraderOf(found, wanted)); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(dir, graderFailedFile))
}

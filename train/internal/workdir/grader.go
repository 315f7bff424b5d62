package workdir

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/disk"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/stored"
)

// A --grader can change while its command stays the same. So a folder records the hashes of the programs that
// the command names, and a few of its verdicts, which it must give again before the folder's work is reused.

const (
	verdictsFile     = "grader-verdicts.jsonl"
	graderFailedFile = "grader-failed" // the last call ended with the grader's failure

	graderKey      = "grader"
	graderFilesKey = "grader-files"

	keptVerdicts = 16 // of each outcome
)

// watchedGrader is a grader's command that leaves its record in a folder. Its unexported methods take nil for no command.
type watchedGrader struct {
	grade.Verifier
	command string

	dir     string // "" until one is claimed
	samples []data.Sample
}

// Watch returns the verifier that grading chooses. Give it to Manifest.VerifiedBy, and use it for the work.
func Watch(grading grade.Grading) grade.Verifier {
	if grading.Command() == "" {
		return grading.Verifier()
	}
	return &watchedGrader{Verifier: grading.Verifier(), command: grading.Command()}
}

// VerifiedBy adds the verifier from Watch to what the work depends on.
func (m Manifest) VerifiedBy(verifier grade.Verifier) Manifest {
	if grader, isCommand := verifier.(*watchedGrader); isCommand {
		m.grader = grader
		m.Fixed[graderFilesKey] = hashPrograms(grader.command)
	}
	return m
}

func (g *watchedGrader) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	verdicts, err := g.Verifier.Verify(ctx, samples)
	switch {
	case g.dir == "" || ctx.Err() != nil:
		return verdicts, err
	case err != nil:
		return nil, errors.Join(err, os.WriteFile(filepath.Join(g.dir, graderFailedFile), nil, 0o666))
	}

	before := len(g.samples)
	for i, sample := range samples {
		sample.Verdict = &verdicts[i]
		alike := lists.Filter(g.samples, func(kept data.Sample) bool { return kept.Correct() == sample.Correct() })
		if len(alike) < keptVerdicts {
			g.samples = append(g.samples, sample)
		}
	}
	if len(g.samples) == before {
		return verdicts, nil
	}
	rows := lists.Map(g.samples, verdictRow)
	return verdicts, disk.WriteFile(filepath.Join(g.dir, verdictsFile), func(w io.Writer) error { return data.WriteRows(w, rows) })
}

// verdictRow is the row that the command read, with its verdict.
func verdictRow(s data.Sample) data.Row {
	return s.Row.Without("completions").With("answer", s.Answer).With("completion", s.Response.Prefix+s.Response.Text()).With("correct", s.Correct())
}

// readVerdicts gives none for a folder that has none, or whose file is damaged.
func readVerdicts(dir string) []data.Sample {
	rows, _ := data.ReadRows(filepath.Join(dir, verdictsFile), 0)
	samples, _ := lists.MapErr(rows, func(row data.Row) (data.Sample, error) {
		var answer, completion string
		var correct bool
		err := errors.Join(row.Get("answer", &answer), row.Get("completion", &completion), row.Get("correct", &correct))
		sample := data.Problem{Row: row, Answer: answer}.Sample(data.Response{Steps: []string{completion}, Finished: true})
		sample.Verdict = new(data.BinaryVerdict(correct))
		return sample, err
	})
	return samples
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
		g.samples = readVerdicts(dir)
	}
}

// changedVerdicts grades the folder's rows again.
func (g *watchedGrader) changedVerdicts(ctx context.Context, dir string) ([]string, error) {
	if g == nil {
		return nil, nil
	}
	samples := readVerdicts(dir)
	now, err := g.Verifier.Verify(ctx, samples)
	if err != nil || slices.EqualFunc(samples, now, func(s data.Sample, v data.Verdict) bool { return s.Correct() == v.Correct }) {
		return nil, err
	}
	again, err := g.Verifier.Verify(ctx, samples)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(now, again) {
		progress.Warnf("--grader's verdicts vary from call to call, so only its command and programs can show whether it has changed since the work in %s", dir)
		return nil, nil
	}
	return []string{"--grader now gives other verdicts on the rows of " + verdictsFile}, nil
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
	if err := disk.WriteJSON(filepath.Join(dir, stored.Manifest), withGraderOf(found, wanted)); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(dir, graderFailedFile))
}

var scriptExtensions = []string{".py", ".sh", ".bash", ".awk", ".sed", ".js", ".mjs", ".ts", ".go", ".rb", ".pl", ".lua", ".r", ".jl", ".jar", ".jq"}

// hashPrograms lists the scripts and executables that a command names by their paths. Its other files may
// be its logs or caches, which change with every call.
func hashPrograms(command string) string {
	words := strings.FieldsFunc(command, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`'"=;|&()<>`, r) })
	for _, quote := range []string{`'`, `"`} { // a path with spaces
		words = append(words, strings.Split(command, quote)...)
	}
	var hashes []string
	for _, path := range slices.Compact(slices.Sorted(slices.Values(words))) {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		extension := strings.ToLower(filepath.Ext(path))
		if executable := extension == "" && info.Mode()&0o111 != 0; !executable && !slices.Contains(scriptExtensions, extension) {
			continue
		}
		if text, err := os.ReadFile(path); err == nil { // what we cannot read, the verdicts will show
			hashes = append(hashes, fmt.Sprintf("%s sha256 %.6x", path, sha256.Sum256(text)))
		}
	}
	return strings.Join(hashes, ", ")
}

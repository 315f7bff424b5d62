package compat

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"
)

func TestAFinishedRunIsNotRedone(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		for _, recipe := range []string{"full-step-dpo", "math-shepherd", "llama-berry", "pro-step"} {
			t.Run(recipe, func(t *testing.T) {
				t.Parallel()
				w := unpack(t, release)
				run := "finished/" + recipe
				before := w.snapshot(run)
				results := w.read(run + "/results.json")
				w.write("saved.yaml", w.read(run+"/config.yaml"))

				for _, command := range [][]string{w.command(run), {"--config", "saved.yaml"}} {
					stdout, stderr := w.succeed(command...)
					assert.Contains(t, stderr, "already finished")
					assert.NoDirExists(t, w.path(run+"/set-aside"), stderr)
					w.assertUntouched(before)
					assertSameRows(t, results, w.read(run+"/results.json"))
					assertSameFigures(t, w.read(run+".stdout"), stdout)
				}
			})
		}
	})
}

// The release's --dtype auto took f32 on processors where it now takes int16.
func TestWorkInF32IsKeptUnderInt16(t *testing.T) {
	if !cpu.X86.HasAVX2 {
		t.Skip("this processor has no kernels")
	}
	forEachRelease(t, func(t *testing.T, release string) {
		w := unpack(t, release)
		for _, run := range []string{"finished/full-step-dpo", "unfinished/full-step-dpo"} {
			w.write("saved.yaml", w.read(run+"/config.yaml"))
			before := w.snapshot(run + "/sample")
			_, stderr := w.succeed("--config", "saved.yaml", "--dtype", "int16")
			assert.Contains(t, stderr, "int16 matmuls")
			assert.NoDirExists(t, w.path(run+"/set-aside"), stderr)
			w.assertUntouched(before)
		}
	})
}

func TestInterruptedTrainingResumesFromItsCheckpoint(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		for _, c := range []struct {
			run, stage string
			samples    bool // and so may take another course on another processor
		}{
			{run: "full-step-dpo", stage: "dpo"},
			{run: "math-shepherd", stage: "ppo", samples: true},
			{run: "llama-berry", stage: "refine"},
			{run: "grpo", samples: true},
			{run: "all-weights"},
		} {
			t.Run(c.run, func(t *testing.T) {
				t.Parallel()
				w := unpack(t, release)
				run := "unfinished/" + c.run
				stage := path.Join(run, c.stage)
				checkpoint := slices.Max(w.glob(stage + "/checkpoint-?"))
				firstStep, _, _ := strings.Cut(w.read(stage+"/metrics.jsonl"), "\n")
				before := w.snapshot(run, stage)

				_, stderr := w.succeed(w.command(run)...)
				assert.Contains(t, stderr, "resuming from "+checkpoint)
				assert.NoDirExists(t, w.path(run+"/set-aside"), stderr)
				assert.DirExists(t, w.path(run+"/final"))
				w.assertUntouched(before)
				metrics := w.read(stage + "/metrics.jsonl")
				assert.True(t, strings.HasPrefix(metrics, firstStep), "the steps before the checkpoint are kept")
				if !c.samples {
					// Later losses agree only if the optimizer's state and the order of the examples came back too.
					assertSameRows(t, w.read(run+".metrics"), metrics)
				}
			})
		}
	})
}

func TestInterruptedValueTreesGoOnGrowing(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		w := unpack(t, release)
		const run = "unfinished/pro-step"
		// No search reads a root's label, so it can mark the stored trees.
		w.replaceFirst(run+"/trees/pieces/0-unfinished.json", `"label":\s*0,`, `"label":0.125,`)
		before := w.snapshot(run, run+"/trees")

		_, stderr := w.succeed(w.command(run)...)
		assert.Contains(t, w.read(run+"/trees/rows.jsonl"), `"label":0.125,`)
		assert.NoDirExists(t, w.path(run+"/set-aside"), stderr)
		assert.DirExists(t, w.path(run+"/final"))
		w.assertUntouched(before)
	})
}

func TestAnInterruptedRowVerbKeepsItsRows(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		w := unpack(t, release)
		const out = "unfinished/samples.jsonl"
		piece := w.glob(out + ".partial/pieces/0-*.jsonl")[0]
		w.replaceFirst(piece, `^\{`, `{"stored":true,`) // the same seed would give the same rows again
		stored := w.read(piece)

		w.succeed(w.command(out)...)
		rest, kept := strings.CutPrefix(w.read(out), stored)
		assert.True(t, kept, "the stored rows come first")
		assert.Equal(t, 256, strings.Count(rest, "\n"), "one problem was left")
		assert.NoDirExists(t, w.path(out+".partial"))
	})
}

func TestAReleasesSearchTreesGiveTheSameTrainingData(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		w := unpack(t, release)
		const run = "finished/summarizer"
		_, stderr := w.succeed(w.command(run)...)
		assert.Contains(t, stderr, "already finished")

		metrics := w.read(run + "/metrics.jsonl")
		require.NoError(t, os.RemoveAll(w.path(run)))
		w.succeed(w.command(run)...)
		assertSameRows(t, metrics, w.read(run+"/metrics.jsonl"))
	})
}

// storedFile has a time as well as content, since work that is redone gives the same bytes.
type storedFile struct {
	content  string
	modified time.Time
}

// snapshot records the weights, rows and metrics of a run's stages, apart from unfinished ones.
func (w workspace) snapshot(run string, unfinished ...string) map[string]storedFile {
	files := map[string]storedFile{}
	require.NoError(w.t, fs.WalkDir(os.DirFS(w.dir), run, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if slices.Contains(unfinished, name) {
			return fs.SkipDir
		}
		base := entry.Name()
		if path.Ext(base) != ".safetensors" && base != "rows.jsonl" && base != "metrics.jsonl" && base != "index.json" {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		files[name] = storedFile{w.read(name), info.ModTime()}
		return nil
	}))
	return files
}

// copied matches what any call may write afresh from a finished stage: the run's model, and a trace's rows.
var copied = regexp.MustCompile(`^[^/]+/[^/]+/(final/|eval/search/rows\.jsonl)`)

func (w workspace) assertUntouched(before map[string]storedFile) {
	w.t.Helper()
	for name, stored := range before {
		info, err := os.Stat(w.path(name))
		require.NoError(w.t, err)
		assert.True(w.t, stored.content == w.read(name), "%s has changed", name)
		assert.True(w.t, copied.MatchString(name) || stored.modified.Equal(info.ModTime()), "%s was made again", name)
	}
}

// replaceFirst edits the first match in a file, which must have one.
func (w workspace) replaceFirst(name, pattern, replacement string) {
	content := w.read(name)
	expression := regexp.MustCompile(pattern)
	match := expression.FindStringSubmatchIndex(content)
	require.NotNil(w.t, match, "%s has no %s", name, pattern)
	w.write(name, content[:match[0]]+string(expression.ExpandString(nil, replacement, content, match))+content[match[1]:])
}

// assertSameFigures checks that a report still gives the release's percentages and gains, whatever its words.
func assertSameFigures(t *testing.T, released, current string) {
	t.Helper()
	figure := regexp.MustCompile(`[-+]?\d+\.\d+`)
	withoutNotes := regexp.MustCompile(`(?m)^note: .*$`).ReplaceAllString(released, "")
	wanted := figure.FindAllString(withoutNotes, -1)
	require.NotEmpty(t, wanted)
	for _, found := range figure.FindAllString(current, -1) {
		if len(wanted) > 0 && found == wanted[0] {
			wanted = wanted[1:]
		}
	}
	assert.Empty(t, wanted, "the release printed\n%s\nand this build\n%s", released, current)
}

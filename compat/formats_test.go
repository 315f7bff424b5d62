package compat

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALaterFormatIsRefusedByName(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release string) {
		for _, c := range []struct {
			file    string // a pattern
			column  string // or "" for the whole file's format
			command string
			named   string // a regular expression
		}{
			{file: "finished/summarizer/stage.json", command: "finished/summarizer", named: `stage\.json`},
			{file: "reward-models/step/final/fullstep.json", command: "outputs/step-reward-model", named: `fullstep\.json`},
			{file: "finished/full-step-dpo/final/trained_on.json", command: "outputs/trained-adapter", named: `trained_on\.json`},
			{file: "unfinished/all-weights/checkpoint-?/state.json", command: "unfinished/all-weights", named: `all-weights/checkpoint-\d`},
			{file: "index/index.json", command: "outputs/index", named: `index`},
			{file: "data/trace.jsonl", column: "tree", command: "finished/summarizer", named: `\btree\b`},
			{file: "finished/pro-step/sample/rows.jsonl", column: "trajectory", command: "outputs/trajectories", named: `trajectory`},
			{file: "finished/pro-step/trees/rows.jsonl", column: "value_tree", command: "outputs/value-trees", named: `value_tree`},
		} {
			t.Run(c.file, func(t *testing.T) {
				t.Parallel()
				w := unpack(t, release)
				before := ""
				if c.column != "" {
					before = `"` + c.column + `":\{`
				}
				for _, file := range w.glob(c.file) {
					w.replaceFirst(file, `(`+before+`"format":\s*)\d+`, "${1}99")
				}

				_, stderr, err := w.run(w.command(c.command)...)
				var exit *exec.ExitError
				require.ErrorAs(t, err, &exit)
				assert.Equal(t, 2, exit.ExitCode(), "that of bad input")
				assert.Regexp(t, c.named+`.*format 99|format 99.*`+c.named, stderr)
			})
		}
	})
}

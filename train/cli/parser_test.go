package cli

import (
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryVerbsHelpHasAnExampleThatParses(t *testing.T) {
	shellWord := regexp.MustCompile(`"[^"]*"|\S+`)
	for _, verb := range parserOf(t, new(commandLine)).Model.Children {
		require.NotEmpty(t, examples[verb.Name], verb.Name)
		beforeRedirection, _, _ := strings.Cut(examples[verb.Name], " >>")
		words := shellWord.FindAllString(verb.Name+" "+beforeRedirection, -1)
		_, err := parserOf(t, new(commandLine)).Parse(words)
		assert.NoError(t, err, strings.Join(words, " "))
	}
}

func TestTheShippedConfigsAreUnderstood(t *testing.T) {
	paths, err := filepath.Glob("../../configs/*.yaml")
	require.NoError(t, err)
	require.Len(t, paths, 6)
	for _, path := range paths {
		verb := "run"
		if strings.Contains(path, "berry") {
			verb = "eval"
		}
		if strings.Contains(path, "grpo") {
			verb = "grpo"
		}
		var line commandLine
		_, err := parserOf(t, &line).Parse([]string{verb, "--config", path, "--data", "problems", "--out", "out"})
		require.NoError(t, err, path)
		assert.Equal(t, strings.Contains(path, "7b"), line.Machine.Devices == "all", path)
	}
}

func parserOf(t *testing.T, line *commandLine, extensions ...Extension) *kong.Kong {
	parser, err := line.newParser(t.Context(), io.Discard, extensions...)
	require.NoError(t, err)
	return parser
}

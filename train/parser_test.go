package main

import (
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryVerbsHelpHasAnExampleThatParses(t *testing.T) {
	shellWord := regexp.MustCompile(`"[^"]*"|\S+`)
	for _, verb := range newParser(t.Context(), new(commandLine), io.Discard).Model.Children {
		require.NotEmpty(t, examples[verb.Name], verb.Name)
		beforeRedirection, _, _ := strings.Cut(examples[verb.Name], " >>")
		words := shellWord.FindAllString(verb.Name+" "+beforeRedirection, -1)
		_, err := newParser(t.Context(), new(commandLine), io.Discard).Parse(words)
		assert.NoError(t, err, strings.Join(words, " "))
	}
}

func TestTheShippedConfigsAreUnderstood(t *testing.T) {
	paths, err := filepath.Glob("../configs/*.yaml")
	require.NoError(t, err)
	require.Len(t, paths, 5)
	for _, path := range paths {
		verb := "run"
		if strings.Contains(path, "berry") {
			verb = "eval"
		}
		var line commandLine
		_, err := newParser(t.Context(), &line, io.Discard).Parse([]string{verb, "--config", path, "--out", "out"})
		require.NoError(t, err, path)
		assert.Equal(t, strings.Contains(path, "7b"), line.Devices == "all", path)
	}
}

package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var recordFlags = flag.String("record-flags", "", "write today's flags to testdata/flags-COMMIT.jsonl, for this `COMMIT`")

// option is what a command line or a --config file can rely on in a verb, a flag or a positional argument.
type option struct {
	Name      string   `json:"name"` // as in "sft", "sft --lr" or "index <0>"
	Type      string   `json:"type"`
	Default   string   `json:"default,omitempty"`
	Choices   []string `json:"choices,omitempty"`
	Required  bool     `json:"required,omitempty"`
	Needs     []string `json:"needs,omitempty"` // a verb's required options, so that a new one is noticed
	Separator string   `json:"separator,omitempty"`
	Section   string   `json:"section,omitempty"` // of a --config file
	Min       *float64 `json:"min,omitempty"`
	Max       *float64 `json:"max,omitempty"`
	Above     *float64 `json:"above,omitempty"`
}

func TestReleasedVerbsAndFlagsStillWork(t *testing.T) {
	today := map[string]option{}
	listOptions(today, "", parserOf(t, new(commandLine)).Model.Node)
	if *recordFlags != "" {
		writeOptions(t, filepath.Join("testdata", "flags-"+*recordFlags+".jsonl"), today)
	}

	releases, err := filepath.Glob("testdata/flags-*.jsonl")
	require.NoError(t, err)
	require.NotEmpty(t, releases)
	for _, path := range releases {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		for line := range bytes.Lines(content) {
			var released option
			require.NoError(t, json.Unmarshal(line, &released))
			current, found := today[released.Name]
			if !found {
				t.Errorf("%s: %q is gone; keep the name as an alias", path, released.Name)
				continue
			}
			assertStillAccepts(t, released, current)
		}
	}
}

// leftToTheRecipe has the defaults that the recipe now chooses. Package compat checks that a released run keeps its own.
var leftToTheRecipe = map[string]string{
	"run --rounds": "0", "run --kind": "auto", "run --step-weights": "auto",
	"demo --rounds": "0", "demo --kind": "auto", "demo --step-weights": "auto",
}

// assertStillAccepts allows an option to accept more than it did, and nothing else to change.
func assertStillAccepts(t *testing.T, released, current option) {
	name := released.Name
	assert.Equal(t, released.Type, current.Type, "the type of %s", name)
	assert.Equal(t, cmp.Or(leftToTheRecipe[name], released.Default), current.Default, "the default of %s", name)
	assert.Equal(t, released.Separator, current.Separator, "the separator of %s", name)
	assert.False(t, current.Required && !released.Required, "%s has become required", name)
	if released.Choices == nil {
		assert.Empty(t, current.Choices, "%s took any value", name)
	} else {
		assert.Subset(t, current.Choices, released.Choices, "the choices of %s", name)
	}
	if released.Section != "" {
		assert.Equal(t, released.Section, current.Section, "the --config section of %s", name)
	}
	assert.Subset(t, released.Needs, current.Needs, "what %q requires", name)
	bound := func(limit *float64, unbounded float64) float64 {
		if limit == nil {
			return unbounded
		}
		return *limit
	}
	infinity := math.Inf(1)
	assert.LessOrEqual(t, bound(current.Min, -infinity), bound(released.Min, -infinity), "the minimum of %s", name)
	assert.LessOrEqual(t, bound(current.Above, -infinity), bound(released.Above, -infinity), "the lower bound of %s", name)
	releasedMax := bound(released.Max, infinity)
	if strings.HasSuffix(name, "samples") || strings.HasSuffix(name, "passes") || strings.HasSuffix(name, "lora-rank") {
		releasedMax = min(releasedMax, 1e7) // release 5e8d889 took more, and then ran out of memory or never finished a step
	}
	assert.GreaterOrEqual(t, bound(current.Max, infinity), releasedMax, "the maximum of %s", name)
}

// listOptions adds a node's options under every spelling that the parser takes, so that a renamed one passes by its alias.
func listOptions(options map[string]option, verb string, node *kong.Node) {
	add := func(name string, o option) {
		o.Name = strings.TrimSpace(verb + " " + name)
		options[o.Name] = o
	}
	command := option{Type: "verb"}
	if node.DefaultCmd != nil {
		command.Default = node.DefaultCmd.Name
	}
	for _, f := range node.Flags {
		o := describeValue(f.Value)
		if f.Group != nil {
			o.Section = f.Group.Key
		}
		for _, name := range append([]string{f.Name}, f.Aliases...) {
			add("--"+name, o)
			if f.Tag.Negatable != "" {
				add("--no-"+name, o)
			}
		}
		if f.Short != 0 {
			add("-"+string(f.Short), o)
		}
		if f.Required {
			command.Needs = append(command.Needs, "--"+f.Name)
		}
	}
	for i, argument := range node.Positional {
		name := fmt.Sprintf("<%d>", i)
		add(name, describeValue(argument))
		if argument.Required {
			command.Needs = append(command.Needs, name)
		}
	}
	add("", command)
	for _, child := range node.Children {
		for _, name := range append([]string{child.Name}, child.Aliases...) {
			listOptions(options, strings.TrimSpace(verb+" "+name), child)
		}
	}
}

func describeValue(value *kong.Value) option {
	limit := func(tag string) *float64 {
		number, err := strconv.ParseFloat(value.Tag.Get(tag), 64)
		if err != nil {
			return nil
		}
		return &number
	}
	o := option{
		Type:     kindOf(value.Target.Type()),
		Default:  value.Default,
		Required: value.Required,
		Min:      limit("min"),
		Max:      limit("max"),
		Above:    limit("above"),
	}
	if value.Enum != "" {
		o.Choices = value.EnumSlice()
	}
	if value.IsSlice() && value.Tag.Sep > 0 {
		o.Separator = string(value.Tag.Sep)
	}
	if value.IsMap() && value.Tag.MapSep > 0 {
		o.Separator = string(value.Tag.MapSep)
	}
	return o
}

// kindOf spells a type without its names, which a command line cannot see.
func kindOf(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return "optional " + kindOf(t.Elem())
	case reflect.Slice:
		return "list of " + kindOf(t.Elem())
	case reflect.Map:
		return "map of " + kindOf(t.Elem())
	default:
		return t.Kind().String()
	}
}

func writeOptions(t *testing.T, path string, options map[string]option) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, name := range slices.Sorted(maps.Keys(options)) {
		require.NoError(t, encoder.Encode(options[name]))
	}
	require.NoError(t, os.WriteFile(path, lines.Bytes(), 0o644))
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"fullstep/internal/charset"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/settings"
	"fullstep/train/recipe"
)

// BeforeResolve gives kong the demo's settings, over them those of --paper, and over both those of --config.
func (*commandLine) BeforeResolve(line *kong.Context) error {
	given := func(name string) any { return line.FlagValue(named(line.Flags(), name)) }
	if line.Selected() == nil {
		return nil
	}
	if line.Selected().Name == "demo" {
		defaults := recipe.DemoSettings(given("tiny").(bool), given("recipe").(string))
		if given("task") == "habit" {
			defaults = [][]byte{recipe.HabitSettings()}
		}
		for _, text := range defaults {
			demo, err := parseConfig(line, "the demo's settings", text)
			if err != nil {
				return err
			}
			line.AddResolver(demo.resolver())
		}
	}
	config, err := readConfig(line, given("config").(string))
	if err != nil {
		return err
	}
	if paper := named(line.Flags(), "paper"); paper != nil && (given("paper") == true || config[paper] == "true") {
		line.AddResolver(paperSettings(line).resolver())
	}
	line.AddResolver(config.resolver())
	return nil
}

// flagValues are a string, or a list of them, for some flags.
type flagValues map[*kong.Flag]any

func (v flagValues) resolver() kong.Resolver {
	return kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) { return v[flag], nil })
}

// paperSettings has the flags in which recipe.PaperRun differs from the defaults.
func paperSettings(line *kong.Context) flagValues {
	values := flagValues{}
	defaults := settings.Flags(new(recipe.DefaultRun()))
	for i, flag := range settings.Flags(new(recipe.PaperRun())) {
		if value := fmt.Sprint(flag.Target); value != fmt.Sprint(defaults[i].Target) {
			values[named(line.Flags(), flag.Name)] = value
		}
	}
	return values
}

// readConfig has no values for the path "".
func readConfig(line *kong.Context, path string) (flagValues, error) {
	if path == "" {
		return nil, nil
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		return nil, input.Errorf("--config: %w; name a YAML file", err)
	}
	text, err := charset.Decode(path, stored)
	if err != nil {
		return nil, err
	}
	return parseConfig(line, path, text)
}

func named(flags []*kong.Flag, name string) *kong.Flag {
	if i := slices.IndexFunc(flags, func(flag *kong.Flag) bool { return flag.Name == name || slices.Contains(flag.Aliases, name) }); i >= 0 {
		return flags[i]
	}
	return nil
}

// inGroup takes a nil flag too.
func inGroup(flag *kong.Flag, key string) bool {
	return flag != nil && flag.Group != nil && flag.Group.Key == key
}

// configFile is a YAML file of flags, being read for one verb.
type configFile struct {
	line   *kong.Context
	path   string
	values flagValues
}

func parseConfig(line *kong.Context, path string, text []byte) (flagValues, error) {
	file, err := parser.ParseBytes(text, 0)
	if syntax, located := errors.AsType[yaml.Error](err); located {
		return nil, input.Errorf("%s:%d: %s; mend the YAML", path, syntax.GetToken().Position.Line, syntax.GetMessage())
	}
	if err != nil {
		return nil, input.Errorf("%s: %w; mend the YAML", path, err)
	}
	c := configFile{line, path, flagValues{}}
	for _, document := range file.Docs {
		if err := c.read("", document.Body); err != nil {
			return nil, err
		}
	}
	return c.values, nil
}

func (c configFile) errorAt(node ast.Node, format string, args ...any) error {
	return input.Errorf("%s:%d: %s", c.path, node.GetToken().Position.Line, fmt.Sprintf(format, args...))
}

// verbFlags lists the flags of the verb with that name, or of all verbs for "".
func (c configFile) verbFlags(name string) (flags []*kong.Flag) {
	for _, verb := range c.line.Model.Children {
		if name == "" || verb.Name == name {
			flags = slices.Concat(flags, c.line.Model.Flags, verb.Flags)
		}
	}
	return flags
}

// read takes the keys of a section, or of the top level for "". A section outranks the top level.
func (c configFile) read(section string, body ast.Node) error {
	if body == nil || body.Type() == ast.NullType {
		return nil
	}
	mapping, ok := body.(*ast.MappingNode)
	if !ok {
		return c.errorAt(body, `expected lines of the form "flag: value"`)
	}
	var sections []*ast.MappingValueNode
	for _, entry := range mapping.Values {
		key := entry.Key.GetToken().Value
		if section == "" && c.isSection(key, entry.Value) {
			sections = append(sections, entry)
			continue
		}
		if err := c.set(section, key, entry); err != nil {
			return err
		}
	}
	for _, entry := range sections {
		if err := c.read(entry.Key.GetToken().Value, entry.Value); err != nil {
			return err
		}
	}
	return nil
}

// isSection tells the section "index:" from the flag in "index: DIR".
func (c configFile) isSection(key string, value ast.Node) bool {
	isFlag := named(c.verbFlags(""), key) != nil && value.Type() != ast.MappingType
	return key != "" && !isFlag && (c.verbFlags(key) != nil || isStage(key))
}

func isStage(section string) bool {
	return slices.ContainsFunc(groups, func(g kong.Group) bool { return g.Key == section })
}

// sharedSections are not one verb's.
var sharedSections = []string{"online", "variants", "refine", "search", "index", "trees", "servers"}

// commandLineOnly are the flags that a file cannot set.
var commandLineOnly = []string{"help", "help-all", "version", "config", "tiny"}

func (c configFile) set(section, key string, entry *ast.MappingValueNode) error {
	flag, err := c.flagFor(section, key, entry.Key)
	if flag == nil || err != nil {
		return err
	}
	c.values[flag], err = c.parse(flag, entry.Value)
	return err
}

// flagFor finds the selected verb's flag that a key sets. It is nil if the key is for another verb.
func (c configFile) flagFor(section, key string, at ast.Node) (*kong.Flag, error) {
	verb := c.line.Selected().Name
	shared := slices.Contains(sharedSections, section)
	owner := section // the verb that must have the key; "" for any
	if shared || inGroup(named(c.verbFlags("run"), key), section) {
		owner = ""
	}
	if named(c.verbFlags(owner), key) == nil || slices.Contains(commandLineOnly, key) {
		return nil, c.errorAt(at, `unknown key %q; keys are the flags' names without their dashes, as "fullstep %s --help-all" lists them`, key, cmp.Or(owner, verb))
	}

	flag := named(c.line.Flags(), key)
	if (verb == "run" || verb == "demo") && isStage(section) {
		if prefixed := named(c.line.Flags(), section+"-"+key); prefixed != nil {
			return prefixed, nil
		}
		if !inGroup(flag, section) {
			return nil, c.errorAt(at, "%s cannot set %q for %s alone; move it to the top level, or run the stages as verbs", verb, key, section)
		}
		return flag, nil
	}
	applies := section == "" || section == verb || shared && inGroup(flag, section)
	if !applies {
		return nil, nil
	}
	if flag == nil {
		progress.Warnf("%s:%d: %s has no --%s, so that line has no effect on it", c.path, at.GetToken().Position.Line, verb, key)
	}
	return flag, nil
}

// parse gives a value's text as it was written, so that it means what it would on the command line.
func (c configFile) parse(flag *kong.Flag, node ast.Node) (any, error) {
	if node.Type() == ast.NullType {
		return nil, nil
	}
	value := scalarText(node)
	elements := []any{value}
	if sequence, isList := node.(*ast.SequenceNode); isList && flag.IsSlice() {
		elements = []any{}
		for _, element := range sequence.Values {
			elements = append(elements, scalarText(element))
		}
		value = elements
	}
	if slices.Contains(elements, nil) {
		return nil, c.errorAt(node, "%q takes a plain value; put it in quotes if it is text", flag.Name)
	}
	for _, element := range elements {
		for text := range strings.SplitSeq(element.(string), ",") {
			if flag.Enum != "" && !flag.EnumMap()[text] {
				return nil, c.errorAt(node, "%q is %q; use one of %s", flag.Name, text, flag.Enum)
			}
		}
	}
	if _, isList := value.([]any); isList && flag.Target.Type().Elem().Kind() != reflect.String { // kong parses numbers only from one text
		value = strings.Join(lists.Map(elements, func(element any) string { return element.(string) }), ",")
	}
	trial := *flag.Value // so that an error names the file's line
	if err := trial.Parse(kong.Scan().PushTyped(value, kong.FlagValueToken), reflect.New(flag.Target.Type()).Elem()); err != nil {
		return nil, c.errorAt(node, "%v", err)
	}
	return value, nil
}

// scalarText is a string, or nil for a node that is no plain value.
func scalarText(node ast.Node) any {
	switch node := node.(type) {
	case *ast.LiteralNode:
		return node.Value.Value
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return node.GetToken().Value
	}
	return nil
}

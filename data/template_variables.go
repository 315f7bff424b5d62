package data

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
	"github.com/go-json-experiment/json/jsontext"
)

// thinkingVariable is the switch that Qwen3's template has, and most others with it.
const thinkingVariable = "enable_thinking"

// parseVariables joins a row's "chat_template_kwargs" and "tools" as one JSON object, or gives "" without them.
func parseVariables(row Row) (string, error) {
	if !row.Has("tools") && !row.Has("chat_template_kwargs") {
		return "", nil
	}
	variables := NewRow()
	if object := row.embeddedJSON("chat_template_kwargs"); len(object) > 0 {
		var err error
		if variables, err = parseRow(row.PlaceOnly(), object); err != nil {
			return "", row.wrongType("chat_template_kwargs", "an object of the chat template's variables")
		}
	}
	if count, _ := countTools(row); count > 0 {
		variables = variables.With("tools", row.embeddedJSON("tools"))
	}
	if variables.Size() == 0 {
		return "", nil
	}
	line, err := variables.appendLine(nil)
	return strings.TrimSpace(string(line)), err
}

// countTools reports too whether "tools" is JSON schemas. A data set may mean something else by that name.
func countTools(row Row) (count int, areSchemas bool) {
	var schemas []map[string]json.RawMessage
	if tools := row.embeddedJSON("tools"); len(tools) > 0 && json.Unmarshal(tools, &schemas) != nil {
		return 0, false
	}
	return len(schemas), true
}

// addVariables gives a template the members of a JSON object. A null is left out, as Parquet adds one for every key that another row has.
func (c *chatTemplate) addVariables(to map[string]jinja.Value, object string) error {
	if object == "" {
		return nil
	}
	columns, err := splitColumns([]byte(object))
	if err != nil {
		return err
	}
	for variable := range columns.all() {
		if string(variable.value) == "null" {
			continue
		}
		if to[string(variable.name)], err = c.readValue(jsontext.NewDecoder(bytes.NewReader(variable.value), allowLoneSurrogates)); err != nil {
			return err
		}
	}
	return nil
}

// The interpreter's tojson sorts keys when it indents, and ignores sort_keys. So those calls go through these filters.
var (
	indentedJSON = regexp.MustCompile(`\btojson\(indent=(\d)\)`)
	sortedJSON   = regexp.MustCompile(`\btojson\(sort_keys=true, separators=\(",", ":"\)\)`)
)

func withJSONFilters(source string) string {
	return sortedJSON.ReplaceAllString(indentedJSON.ReplaceAllString(source, "tojson | indent_json($1)"), "tojson | sort_json")
}

func indentJSON(arguments []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	var indented bytes.Buffer
	err := json.Indent(&indented, []byte(arguments[0].AsString()), "", strings.Repeat(" ", int(arguments[1].AsInt())))
	return jinja.NewString(indented.String()), err
}

func sortJSON(arguments []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	sorted, err := jsontext.AppendFormat(nil, arguments[0].AsString(), jsontext.ReorderRawObjects(true))
	return jinja.NewString(string(sorted)), err
}

// readValue keeps the order of an object's keys, which a template prints.
func (c *chatTemplate) readValue(decoder *jsontext.Decoder) (jinja.Value, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return jinja.None(), err
	}
	switch kind := token.Kind(); kind {
	case '"':
		return jinja.NewString(c.mark(token.String())), nil
	case 't', 'f':
		return jinja.NewBool(token.Bool()), nil
	case '0':
		if whole, err := strconv.ParseInt(token.String(), 10, 64); err == nil {
			return jinja.NewInt(whole), nil
		}
		number, err := strconv.ParseFloat(token.String(), 64)
		return jinja.NewFloat(number), err
	case '[', '{':
		var members []jinja.Value // an object's keys and values in turn
		for decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
			member, err := c.readValue(decoder)
			if err != nil {
				return member, err
			}
			members = append(members, member)
		}
		_, err := decoder.ReadToken()
		if kind == '[' {
			return jinja.NewList(members), err
		}
		object := jinja.NewDict()
		for pair := range slices.Chunk(members, 2) {
			object.AsDict().Set(pair[0].AsString(), pair[1])
		}
		return object, err
	}
	return jinja.None(), nil
}

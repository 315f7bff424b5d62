// Package settings reads the tags of a settings struct, so that Go callers and the command line get
// the same defaults and the same checks.
//
// The tags are kong's (default, enum, required, embed), and these:
//
//	min, max, above   bounds on a number
//	choices           the name of a table of variants, such as "loss"; the command lists its entries
//	free              the result does not depend on the setting, so it may change when work resumes
package settings

import (
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"fullstep/internal/input"
)

// Flags lists the settings of the struct that target points to, under their names on the command line.
func Flags(target any) []*kong.Flag {
	return kong.Must(target, kong.NoDefaultHelp()).Model.Flags
}

// Default returns a T with the defaults that its tags give.
func Default[T any]() T {
	var value T
	for _, flag := range Flags(&value) {
		if err := flag.Reset(); err != nil {
			panic(err) // a tag in our own source is malformed
		}
	}
	return value
}

// IsDefault reports whether a flag has its default value, or its zero value, which stands for that.
func IsDefault(flag *kong.Flag) bool {
	value := reflect.Indirect(flag.Target)
	if !value.IsValid() || value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0 {
		return true
	}
	if !flag.HasDefault {
		return false
	}
	byDefault := reflect.New(value.Type()).Elem()
	parser := *flag.Value // parsing marks a value as set
	err := parser.Parse(kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: flag.Default}), byDefault)
	return err == nil && reflect.DeepEqual(value.Interface(), byDefault.Interface())
}

// IsNil reports whether an interface is nil, or holds a nil pointer.
func IsNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// Check holds the struct that target points to to its tags.
func Check(target any) error {
	parser, err := kong.New(target, kong.NoDefaultHelp())
	if err != nil {
		return input.Errorf("the settings cannot be flags: %w; correct the field's name or tags", err)
	}
	for _, flag := range parser.Model.Flags {
		if flag.Required && flag.Target.IsZero() {
			return input.Errorf("--%s is not set; give it a value", flag.Name)
		}
		if err := checkEnum(flag); err != nil {
			return err
		}
	}
	return CheckRanges(parser.Model.Flags)
}

func checkEnum(flag *kong.Flag) error {
	if flag.Enum == "" {
		return nil
	}
	values := []reflect.Value{flag.Target}
	if flag.IsSlice() {
		values = nil
		for _, element := range flag.Target.Seq2() {
			values = append(values, element)
		}
	}
	for _, value := range values {
		if value.Kind() == reflect.String && !flag.EnumMap()[value.String()] {
			return unknown(flag.Name, value.String(), flag.EnumSlice())
		}
	}
	return nil
}

func unknown(flag, value string, known []string) error {
	return input.Errorf("--%s is %q; use one of %s", flag, value, strings.Join(known, ", "))
}

// Find returns the entry of a table of variants that a flag names.
func Find[T any](flag, value string, table []T, name func(T) string) (T, error) {
	var names []string
	for _, entry := range table {
		if name(entry) == value {
			return entry, nil
		}
		names = append(names, name(entry))
	}
	var none T
	return none, unknown(flag, value, names)
}

// CheckRanges holds numeric flags to their min, max and above tags.
func CheckRanges(flags []*kong.Flag) error {
	for _, flag := range flags {
		var value float64
		switch target := reflect.Indirect(flag.Target); target.Kind() {
		case reflect.Int:
			value = float64(target.Int())
		case reflect.Float64:
			value = target.Float()
		default:
			continue
		}
		if wanted := brokenBound(flag.Tag, value); wanted != "" {
			return input.Errorf("--%s is %v; it must be %s", flag.Name, reflect.Indirect(flag.Target), wanted)
		}
	}
	return nil
}

// brokenBound says what the value should have been, or returns "" if it is within its bounds.
func brokenBound(tag *kong.Tag, value float64) string {
	bound := func(name string, unbounded float64) float64 {
		if limit, err := strconv.ParseFloat(tag.Get(name), 64); err == nil {
			return limit
		}
		return unbounded
	}
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return "a finite number"
	case value < bound("min", math.Inf(-1)):
		return "at least " + tag.Get("min")
	case value > bound("max", math.Inf(1)):
		return "at most " + tag.Get("max")
	case value <= bound("above", math.Inf(-1)):
		return "above " + tag.Get("above")
	}
	return ""
}

// Each visits every T among the settings that target points to, at any depth.
func Each[T any](target any, visit func(*T)) {
	value := reflect.Indirect(reflect.ValueOf(target))
	if value.Kind() != reflect.Struct || !value.CanAddr() {
		return
	}
	if found, is := value.Addr().Interface().(*T); is {
		visit(found)
	}
	for field, content := range value.Fields() {
		switch {
		case !field.IsExported() || field.Tag.Get("kong") == "-":
		case content.Kind() == reflect.Struct:
			Each(content.Addr().Interface(), visit)
		case content.Kind() == reflect.Interface && !content.IsNil():
			Each(content.Interface(), visit)
		}
	}
}

// Settable reports whether Flags can see all of a value's settings, which it cannot in a struct passed by value.
func Settable(value any) bool {
	kind := reflect.TypeOf(value)
	if kind.Kind() != reflect.Struct {
		return true
	}
	for field := range kind.Fields() {
		if field.IsExported() && field.Tag.Get("kong") != "-" {
			return false
		}
	}
	return true
}

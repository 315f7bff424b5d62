package workdir

import (
	"fmt"
	"reflect"

	"fullstep/internal/settings"
	"fullstep/internal/shell"
)

// CommandLine is the command that has these settings. It leaves out those that are at their defaults.
func CommandLine(verb string, flags any) string {
	words := []string{"fullstep", verb}
	for _, flag := range settings.Flags(flags) {
		value := reflect.Indirect(flag.Target)
		isSet := flag.Target.Kind() == reflect.Pointer || flag.HasDefault && value.Kind() != reflect.String // so 0 is a choice
		switch {
		case !value.IsValid() || flag.Hidden || fmt.Sprint(value) == flag.Default:
		case value.IsZero() && !isSet:
		case value.Kind() == reflect.Bool && value.Bool():
			words = append(words, "--"+flag.Name)
		case value.Kind() == reflect.Bool:
			words = append(words, "--no-"+flag.Name)
		case value.Kind() == reflect.Slice:
			for _, element := range value.Seq2() {
				words = append(words, "--"+flag.Name, fmt.Sprint(element))
			}
		default:
			words = append(words, "--"+flag.Name, fmt.Sprint(value))
		}
	}
	return shell.Join(words...)
}

package main

import (
	"math"
	"reflect"
	"strconv"

	"github.com/alecthomas/kong"

	"fullstep/internal/input"
)

// checkRanges holds numeric flags to their min, max and above tags.
func checkRanges(flags []*kong.Flag) error {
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
		bound := func(tag string, unbounded float64) float64 {
			if limit, err := strconv.ParseFloat(flag.Tag.Get(tag), 64); err == nil {
				return limit
			}
			return unbounded
		}
		var wanted string
		switch {
		case math.IsNaN(value) || math.IsInf(value, 0):
			wanted = "a finite number"
		case value < bound("min", value):
			wanted = "at least " + flag.Tag.Get("min")
		case value > bound("max", value):
			wanted = "at most " + flag.Tag.Get("max")
		case value <= bound("above", math.Inf(-1)):
			wanted = "above " + flag.Tag.Get("above")
		default:
			continue
		}
		return input.Errorf("--%s is %v; it must be %s", flag.Name, value, wanted)
	}
	return nil
}

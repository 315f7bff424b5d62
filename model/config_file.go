package model

import (
	"encoding/json"
	"reflect"
	"regexp"

	"fullstep/internal/disk"
	"fullstep/internal/input"
)

// configFile is a config.json, or the "text_config" of a multimodal model's. It knows which keys have been read.
// Its methods panic on bad input, and ReadConfig returns that.
type configFile struct {
	path       string
	multimodal bool
	keys       map[string]bool
	ignored    *regexp.Regexp // may be nil
}

// decode reads the text model's settings into a pointer.
func (f *configFile) decode(into any) {
	if f.multimodal {
		into = &struct {
			Text any `json:"text_config"`
		}{into}
	}
	if err := disk.ReadJSON(f.path, into); err != nil {
		panic(err)
	}
}

// read is decode for a struct, whose keys then count as read.
func (f *configFile) read(into any) {
	f.decode(into)
	for field := range reflect.TypeOf(into).Elem().Fields() {
		f.keys[field.Tag.Get("json")] = true
	}
}

func (f *configFile) settings() (settings map[string]json.RawMessage) {
	f.decode(&settings)
	return settings
}

// ignore accepts the keys that match a pattern, which play no part in the family's text model.
func (f *configFile) ignore(pattern string) { f.ignored = regexp.MustCompile(pattern) }

func (f *configFile) require(holds bool, otherwise string) {
	if !holds {
		f.refuse("%s; use another model, or correct the file", otherwise)
	}
}

func (f *configFile) refuse(format string, args ...any) {
	panic(input.Errorf("%s: "+format, append([]any{f.path}, args...)...))
}

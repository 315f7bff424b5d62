package cli

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"fullstep/train/internal/workdir"
)

// outputFlags name files to write. Every other flag that takes a file, a folder or a model, and every argument, names one to read.
var outputFlags = []string{"out", "trace", "write-pairs"}

// checkOutputs refuses an output that is an input, or whose name is that of another format.
func checkOutputs(parsed *kong.Context) error {
	var outputs, inputs []workdir.File
	for _, flag := range parsed.Flags() {
		switch {
		case slices.Contains(outputFlags, flag.Name):
			outputs = append(outputs, filesOf("--"+flag.Name, flag.Value)...)
		case flag.Name == "data" && annotatesInPlace(parsed):
		case slices.Contains([]string{"FILE", "DIR"}, flag.PlaceHolder) || flag.Name == "model" || flag.Name == "reward-model":
			inputs = append(inputs, filesOf("--"+flag.Name, flag.Value)...)
		}
	}
	for _, argument := range parsed.Selected().Positional {
		inputs = append(inputs, filesOf("an argument", argument)...)
	}
	if err := workdir.RefuseOverwriting(outputs, inputs); err != nil {
		return err
	}
	for _, output := range outputs {
		if err := workdir.CheckRowsName(output.Path); err != nil {
			return err
		}
	}
	return nil
}

func filesOf(label string, value *kong.Value) (files []workdir.File) {
	paths, _ := value.Target.Interface().([]string)
	if path, isOne := value.Target.Interface().(string); isOne && path != "" {
		paths = []string{path}
	}
	for _, path := range paths {
		files = append(files, workdir.File{Flag: label, Path: path})
	}
	return files
}

// annotatesInPlace reports whether a verb only adds columns to a whole file of JSON Lines, which it may then replace.
func annotatesInPlace(parsed *kong.Context) bool {
	otherFormats := []string{".json", ".csv", ".tsv", ".parquet", ".gz"}
	for _, flag := range parsed.Flags() {
		switch flag.Name {
		case "limit", "shard":
			if !flag.Target.IsZero() {
				return false
			}
		case "data":
			if slices.Contains(otherFormats, strings.ToLower(filepath.Ext(flag.Target.String()))) {
				return false
			}
		}
	}
	return slices.Contains([]string{"grade", "label", "score"}, parsed.Selected().Name)
}

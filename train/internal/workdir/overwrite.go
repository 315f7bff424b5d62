package workdir

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/stored"
	"fullstep/model"
)

// File is a path that the user gave, with the flag or argument that gave it.
type File struct{ Flag, Path string }

// RefuseOverwriting fails if an output is an input, or another output, by any path or link.
// An input of "-" is standard input. Pipes and devices lose nothing, and pass.
func RefuseOverwriting(outputs, inputs []File) error {
	for i, output := range outputs {
		for _, read := range inputs {
			if SameFile(output.Path, read.Path) || readWithin(output.Path, read) {
				return input.Errorf("%s would replace %s, which is read as %s; write to another place", output.Flag, output.Path, read.Flag)
			}
		}
		for _, other := range outputs[:i] {
			if SameFile(output.Path, other.Path) || sameNewFile(output.Path, other.Path) {
				return input.Errorf("%s and %s are both %s; give each a file of its own", other.Flag, output.Flag, output.Path)
			}
		}
	}
	return nil
}

// SameFile reports whether writing output would replace the other.
func SameFile(output, other string) bool {
	written, err := os.Stat(writtenPath(output))
	if err != nil || !written.Mode().IsRegular() {
		return false
	}
	found, err := os.Stat(other)
	if other == "-" {
		found, err = os.Stdin.Stat()
	}
	return err == nil && os.SameFile(written, found)
}

// sameNewFile compares paths at which there is nothing yet.
func sameNewFile(a, b string) bool {
	_, errExisting := os.Stat(a)
	a, errA := filepath.Abs(a)
	b, errB := filepath.Abs(b)
	return errExisting != nil && errA == nil && errB == nil && a == b
}

// writtenPath is the file that disk.WriteFile would replace. That takes "missing/../a" for "a".
func writtenPath(output string) string {
	if disk.Exists(output) {
		return output
	}
	return filepath.Clean(output)
}

// readWithin reports whether output is a file that would be read as part of an input that is a folder.
func readWithin(output string, read File) bool {
	output, err := filepath.EvalSymlinks(writtenPath(output))
	if err != nil {
		return false
	}
	if strings.HasSuffix(read.Flag, "data") {
		return data.IsRowFile(output) && sameDir(filepath.Dir(output), read.Path)
	}
	name := filepath.Base(output)
	ours := []string{stored.Manifest, stored.Config, stored.Results, stored.Metrics, stored.Rows, "config.json", "adapter_config.json", "fullstep.json", "index.json"}
	if !slices.Contains(ours, name) && filepath.Ext(name) != ".safetensors" && !strings.HasPrefix(name, "tokenizer") {
		return false
	}
	for dir, _ := filepath.Abs(output); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if sameDir(dir, read.Path) {
			return true
		}
	}
	return false
}

// RefuseWithinModel fails if out is a model's folder, or a final/ in it, which would then stand for the model.
func RefuseWithinModel(out string, files model.Source) error {
	clean := filepath.Clean(out)
	for _, dir := range []string{files.Dir, files.Adapter} {
		if sameDir(clean, dir) || filepath.Base(clean) == stored.Final && sameDir(filepath.Dir(clean), dir) {
			return input.Errorf("--out %s would write within the model that training starts from; choose a folder of its own", out)
		}
	}
	return nil
}

func sameDir(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && first.IsDir() && os.SameFile(first, second)
}

package workdir

import (
	"os"
	"path/filepath"

	"fullstep/internal/input"
)

// File is a path that the user gave, with the flag or argument that gave it.
type File struct{ Flag, Path string }

// RefuseOverwriting fails if an output is an input, or another output, by any path or link.
// An input of "-" is standard input. Pipes and devices lose nothing, and pass.
func RefuseOverwriting(outputs, inputs []File) error {
	for i, output := range outputs {
		for _, read := range inputs {
			if SameFile(output.Path, read.Path) {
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
	written, err := os.Stat(output)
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

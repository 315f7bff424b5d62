package disk

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"fullstep/internal/progress"
)

// ErrDamaged is the failure of a file that has changed since it was sealed.
var ErrDamaged = errors.New("it does not match its checksum")

const (
	checksumSuffix = ".checksum"
	originPrefix   = "made by "
)

// checksumFile is within a folder, and hidden beside a file.
func checksumFile(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, checksumSuffix)
	}
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+checksumSuffix)
}

// Seal records the checksum of a file, or those of the weights in a folder, and a word for what made them.
func Seal(path, origin string) error {
	sums, err := checksums(path)
	if err != nil {
		return err
	}
	return WriteFile(checksumFile(path), func(w io.Writer) error {
		_, err := io.WriteString(w, sums+originPrefix+origin+"\n")
		return err
	})
}

// CheckSeal returns what Seal was told of a path's origin, or fails with ErrDamaged. A path that was
// never sealed passes, since release 5e8d889 sealed nothing.
func CheckSeal(path string) (origin string, err error) {
	recorded, err := os.ReadFile(checksumFile(path))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	sums, err := checksums(path)
	if err != nil {
		return "", err
	}
	origin, matches := strings.CutPrefix(string(recorded), sums+originPrefix)
	if !matches {
		return "", ErrDamaged
	}
	return strings.TrimSpace(origin), nil
}

// checksums has a line for each file, with its CRC-32C and its size. That is as fast as any disk, and
// the damage to be found is accidental.
func checksums(path string) (string, error) {
	root, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	var lines strings.Builder
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name != root && filepath.Ext(name) != ".safetensors" {
			return err
		}
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		hash := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		size, err := io.Copy(hash, file)
		relative, _ := filepath.Rel(root, name) // it is within root
		fmt.Fprintf(&lines, "crc32c %08x %d %s\n", hash.Sum32(), size, relative)
		return errors.Join(err, file.Close())
	})
	return lines.String(), err
}

// RemoveSealed is os.RemoveAll, and takes any checksum with it.
func RemoveSealed(path string) error {
	return errors.Join(os.RemoveAll(checksumFile(path)), os.RemoveAll(path))
}

// Intact reports whether there is finished work at path. Work that is damaged is first moved out of the way.
func Intact(path string) (bool, error) {
	if !Exists(path) {
		return false, nil
	}
	_, err := CheckSeal(path)
	if errors.Is(err, ErrDamaged) {
		return false, MoveDamaged(path, err)
	}
	return err == nil, err
}

// MoveDamaged renames a file or folder to PATH.damaged, or if that is taken, to PATH.damaged-N.
func MoveDamaged(path string, cause error) error {
	aside := path + ".damaged"
	for n := 2; Exists(aside); n++ {
		aside = fmt.Sprintf("%s.damaged-%d", path, n)
	}
	if err := os.Rename(path, aside); err != nil {
		return err
	}
	progress.Warnf("%s is damaged (%v), so its work is done again; it is now %s", path, cause, aside)
	return os.RemoveAll(checksumFile(path))
}

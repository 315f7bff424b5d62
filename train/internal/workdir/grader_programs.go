package workdir

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

var scriptExtensions = []string{".py", ".sh", ".bash", ".awk", ".sed", ".js", ".mjs", ".ts", ".go", ".rb", ".pl", ".lua", ".r", ".jl", ".jar", ".jq"}

// hashPrograms lists the scripts and executables that a shell command names. Its other files may be its
// logs or caches, which change with every call.
func hashPrograms(command string) string {
	var hashes []string
	for _, name := range namedPaths(command) {
		path := os.ExpandEnv(name)
		if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
			path = filepath.Join(os.Getenv("HOME"), rest)
		}
		if !isProgram(path) {
			continue
		}
		if text, err := os.ReadFile(path); err == nil { // what we cannot read, the verdicts will show
			hashes = append(hashes, fmt.Sprintf("%s sha256 %.6x", name, sha256.Sum256(text)))
		}
	}
	return strings.Join(hashes, ", ")
}

// namedPaths lists whatever in a command may be a path, also after a cd, and the files of a "python -m".
func namedPaths(command string) []string {
	words := strings.FieldsFunc(command, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`'"=;|&()<>`, r) })
	paths := slices.Concat(words, strings.Split(command, `'`), strings.Split(command, `"`)) // a quoted one may have spaces
	var folders []string
	for i := 1; i < len(words); i++ {
		switch words[i-1] {
		case "cd":
			folders = append(folders, words[i])
		case "-m":
			module := strings.ReplaceAll(words[i], ".", "/")
			paths = append(paths, module+".py", module+"/__main__.py")
		}
	}
	for _, path := range paths {
		for _, folder := range folders {
			paths = append(paths, filepath.Join(folder, path))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	extension := strings.ToLower(filepath.Ext(path))
	return slices.Contains(scriptExtensions, extension) || extension == "" && info.Mode()&0o111 != 0
}

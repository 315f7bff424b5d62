// Package shell writes commands for a user to paste.
package shell

import (
	"os"
	"regexp"
	"runtime/debug"
	"strings"

	"fullstep/internal/lists"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Join quotes the words that a shell would otherwise change.
func Join(words ...string) string {
	return strings.Join(lists.Map(words, func(word string) string {
		if plainWord.MatchString(word) {
			return word
		}
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}), " ")
}

// Program is how this one was started.
func Program() string {
	info, known := debug.ReadBuildInfo()
	if !known || !strings.Contains(os.Args[0], "go-build") {
		return Join(os.Args[0])
	}
	return "go run ." + strings.TrimPrefix(info.Path, info.Main.Path)
}

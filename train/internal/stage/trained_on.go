package stage

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
)

const (
	trainedOnFormat = 1
	trainedOnFile   = "trained_on.json"
)

// problemSet is the problems that a model has been trained on here, as sorted hashes. It is saved with
// the model, so that a test on the same problems cannot pass unnoticed.
type problemSet []string

type savedProblemSet struct {
	Format   int        `json:"format"`
	Problems problemSet `json:"problems"`
}

// wordingOf hashes a question, or the user's turns of a conversation, whatever its case and white space.
func wordingOf(prompt data.Prompt) string {
	text := prompt.Question + prompt.Text
	for _, message := range prompt.Messages {
		if message.Role == "user" {
			text += message.Content
		}
	}
	return ProblemID(data.Prompt{Text: strings.Join(strings.Fields(strings.ToLower(text)), "")})
}

func (s problemSet) with(prompts []data.Prompt) problemSet {
	s = slices.Clone(s)
	for _, prompt := range prompts {
		s = append(s, wordingOf(prompt))
	}
	slices.Sort(s)
	return slices.Compact(s)
}

func readProblemSet(dir string) (problemSet, error) {
	var saved savedProblemSet
	path := filepath.Join(dir, trainedOnFile)
	if err := disk.ReadJSON(path, &saved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if saved.Format > trainedOnFormat {
		return nil, input.Errorf("%s has format %d, and this release reads format %d; upgrade fullstep", path, saved.Format, trainedOnFormat)
	}
	return saved.Problems, nil
}

func (s problemSet) write(dir string) error {
	if len(s) == 0 {
		return nil
	}
	return disk.WriteJSON(filepath.Join(dir, trainedOnFile), savedProblemSet{trainedOnFormat, s})
}

// countSeen warns of test problems that any of the sets holds, and returns how many there are.
func countSeen(problems []data.Problem, sets []problemSet) int {
	all := slices.Sorted(slices.Values(slices.Concat(sets...)))
	seen, _ := partition(problems, func(p data.Problem) bool {
		_, found := slices.BinarySearch(all, wordingOf(p.Prompt))
		return found
	})
	if len(seen) > 0 {
		progress.Warnf("%d of %d test problems are in the training data, so the result flatters the model; the first is %s", len(seen), len(problems), seen[0].Row.Place())
	}
	return len(seen)
}

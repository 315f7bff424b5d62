package policy

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"fullstep/checkpoints"
	"fullstep/data"
	"fullstep/internal/disk"
)

const (
	trainedOnFormat = 1
	trainedOnFile   = "trained_on.json"
)

// ProblemSet is the sorted IDs of the problems that a model has been trained on here. It is saved with
// the model, so that a test on the same problems cannot pass unnoticed.
type ProblemSet []string

type savedProblemSet struct {
	Format   int        `json:"format"`
	Problems ProblemSet `json:"problems"`
}

// With returns the set with more problems in it.
func (s ProblemSet) With(prompts ...data.Prompt) ProblemSet {
	s = slices.Clone(s)
	for _, prompt := range prompts {
		s = append(s, prompt.Normalized().ID())
	}
	slices.Sort(s)
	return slices.Compact(s)
}

// Contains ignores case and white space.
func (s ProblemSet) Contains(prompt data.Prompt) bool {
	_, found := slices.BinarySearch(s, prompt.Normalized().ID())
	return found
}

func readProblemSet(dir string) (ProblemSet, error) {
	saved := savedProblemSet{Format: trainedOnFormat}
	path := filepath.Join(dir, trainedOnFile)
	if err := disk.ReadJSON(path, &saved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return saved.Problems, checkpoints.CheckFormat(path, saved.Format, trainedOnFormat)
}

func (s ProblemSet) write(dir string) error {
	if len(s) == 0 {
		return nil
	}
	return disk.WriteJSON(filepath.Join(dir, trainedOnFile), savedProblemSet{trainedOnFormat, s})
}

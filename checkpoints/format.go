package checkpoints

import (
	"errors"

	"fullstep/internal/input"
)

// ErrLaterFormat marks stored work that a later release wrote.
var ErrLaterFormat = errors.New("upgrade fullstep")

// CheckFormat accepts every version of a stored format from 1 to newest, and refuses any other by name.
// What is the file or column that holds it.
func CheckFormat(what string, found, newest int) error {
	switch {
	case found > newest:
		return input.Errorf("%s has format %d, and this release reads up to format %d; %w", what, found, newest, ErrLaterFormat)
	case found < 1:
		return input.Errorf(`%s has no "format" number; use one that fullstep wrote`, what)
	}
	return nil
}

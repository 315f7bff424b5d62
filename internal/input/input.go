// Package input marks the errors that a user can mend: a wrong call or a bad file.
// The command exits with 2 for these and with 1 for all others.
package input

import (
	"errors"
	"fmt"
)

type badInput struct{ error }

func (b badInput) Unwrap() error { return b.error }

// Errorf is fmt.Errorf for bad input. The message names the place, the cause and the remedy.
func Errorf(format string, args ...any) error {
	return badInput{fmt.Errorf(format, args...)}
}

// IsBad reports whether err, or an error that it wraps, came from Errorf.
func IsBad(err error) bool {
	return errors.As(err, new(badInput))
}

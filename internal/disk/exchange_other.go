//go:build !linux

package disk

import "errors"

// exchange would swap two names in one step. Here WriteDir does it in several.
func exchange(_, _ string) error { return errors.ErrUnsupported }

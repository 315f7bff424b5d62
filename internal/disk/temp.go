package disk

import (
	"errors"
	"os"
)

// TempFile creates a file that has no name, so it is gone once it is closed or the process is killed.
func TempFile() (*os.File, error) {
	file, err := os.CreateTemp("", "fullstep-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

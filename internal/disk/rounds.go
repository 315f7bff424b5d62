package disk

import "os"

// Exists reports whether there is a file or folder at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// InRounds calls round for as long as there is more to do. It saves state to path after each, and
// starts from what it finds there, so an interruption costs one round. With path "" nothing is saved.
func InRounds[T any](path string, state *[]T, round func() (more bool, err error)) error {
	if Exists(path) {
		var saved []T
		if err := ReadJSON(path, &saved); err != nil {
			return err
		}
		if len(saved) == len(*state) { // batches have another size on another device
			*state = saved
		}
	}
	for {
		more, err := round()
		if err != nil || !more {
			return err
		}
		if path == "" {
			continue
		}
		if err := WriteJSON(path, state); err != nil {
			return err
		}
	}
}

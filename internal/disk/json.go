package disk

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"fullstep/internal/charset"
	"fullstep/internal/input"
)

// WriteJSON saves v atomically, indented for people to read.
func WriteJSON(path string, v any) error {
	return WriteFile(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false) // tokens such as <|im_end|> stay legible
		if err := encoder.Encode(v); err != nil {
			return fmt.Errorf("writing %s: %w", path, err)
		}
		return nil
	})
}

// ReadJSON loads path into v. The error for a missing file matches [io/fs.ErrNotExist].
func ReadJSON(path string, v any) error {
	stored, err := os.ReadFile(path)
	if err != nil {
		return input.Errorf("%w; check the path", err)
	}
	text, err := charset.Decode(path, stored)
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, v)
	if err == nil {
		return nil
	}
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(int(offset), len(text))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return input.Errorf("%s:%d: not valid JSON: %w; correct the file or restore it", path, line(syntax.Offset), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return input.Errorf("%s:%d: %q holds a JSON %s where %s is expected; correct the file or restore it",
			path, line(mismatch.Offset), mismatch.Field, mismatch.Value, mismatch.Type)
	}
	return input.Errorf("%s: %w; correct the file or restore it", path, err)
}

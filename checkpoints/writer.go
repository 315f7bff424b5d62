package checkpoints

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"fullstep/internal/disk"
)

// An Entry is a tensor to be written. Load is called once, when the tensor's turn comes, and its
// result is converted to DType.
type Entry struct {
	Name  string
	DType DType
	Shape []int
	Load  func() (Tensor, error)
}

// Write saves a safetensors file atomically, holding one tensor in memory at a time.
// The bytes do not depend on the order of the entries.
func Write(path string, entries []Entry) error {
	// Widest first keeps every tensor aligned, for readers that map the file.
	entries = slices.SortedFunc(slices.Values(entries), func(a, b Entry) int {
		return cmp.Or(b.DType.size()-a.DType.size(), cmp.Compare(a.Name, b.Name))
	})
	header, err := encodeHeader(entries)
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return disk.WriteFile(path, func(w io.Writer) error {
		if _, err := w.Write(header); err != nil {
			return err
		}
		for _, entry := range entries {
			if err := writeTensor(w, entry); err != nil {
				return fmt.Errorf("writing %q to %s: %w", entry.Name, path, err)
			}
		}
		return nil
	})
}

func writeTensor(w io.Writer, entry Entry) error {
	tensor, err := entry.Load()
	if err != nil {
		return err
	}
	size, _ := byteSize(entry.Shape, tensor.DType.size())
	if !slices.Equal(tensor.Shape, entry.Shape) || tensor.DType.size() == 0 || int64(len(tensor.Data)) != size {
		return fmt.Errorf("got %d bytes of %s in shape %v, expected shape %v", len(tensor.Data), tensor.DType, tensor.Shape, entry.Shape)
	}
	_, err = w.Write(tensor.To(entry.DType).Data)
	return err
}

// encodeHeader returns everything that comes before the tensors' bytes.
func encodeHeader(entries []Entry) ([]byte, error) {
	// transformers reads "format" to learn which framework's layout the weights have.
	header := map[string]json.RawMessage{metadataKey: json.RawMessage(`{"format":"pt"}`)}
	var offset int64
	for _, entry := range entries {
		size, ok := byteSize(entry.Shape, entry.DType.size())
		if !ok || entry.DType.size() == 0 {
			return nil, fmt.Errorf("%q cannot have type %q and shape %v", entry.Name, entry.DType, entry.Shape)
		}
		if header[entry.Name] != nil {
			return nil, fmt.Errorf("the name %q is used twice", entry.Name)
		}
		shape := append([]int{}, entry.Shape...) // a scalar's is [], not null
		text, err := json.Marshal(headerEntry{entry.DType, shape, [2]int64{offset, offset + size}})
		if err != nil {
			return nil, err
		}
		header[entry.Name] = text
		offset += size
	}
	text, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	return append(little.AppendUint64(nil, uint64(len(text))), text...), nil
}

package checkpoints

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"fullstep/internal/disk"
	"fullstep/internal/input"
)

// A safetensors file is the length of its header (8 bytes), the header (JSON), and the tensors' bytes.
const (
	lengthBytes   = 8
	largestHeader = 100_000_000 // the format's own limit
	metadataKey   = "__metadata__"
)

// A headerEntry describes one tensor. Its offsets count from the end of the header.
type headerEntry struct {
	DType   DType    `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

type storedTensor struct {
	headerEntry
	file      *os.File
	dataStart int64
}

// A Reader reads tensors by name from one safetensors file or from a model's shards.
// It is safe for concurrent use.
type Reader struct {
	path    string
	files   []*os.File
	tensors map[string]storedTensor
}

// Open opens a .safetensors file or a model folder. It checks every header against its file's size,
// so that a damaged download is found before any work is done.
func Open(path string) (*Reader, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, input.Errorf("cannot open the weights: %w; give a model folder or a .safetensors file", err)
	}
	r := &Reader{path: path, tensors: map[string]storedTensor{}}
	if info.IsDir() {
		err = r.addFolder(path)
	} else {
		r.tensors, err = r.openFile(path)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Reader) addFolder(dir string) (err error) {
	single := filepath.Join(dir, "model.safetensors")
	if _, err = os.Lstat(single); err == nil {
		r.tensors, err = r.openFile(single)
		return err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	indexPath := single + ".index.json"
	err = disk.ReadJSON(indexPath, &index)
	if errors.Is(err, fs.ErrNotExist) {
		return input.Errorf("%s has neither model.safetensors nor model.safetensors.index.json; "+
			"weights in another format must be saved again as safetensors (save_pretrained in transformers does that)", dir)
	}
	if err != nil {
		return err
	}
	if len(index.WeightMap) == 0 {
		return input.Errorf(`%s: "weight_map" is missing or empty; download or save the model again`, indexPath)
	}
	shards := map[string]map[string]storedTensor{}
	for _, name := range slices.Sorted(maps.Keys(index.WeightMap)) {
		shard := index.WeightMap[name]
		// Only the name is checked: in the hub's cache every file is a link out of its folder.
		if !filepath.IsLocal(shard) {
			return input.Errorf("%s: shard %q is outside the model's folder; use a model from a source you trust", indexPath, shard)
		}
		if shards[shard] == nil {
			if shards[shard], err = r.openFile(filepath.Join(dir, shard)); err != nil {
				return err
			}
		}
		tensor, ok := shards[shard][name]
		if !ok {
			return input.Errorf("%s puts %q in %s, which does not hold it; download or save the model again", indexPath, name, shard)
		}
		r.tensors[name] = tensor
	}
	return nil
}

func (r *Reader) openFile(path string) (map[string]storedTensor, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, input.Errorf("cannot open the weights: %w; download or save the model again", err)
	}
	r.files = append(r.files, file)
	tensors, err := readHeader(file)
	if err != nil {
		return nil, input.Errorf("%s: %w; delete it and download or save it again", path, err)
	}
	return tensors, nil
}

func readHeader(file *os.File) (map[string]storedTensor, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var prefix [lengthBytes]byte
	if info.Size() < lengthBytes {
		return nil, fmt.Errorf("the file is truncated: it has only %d bytes", info.Size())
	}
	if _, err := file.ReadAt(prefix[:], 0); err != nil {
		return nil, err
	}
	length := little.Uint64(prefix[:])
	switch {
	case string(prefix[:]) == "version ":
		return nil, errors.New(`the file is a Git LFS pointer, not the weights ("git lfs pull" fetches them)`)
	case length > largestHeader:
		return nil, errors.New("this is not a safetensors file")
	case int64(length) > info.Size()-lengthBytes:
		return nil, fmt.Errorf("the file is truncated: it has %d bytes and its header alone needs %d", info.Size(), lengthBytes+length)
	}
	text := make([]byte, length)
	if _, err := file.ReadAt(text, lengthBytes); err != nil {
		return nil, err
	}
	var header map[string]json.RawMessage
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, fmt.Errorf("the safetensors header is damaged: %w", err)
	}
	delete(header, metadataKey)
	dataStart := lengthBytes + int64(length)
	tensors := make(map[string]storedTensor, len(header))
	for name, raw := range header {
		tensor := storedTensor{file: file, dataStart: dataStart}
		if err := json.Unmarshal(raw, &tensor.headerEntry); err != nil {
			return nil, fmt.Errorf("the header of %q is damaged: %w", name, err)
		}
		tensors[name] = tensor
	}
	return tensors, checkLayout(tensors, info.Size()-dataStart)
}

// checkLayout holds the tensors to the format's rule: they fill the data with no gap and no overlap.
func checkLayout(tensors map[string]storedTensor, available int64) error {
	names := slices.SortedFunc(maps.Keys(tensors), func(a, b string) int {
		first, second := tensors[a].Offsets, tensors[b].Offsets
		return cmp.Or(slices.Compare(first[:], second[:]), cmp.Compare(a, b))
	})
	var end int64
	for _, name := range names {
		tensor := tensors[name]
		if tensor.Offsets[0] != end || tensor.Offsets[1] < end {
			return fmt.Errorf("%q lies at bytes %v, but the tensor before it ends at %d", name, tensor.Offsets, end)
		}
		// Other types, such as an integer buffer, are harmless until someone reads them.
		size, ok := byteSize(tensor.Shape, tensor.DType.size())
		if !ok || tensor.DType.size() > 0 && size != tensor.Offsets[1]-end {
			return fmt.Errorf("%q has %d bytes, which is not %s of shape %v", name, tensor.Offsets[1]-end, tensor.DType, tensor.Shape)
		}
		end = tensor.Offsets[1]
	}
	if end > available {
		return fmt.Errorf("the file is truncated: it has %d of its tensors' %d bytes", available, end)
	}
	if end < available {
		return fmt.Errorf("the file has %d bytes after its last tensor", available-end)
	}
	return nil
}

// Names lists the tensors in alphabetical order.
func (r *Reader) Names() []string { return slices.Sorted(maps.Keys(r.tensors)) }

// Shape returns a tensor's shape, and whether there is such a tensor.
func (r *Reader) Shape(name string) ([]int, bool) {
	tensor, ok := r.tensors[name]
	return slices.Clone(tensor.Shape), ok
}

// Read returns a tensor as it is stored. It copies from the file, since mapped pages would count
// as the process's memory beside the device's own copy.
func (r *Reader) Read(name string) (Tensor, error) {
	stored, ok := r.tensors[name]
	if !ok {
		return Tensor{}, input.Errorf("%s has no tensor %q; check that the weights belong to this configuration", r.path, name)
	}
	if stored.DType.size() == 0 {
		return Tensor{}, input.Errorf("%s: %q has type %q; use a model that is not quantized (BF16, F16, F32 or F64)",
			stored.file.Name(), name, stored.DType)
	}
	data := make([]byte, stored.Offsets[1]-stored.Offsets[0])
	if _, err := stored.file.ReadAt(data, stored.dataStart+stored.Offsets[0]); err != nil {
		return Tensor{}, fmt.Errorf("%s: reading %q: %w", stored.file.Name(), name, err)
	}
	return Tensor{stored.DType, slices.Clone(stored.Shape), data}, nil
}

// Close closes the files.
func (r *Reader) Close() (err error) {
	for _, file := range r.files {
		err = errors.Join(err, file.Close())
	}
	r.files = nil
	return err
}

package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
	"fullstep/internal/hub"
	"fullstep/model"
)

// Fingerprint identifies what results depend on, by flag name. A run's folder records it, and stored
// work is reused only while it stays the same.
type Fingerprint map[string]string

// promptFingerprint covers all but the weights.
func (c *Checkpoint) promptFingerprint() Fingerprint {
	f := Fingerprint{"system": c.Format.System, "prompt-template": c.Format.PromptTemplate, "chat-template": "the model's", "adapter": "none"}
	f["thinking"] = cmp.Or(c.Format.Thinking, "the model's")
	if c.Format.ChatTemplate != "" {
		f["chat-template"] = fmt.Sprintf("sha256 %.8x", sha256.Sum256([]byte(c.Format.ChatTemplate)))
	}
	return f
}

// SameWeights reports whether two folders hold the same model.
func SameWeights(a, b string) bool {
	first, errA := hashModel(a)
	second, errB := hashModel(b)
	return errA == nil && errB == nil && first == second
}

// textFiles are the files beside the weights that a model's results depend on.
var textFiles = []string{model.ConfigFile, adapterConfigFile, generationFile, "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"}

// hashModel hashes a folder's weights and textFiles. Stored fingerprints cover weights that are not loaded too,
// so only those that another program has since put into the hub's cache are left out.
func hashModel(dir string) (string, error) {
	files, err := listWeights(dir, textFiles...)
	if err != nil {
		return "", err
	}
	loaded := loadedFiles(dir)
	late := hub.LateFiles(dir, files)
	return hashFiles(dir, slices.DeleteFunc(files, func(name string) bool {
		return slices.Contains(late, name) && !slices.Contains(loaded, name)
	}))
}

// hashBase hashes the weights that are loaded from a base model's folder.
func hashBase(dir string) (string, error) {
	files, err := listWeights(dir)
	if err != nil {
		return "", err
	}
	loaded := loadedFiles(dir)
	return hashFiles(dir, slices.DeleteFunc(files, func(name string) bool { return !slices.Contains(loaded, name) }))
}

// holdsBase reports whether a folder has the weights that an adapter records. Release 5e8d889 recorded
// the hash of all the folder's weights, loaded or not.
func holdsBase(dir, recorded string) (bool, error) {
	hash, err := hashBase(dir)
	if err != nil || hash == recorded {
		return err == nil, err
	}
	files, err := listWeights(dir)
	if err != nil {
		return false, err
	}
	hash, err = hashFiles(dir, files)
	return hash == recorded, err
}

// loadedFiles names the files that loading a folder reads, if it has them.
func loadedFiles(dir string) []string {
	const whole = "model.safetensors"
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	files := append([]string{model.RewardHeadFile}, textFiles...)
	switch {
	case disk.Exists(filepath.Join(dir, whole)):
		files = append(files, whole)
	case disk.ReadJSON(filepath.Join(dir, whole+".index.json"), &index) == nil:
		files = slices.AppendSeq(files, maps.Values(index.WeightMap))
	default:
		return append(files, checkpoints.AdapterWeights)
	}
	return slices.DeleteFunc(files, func(name string) bool { return name == adapterConfigFile })
}

// listWeights lists a folder's safetensors files and those of otherFiles that it has, in alphabetical order.
func listWeights(dir string, otherFiles ...string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".safetensors") || slices.Contains(otherFiles, name) {
			names = append(names, name)
		}
	}
	return names, err
}

func hashFiles(dir string, names []string) (string, error) {
	hash := sha256.New()
	for _, name := range names {
		if err := copyBlocks(hash, filepath.Join(dir, name)); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("files %x", hash.Sum(nil)[:8]), nil
}

// copyBlocks reads evenly spaced blocks of a large file. Training changes nearly every weight, and a
// 7B model would take a minute to read whole.
func copyBlocks(to io.Writer, path string) error {
	const blocks, blockSize = 256, 1 << 16
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // only read from
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for offset := int64(0); offset < size; offset += max(blockSize, size/blocks) {
		if _, err := io.Copy(to, io.NewSectionReader(file, offset, blockSize)); err != nil {
			return err
		}
	}
	return nil
}

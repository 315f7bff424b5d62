package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// hashModel hashes a folder's weights, and the other files that the model's results depend on.
func hashModel(dir string) (string, error) {
	return hashWeights(dir, model.ConfigFile, adapterConfigFile, "generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
}

func hashWeights(dir string, otherFiles ...string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasSuffix(name, ".safetensors") && !slices.Contains(otherFiles, name) {
			continue
		}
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

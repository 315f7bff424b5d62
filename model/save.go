package model

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/disk"
)

// Save writes what was trained into dir, in full precision: an adapter that peft loads on the base,
// or a whole model that transformers loads. A reward or value head goes in a file of its own.
func (m *Model) Save(dir string) error {
	for file, parameters := range m.trainedFiles() {
		var entries []checkpoints.Entry
		for _, p := range parameters {
			entries = append(entries, p.Master.Entry(p.Name))
		}
		if file == weightsFile {
			entries = append(entries, m.untrained...)
		}
		if err := checkpoints.Write(filepath.Join(dir, file), entries); err != nil {
			return err
		}
		if file == weightsFile && m.scalar != nil {
			if err := writeIndex(dir, entries); err != nil {
				return err
			}
		}
	}
	if m.adapter != nil {
		return checkpoints.WriteAdapterConfig(dir, *m.adapter)
	}
	return m.writeConfig(dir, checkpoints.F32)
}

// writeIndex says that all of the language model is in one file. Without an index vLLM reads every
// safetensors file in the folder, and fails on a head's.
func writeIndex(dir string, entries []checkpoints.Entry) error {
	index := struct {
		Metadata  struct{}          `json:"metadata"`
		WeightMap map[string]string `json:"weight_map"`
	}{WeightMap: map[string]string{}}
	for _, entry := range entries {
		index.WeightMap[entry.Name] = weightsFile
	}
	return disk.WriteJSON(filepath.Join(dir, weightsFile+".index.json"), index)
}

// writeConfig copies the base's config.json, with the weights' type in it.
func (m *Model) writeConfig(dir string, dtype checkpoints.DType) error {
	var config map[string]json.RawMessage
	if err := disk.ReadJSON(filepath.Join(m.source.Dir, ConfigFile), &config); err != nil {
		return err
	}
	name := json.RawMessage(`"float32"`)
	if dtype == checkpoints.BF16 {
		name = json.RawMessage(`"bfloat16"`)
	}
	changes := map[string]json.RawMessage{"dtype": name, "torch_dtype": name}
	if m.untied {
		changes["tie_word_embeddings"] = json.RawMessage("false")
	}
	maps.Copy(config, changes)
	var text map[string]json.RawMessage
	if json.Unmarshal(config["text_config"], &text) == nil && text != nil {
		maps.Copy(text, changes)
		config["text_config"], _ = json.Marshal(text) // it is all JSON already
	}
	return disk.WriteJSON(filepath.Join(dir, ConfigFile), config)
}

// Restore overwrites the trained weights with those that Save wrote to dir.
func (m *Model) Restore(dir string) (err error) {
	defer device.Recover(&err)
	for file, parameters := range m.trainedFiles() {
		saved := openStore(filepath.Join(dir, file))
		defer func() { _ = saved.Close() }() // only read from
		for _, p := range parameters {
			p.Master.Set(saved.read(p.Name, p.Master.Dimensions...))
		}
	}
	m.Publish()
	return nil
}

// trainedFiles sorts the trained parameters by the file that stores them.
func (m *Model) trainedFiles() map[string][]*Weight {
	files := map[string][]*Weight{}
	for _, p := range slices.Concat(m.Trainable()...) {
		file := weightsFile
		if m.scalar != nil && slices.Contains(m.scalar.parameters(), p) {
			file = m.scalar.file()
		} else if m.adapter != nil {
			file = checkpoints.AdapterWeights
		}
		files[file] = append(files[file], p)
	}
	return files
}

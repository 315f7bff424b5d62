package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"fullstep/model"
)

// writeHollowModel makes a model whose weights file is sparse, so that it takes no disk.
func writeHollowModel(dir, config string) error {
	if err := os.WriteFile(filepath.Join(dir, model.ConfigFile), []byte(config), 0o644); err != nil {
		return err
	}
	c, err := model.ReadConfig(filepath.Join(dir, model.ConfigFile))
	if err != nil {
		return err
	}
	type entry struct {
		DType   string `json:"dtype"`
		Shape   []int  `json:"shape"`
		Offsets [2]int `json:"data_offsets"`
	}
	entries := map[string]entry{}
	end := 0
	for name, shape := range c.Tensors() {
		size := 2 // bytes in a bf16
		for _, dimension := range shape {
			size *= dimension
		}
		entries[name] = entry{"BF16", shape, [2]int{end, end + size}}
		end += size
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	header = append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	path := filepath.Join(dir, "model.safetensors")
	return errors.Join(os.WriteFile(path, header, 0o644), os.Truncate(path, int64(len(header)+end)))
}

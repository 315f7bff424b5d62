package workdir

import (
	"context"
	"io"
	"path/filepath"
	"reflect"

	"github.com/goccy/go-yaml"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/ranks"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/policy"
)

// WriteFile replaces a file in one step. All ranks call it, and rank 0 writes.
func WriteFile(path string, write func(io.Writer) error) error {
	return ranks.OnRankZero(func() error { return disk.WriteFile(path, write) })
}

// WriteRows is WriteFile for JSON Lines.
func WriteRows(path string, rows []data.Row) error {
	return WriteFile(path, func(w io.Writer) error { return data.WriteRows(w, rows) })
}

// WriteJSON is WriteFile for one JSON value.
func WriteJSON(path string, value any) error {
	return ranks.OnRankZero(func() error { return disk.WriteJSON(path, value) })
}

// WriteConfig saves every setting as dir/config.yaml, which --config reads back.
func WriteConfig(ctx context.Context, dir string, flags any, machine *policy.Machine) error {
	d, err := machine.Open(ctx)
	if err != nil {
		return err
	}
	config := yaml.MapSlice{
		{Key: "device", Value: machine.Device},
		{Key: "dtype", Value: string(d.Precision())},
		{Key: "kernels", Value: machine.Kernels},
		{Key: "quantize", Value: machine.Quantize},
	}
	for _, flag := range settings.Flags(flags) {
		if value := reflect.Indirect(flag.Target); value.IsValid() && !flag.Hidden {
			config = append(config, yaml.MapItem{Key: flag.Name, Value: value.Interface()})
		}
	}
	return WriteFile(filepath.Join(dir, stored.Config), func(w io.Writer) error { return yaml.NewEncoder(w).Encode(config) })
}

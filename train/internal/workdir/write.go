package workdir

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/ranks"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/policy"
)

// WriteFile replaces a file in one step. All ranks call it, and rank 0 writes.
func WriteFile(path string, write func(io.Writer) error) error {
	return ranks.OnRankZero(func() error { return disk.WriteFile(path, write) })
}

// CheckRowsName refuses a name that promises another format than JSON Lines.
func CheckRowsName(path string) error {
	others := []string{".csv", ".tsv", ".parquet", ".arrow", ".xlsx", ".zip", ".zst", ".xz", ".bz2"}
	if extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")); slices.Contains(others, extension) {
		return input.Errorf("%s is the name of a %s file, and rows are written as JSON Lines; end it in .jsonl, or .jsonl.gz", path, extension)
	}
	return nil
}

// WriteLines is WriteFile for JSON Lines, which it compresses if the name ends in .gz.
func WriteLines(path string, write func(io.Writer) error) error {
	if !strings.EqualFold(filepath.Ext(path), ".gz") {
		return WriteFile(path, write)
	}
	return WriteFile(path, func(w io.Writer) error {
		compressed := gzip.NewWriter(w)
		return errors.Join(write(compressed), compressed.Close())
	})
}

// WriteRows is WriteLines for rows that are at hand.
func WriteRows(path string, rows []data.Row) error {
	return WriteLines(path, func(w io.Writer) error { return data.WriteRows(w, rows) })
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
		{Key: "dtype", Value: string(d.ChosenPrecision())},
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

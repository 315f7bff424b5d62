package loop

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"fullstep/internal/disk"
)

const metricsFile = "metrics.jsonl"

// window sums the metrics of the steps since the last logged one.
type window struct {
	Sums     []float64 `json:"sums"`
	Size     int       `json:"size"`
	GradNorm float64   `json:"grad_norm"` // the latest step's, before clipping
}

func (w *window) add(sums []float64, size int, gradNorm float64) {
	for i, earlier := range w.Sums {
		sums[i] += earlier
	}
	*w = window{sums, w.Size + size, gradNorm}
}

func (w *window) mean(metric int) float64 { return w.Sums[metric] / float64(max(w.Size, 1)) }

// log appends the window's means to the metrics file, and empties the window.
func (t *trainer) log() error {
	line := map[string]float64{
		"step":          float64(t.state.Step),
		"epoch":         float64(t.state.Step) / float64(t.stepsPerEpoch),
		"learning_rate": t.rate(t.state.Step - 1),
		"grad_norm":     t.state.Window.GradNorm,
	}
	for i, name := range t.objective.Metrics {
		line[name] = t.state.Window.mean(i)
	}
	t.state.Window = window{}
	file, err := os.OpenFile(filepath.Join(t.dir, metricsFile), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(line), file.Close())
}

// rewindMetrics drops the lines of steps that were taken after the checkpoint, and will be again.
func (t *trainer) rewindMetrics() error {
	path := filepath.Join(t.dir, metricsFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	kept := 0
	for line := range bytes.Lines(text) {
		var logged struct{ Step float64 }
		if json.Unmarshal(line, &logged) != nil || logged.Step > float64(t.state.Step) {
			break
		}
		kept += len(line)
	}
	return disk.WriteFile(path, func(w io.Writer) error {
		_, err := w.Write(text[:kept])
		return err
	})
}

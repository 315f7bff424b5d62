package loop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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
	GradNorm float64   `json:"grad_norm"` // the latest update's, before clipping

	Observed map[string]float64 `json:"observed,omitempty"` // what is measured once a step
	Steps    int                `json:"steps"`
}

func (w *window) add(sums []float64, size int, gradNorm float64) {
	for i, earlier := range w.Sums {
		sums[i] += earlier
	}
	w.Sums, w.Size, w.GradNorm = sums, w.Size+size, gradNorm
}

func (w *window) observe(values map[string]float64) {
	for name := range values {
		values[name] += w.Observed[name]
	}
	w.Observed, w.Steps = values, w.Steps+1
}

// String is the figure to watch. In reinforcement the loss says little.
func (w *window) String() string {
	if right, observed := w.Observed["accuracy"]; observed {
		return fmt.Sprintf("%.0f%% right, in %.1f steps", 100*right/float64(w.Steps), w.Observed["completions/mean_steps"]/float64(w.Steps))
	}
	return fmt.Sprintf("loss %.4f", w.mean(0))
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
	for name, sum := range t.state.Window.Observed {
		line[name] = sum / float64(t.state.Window.Steps)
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

package loop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"fullstep/internal/disk"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
	"fullstep/internal/tensorboard"
)

const metricsFile = stored.Metrics

// window sums the metrics of the steps since the last logged one.
type window struct {
	Sums     []float64 `json:"sums"`
	Size     int       `json:"size"`
	GradNorm float64   `json:"grad_norm"` // the latest update's, before clipping

	Observed Metrics `json:"observed,omitempty"` // what is measured once a step
	Steps    int     `json:"steps"`

	Missed map[string]int `json:"missed,omitempty"` // the steps that lacked one of those
}

func (w *window) add(sums []float64, size int, gradNorm float64) {
	for i, earlier := range w.Sums {
		sums[i] += earlier
	}
	w.Sums = sums
	w.Size += size
	w.GradNorm = gradNorm
}

func (w *window) observe(values Metrics) {
	if w.Observed == nil && values != nil {
		w.Observed = Metrics{}
	}
	miss := func(name string, steps int) {
		if w.Missed == nil {
			w.Missed = map[string]int{}
		}
		w.Missed[name] += steps
	}
	for name := range w.Observed {
		if _, measured := values[name]; !measured {
			miss(name, 1)
		}
	}
	for name, value := range values {
		if _, seen := w.Observed[name]; !seen && w.Steps > 0 {
			miss(name, w.Steps)
		}
		w.Observed[name] += value
	}
	w.Steps++
}

// observedMeans averages each figure over the steps that had it.
func (w *window) observedMeans() Metrics {
	means := Metrics{}
	for name, sum := range w.Observed {
		means[name] = sum / float64(w.Steps-w.Missed[name])
	}
	return means
}

// shownMetrics are the figures that the terminal gets, in order.
var shownMetrics = []struct {
	name, format string
	scale        float64
}{
	{"loss", "loss %.4f", 1},
	{"reward", "reward %.3f", 1},
	{"objective/scores", "reward %.3f", 1},
	{"accuracy", "%.0f%% right", 100},
	{"rewards/accuracies", "%.0f%% of pairs in order", 100},
	{"completions/mean_length", "%.0f tokens", 1},
	{"completions/clipped_ratio", "%.0f%% truncated", 100},
}

func (m Metrics) summary() string {
	var figures []string
	for _, shown := range shownMetrics {
		if value, measured := m[shown.name]; measured {
			figures = append(figures, fmt.Sprintf(shown.format, shown.scale*value))
		}
	}
	return strings.Join(figures, ", ")
}

// String is the figures to watch. In on-policy training the loss says little.
func (w *window) String() string {
	if onPolicy := w.observedMeans().summary(); onPolicy != "" {
		return onPolicy
	}
	if w.Sums == nil {
		return "no update"
	}
	return fmt.Sprintf("loss %.4f", w.mean(0))
}

func (w *window) mean(metric int) float64 { return w.Sums[metric] / float64(max(w.Size, 1)) }

// log appends the window's means to the metrics file, and empties the window.
func (t *trainer) log(heldOut Metrics) error {
	line := Metrics{
		"step":          float64(t.state.Step),
		"epoch":         float64(t.state.Step) / float64(t.plan.stepsPerEpoch),
		"learning_rate": t.plan.learningRate(t.state.Step - 1),
	}
	if t.state.Window.Sums != nil { // a step without examples has no loss
		line["grad_norm"] = t.state.Window.GradNorm
		for i, name := range t.objective.Metrics {
			line[name] = t.state.Window.mean(i)
		}
	}
	maps.Copy(line, t.state.Window.observedMeans())
	for name, value := range heldOut {
		line[heldOutPrefix+name] = value
	}
	text, err := json.Marshal(line)
	if err != nil {
		return err
	}
	err = ranks.OnRankZero(func() error {
		return errors.Join(t.appendTo(metricsFile, append(text, '\n')), t.appendTo(tensorboard.FileName, eventOf(line)))
	})
	if err == nil {
		t.state.Window = window{}
	}
	return err
}

func (t *trainer) appendTo(name string, content []byte) error {
	return disk.Append(filepath.Join(t.dir, name), content)
}

// eventOf names the metrics for TensorBoard as TRL does.
func eventOf(line map[string]float64) []byte {
	scalars := map[string]float64{}
	for name, value := range line {
		if plain, heldOut := strings.CutPrefix(name, heldOutPrefix); heldOut {
			scalars["eval/"+plain] = value
		} else if name != "step" {
			scalars["train/"+name] = value
		}
	}
	return tensorboard.Scalars(time.Now(), int(line["step"]), scalars)
}

// rewindMetrics drops the lines of steps that were taken after the checkpoint, and will be again.
func (t *trainer) rewindMetrics() error {
	text, err := os.ReadFile(filepath.Join(t.dir, metricsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lastLogged := t.state.Step
	if t.state.Unlogged {
		lastLogged--
	}
	kept := 0
	var events []byte
	for line := range bytes.Lines(text) {
		var logged map[string]float64
		if json.Unmarshal(line, &logged) != nil || logged["step"] > float64(lastLogged) {
			break
		}
		kept += len(line)
		events = append(events, eventOf(logged)...)
	}
	if err := rewindEvents(filepath.Join(t.dir, tensorboard.FileName), lastLogged, events); err != nil || text == nil {
		return err
	}
	return disk.WriteFile(filepath.Join(t.dir, metricsFile), func(w io.Writer) error {
		_, err := w.Write(text[:kept])
		return err
	})
}

// rewindEvents has TensorBoard forget the steps after lastLogged. One that is running holds the file open, so
// the file is added to, and never replaced. If it is missing or damaged, the kept events are written again.
func rewindEvents(path string, lastLogged int, kept []byte) error {
	file, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	whole := tensorboard.WholeLength(file)
	if whole < len(file) {
		if err := os.Truncate(path, int64(whole)); err != nil {
			return err
		}
	}
	switch whole {
	case 0:
		return disk.Append(path, append(tensorboard.Header(), kept...))
	case len(file):
		return disk.Append(path, tensorboard.Restart(time.Now(), lastLogged+1))
	}
	return disk.Append(path, append(tensorboard.Restart(time.Now(), 0), kept...))
}

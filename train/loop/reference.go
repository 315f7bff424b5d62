package loop

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/checkpoints"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/stored"
	"fullstep/kernels"
	"fullstep/model"
)

// stepsPerReferenceFile bounds the work that an interruption of the reference pass loses.
const stepsPerReferenceFile = 64

// FillReference sets the Reference targets of the examples that Train will visit to m's
// log-probabilities. Call it before Train, while m is still the model that training starts from:
// then no second model is ever in memory. Results are kept under dir, and a later call reads them.
//
// The first loss is exactly ln 2 even in bf16: either the kernels are batch-invariant, or this pass uses the first epoch's trees.
func FillReference(ctx context.Context, m *model.Model, examples []Example, settings Settings, dir string) error {
	// A batch's examples share their targets with the caller's.
	return eachReference(ctx, m, InMemory(examples), settings, dir, func(int, Example) {})
}

// WithReference is FillReference for a data set. The one that it returns reads an example's reference from a
// temporary file, which has no name and goes with it.
func WithReference(ctx context.Context, m *model.Model, dataset Dataset, settings Settings, dir string) (Dataset, error) {
	file, err := disk.TempFile()
	if err != nil {
		return dataset, err
	}

	type span struct{ offset, values int64 }
	spans := make([]span, dataset.Len())
	writer := bufio.NewWriter(file)
	var offset int64
	err = eachReference(ctx, m, dataset, settings, dir, func(index int, example Example) {
		spans[index].offset = offset
		for _, targets := range example.Targets {
			_ = binary.Write(writer, binary.LittleEndian, targets.Reference) // Flush reports a failure
			spans[index].values += int64(len(targets.Reference))
			offset += int64(binary.Size(targets.Reference))
		}
	})
	if err := cmp.Or(err, writer.Flush()); err != nil {
		return dataset, errors.Join(err, file.Close())
	}

	fetch := dataset.Example
	dataset.Example = func(index int) (Example, error) {
		example, err := fetch(index)
		if err != nil {
			return example, err
		}
		values := make([]float64, spans[index].values)
		if err := binary.Read(io.NewSectionReader(file, spans[index].offset, offset), binary.LittleEndian, values); err != nil {
			return example, err
		}
		example.Targets = slices.Clone(example.Targets)
		return example, setStoredReference([][]Example{{example}}, values)
	}
	return dataset, nil
}

// eachReference visits the examples of the first epoch, with their Reference targets set.
func eachReference(ctx context.Context, m *model.Model, dataset Dataset, settings Settings, dir string, visit func(index int, example Example)) error {
	if err := settings.check(dataset); err != nil {
		return err
	}
	p := newPlan(dataset, settings)
	p.steps = min(p.steps, p.stepsPerEpoch)
	bar := progress.Start(strings.TrimSpace(settings.Name+" reference pass"), "steps", p.steps)
	defer bar.Done()
	for first := 0; first < p.steps; first += stepsPerReferenceFile {
		var batches [][]Example
		for step := first; step < min(p.steps, first+stepsPerReferenceFile); step++ {
			batch, err := p.batch(step)
			if err != nil {
				return err
			}
			batches = append(batches, batch)
		}
		path := filepath.Join(dir, stored.ReferenceLogProbs, fmt.Sprintf("from-step-%d.safetensors", first))
		if err := loadOrComputeReference(ctx, m, batches, p.MicroBatchTokens, path, bar); err != nil {
			return err
		}
		for n, batch := range batches {
			for i, index := range p.indexes(first + n) {
				visit(index, batch[i])
			}
		}
	}
	return nil
}

func loadOrComputeReference(ctx context.Context, m *model.Model, batches [][]Example, microBatchTokens int, path string, bar *progress.Bar) error {
	err := ranks.OnRankZero(func() error {
		_, err := disk.Intact(path)
		return err
	})
	if err != nil {
		return err
	}
	if disk.Exists(path) {
		if err := readReference(path, batches); err != nil {
			return input.Errorf("%w; delete %s and it will be computed again", err, path)
		}
		bar.Skip(len(batches))
		return nil
	}

	for together := range slices.Chunk(batches, stepsReadTogether(m)) {
		if err := SetReference(ctx, m, slices.Concat(together...), microBatchTokens); err != nil {
			return err
		}
		bar.Add(len(together))
	}
	return ranks.OnRankZero(func() error {
		if err := writeReference(path, batches); err != nil {
			return err
		}
		return disk.Seal(path, "")
	})
}

// stepsReadTogether is several where a token's result does not depend on its tree. A prompt whose
// examples fall into two steps then has its solutions read once.
func stepsReadTogether(m *model.Model) int {
	if kernels.IsBatchInvariant(m.Device()) {
		return 8
	}
	return 1
}

// FillHeldOutReference is FillReference for the held-out examples, which are too few to be worth storing.
func FillHeldOutReference(ctx context.Context, m *model.Model, settings Settings) error {
	return SetReference(ctx, m, settings.HeldOut, settings.MicroBatchTokens)
}

// eachRow visits the batches' rows in the order of a reference file, with their counts of trained tokens.
func eachRow(batches [][]Example, visit func(targets *Targets, tokens int)) {
	for _, batch := range batches {
		for _, example := range batch {
			for side, row := range example.Rows {
				visit(&example.Targets[side], len(row.IDs)-row.Start)
			}
		}
	}
}

func writeReference(path string, batches [][]Example) error {
	var values []float64
	eachRow(batches, func(targets *Targets, _ int) { values = append(values, targets.Reference...) })
	tensor := checkpoints.FromFloats(checkpoints.F32, values, len(values))
	return checkpoints.Write(path, []checkpoints.Entry{{Name: "log_probs", DType: tensor.DType, Shape: tensor.Shape,
		Load: func() (checkpoints.Tensor, error) { return tensor, nil }}})
}

func readReference(path string, batches [][]Example) error {
	file, err := checkpoints.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // only read from
	tensor, err := file.Read("log_probs")
	if err != nil {
		return err
	}
	return setStoredReference(batches, tensor.Floats())
}

func setStoredReference(batches [][]Example, values []float64) error {
	wanted := 0
	eachRow(batches, func(_ *Targets, tokens int) { wanted += tokens })
	if wanted != len(values) {
		return fmt.Errorf("%d reference log-probabilities are stored where the rows have %d tokens", len(values), wanted)
	}
	eachRow(batches, func(targets *Targets, tokens int) {
		targets.Reference = values[:tokens]
		values = values[tokens:]
	})
	return nil
}

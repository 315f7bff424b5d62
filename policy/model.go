package policy

import (
	"cmp"
	"context"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/journal"
	"fullstep/kernels"
	"fullstep/model"
)

// Model is a checkpoint on a device, for inference. Its weights are loaded on first use.
type Model struct {
	*Checkpoint
	Device *device.Device

	// Beside, if it has the same frozen base, lends its weights, so that they are in memory once.
	Beside *Model

	loaded *model.Model
}

// OpenModel resolves a model of any kind, to be run on the machine's device.
func OpenModel(ctx context.Context, machine *Machine, source Source) (*Model, error) {
	d, err := machine.Open(ctx)
	if err != nil {
		return nil, err
	}
	checkpoint, err := source.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	checkpoint.Files.Quantize = machine.Quantizer()
	return &Model{Checkpoint: checkpoint, Device: d}, nil
}

// Loaded wraps weights that are in memory already, such as those being trained.
func Loaded(checkpoint *Checkpoint, weights *model.Model) *Model {
	return &Model{Checkpoint: checkpoint, Device: weights.Device(), loaded: weights}
}

// Load returns the weights. It refuses a model that would not fit in the device's memory.
func (m *Model) Load(ctx context.Context) (*model.Model, error) {
	if m.loaded != nil {
		return m.loaded, nil
	}
	if err := m.Download(ctx); err != nil {
		return nil, err
	}
	files := m.Files
	var err error
	if m.Beside != nil {
		if files.Beside, err = m.Beside.Load(ctx); err != nil {
			return nil, err
		}
	}
	if !files.Borrows() {
		planner := model.NewMemoryPlanner(m.Config, m.Device)
		if err := planner.Check(files.Name, model.Work{Quantize: files.Quantize}); err != nil {
			return nil, err
		}
	}
	m.loaded, err = model.Load(m.Device, files, nil)
	return m.loaded, err
}

// Close frees the weights. A later use loads them again.
func (m *Model) Close() {
	if m.loaded != nil {
		m.loaded.Close()
		m.loaded = nil
	}
}

// Fingerprint identifies the model by its files' contents, and the device by its precision.
func (m *Model) Fingerprint(ctx context.Context) (Fingerprint, error) {
	if err := m.Download(ctx); err != nil {
		return nil, err
	}
	f := m.promptFingerprint()
	f["dtype"] = string(m.Device.Precision())
	if m.Device.Precision() == device.F32 {
		// A key of its own, which folders of release 5e8d889 lack. Their f32 work is kept where auto now takes int16.
		f["matmuls"] = string(m.Device.ChosenPrecision())
	}
	f["quantize"] = cmp.Or(string(m.Files.Quantize), "none")
	var err error
	if f["model"], err = hashModel(m.Files.Dir); err != nil {
		return nil, err
	}
	if m.Files.Adapter != "" {
		f["adapter"], err = hashModel(m.Files.Adapter)
	}
	return f, err
}

// scopeJournal keeps one call's samples apart from another's, since a piece of work may call several models with several settings.
// A sample's scope has the other prompts too, because they set the size of its batch.
func (m *Model) scopeJournal(ctx context.Context, prompts []model.Request, d Decoding) context.Context {
	stopsEarly := d.StopWhen != nil
	d.StopWhen = nil
	d.OnSample = nil
	d.DecodeRows = 0 // a resumed run may change it
	return journal.Scoped[model.Completion](ctx, m.Files.Dir, m.Files.Adapter, prompts, d, stopsEarly)
}

// Generate samples on the device, with continuous batching.
func (m *Model) Generate(ctx context.Context, requests []Request, d Decoding) ([][]data.Sample, error) {
	weights, err := m.Load(ctx)
	if err != nil {
		return nil, err
	}
	var prompts []model.Request
	for _, r := range requests {
		prompts = append(prompts, model.Request{Prompt: r.IDs, Samples: r.Samples, Seed: r.Seed, First: r.First, Limit: r.Limit})
	}
	ctx = m.scopeJournal(ctx, prompts, d)
	completions, err := weights.Generate(ctx, prompts, model.Generation{
		Sampling:     kernels.Sampling{Temperature: d.Temperature, TopK: d.TopK, TopP: d.TopP},
		MaxNewTokens: d.MaxNewTokens,
		StopIDs:      m.Encoder.StopIDs(),
		Stop:         func(ids []int32) bool { return d.stops(m.Encoder, ids) },
		Rows:         d.DecodeRows,
		OnFinish:     d.OnSample,
		Entropies:    d.Entropies,
	})
	if err != nil {
		return nil, err
	}
	groups := make([][]data.Sample, len(requests))
	for i, request := range requests {
		for _, c := range completions[i] {
			text := d.beforeStop(m.Encoder.Decode(c.IDs))
			tokens := data.Tokens{Count: len(c.IDs), Response: c.IDs, End: c.End, OutOfContext: c.CutOff && len(c.IDs) < d.MaxNewTokens}
			tokens.Entropies = c.Entropies
			groups[i] = append(groups[i], request.Sample(text, !c.CutOff, tokens))
		}
	}
	return groups, nil
}

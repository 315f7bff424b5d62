package prm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strconv"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/settings"
	"fullstep/internal/stored"
	"fullstep/model"
	"fullstep/policy"
)

// Source names a reward model.
type Source struct {
	RewardModel  string `free:"" placeholder:"NAME" help:"A reward model: the folder that prm or run wrote, or a published one's folder or hub name."`
	RewardFormat string `enum:"auto,plus-minus,plus-minus-chat,yes-no" default:"auto" help:"auto reads ours, Qwen's, Skywork's and classifiers; plus-minus is a language model that answers each step's tag with + or -, as Math-Shepherd's does; plus-minus-chat replies so to a turn for each step, as RLHFlow's does; yes-no makes any chat model a pairwise reward model."`
	StepMarker   string `placeholder:"TEXT" help:"What a published model has after each step (default: ки for plus-minus, <extra_0> for Qwen's, and else a line break)."`

	Base   string `kong:"-"` // as in policy.Source
	Custom Scorer `kong:"-"` // a reward model written in Go, which outranks RewardModel
}

// Model is a reward model of any kind, or one for each fold. It reads text, so its tokenizer need not be
// the policy's. Its weights are loaded on first use.
//
// A nil *Model stands for no reward model in Scorer, Comparer, Folds, ShareBase, Fingerprint and Close.
type Model struct {
	Name string
	Kind Kind

	MicroBatchTokens int             // 0 chooses by the device
	OnScored         func(count int) // may be nil

	info        policy.RewardInfo
	folds       []*policy.Model
	reference   *policy.Model // nil unless the kind has one
	readers     []reader      // one for each fold
	fingerprint policy.Fingerprint
	tooLong     int    // how many samples did not fit the context
	custom      Scorer // in place of folds
}

// Open finds the reward model. It returns nil if the source names none.
func Open(ctx context.Context, machine *policy.Machine, source Source, microBatchTokens int) (*Model, error) {
	if !settings.IsNil(source.Custom) {
		return customModel(source.Custom), nil
	}
	if source.RewardModel == "" {
		return nil, nil
	}
	source.RewardFormat = cmp.Or(source.RewardFormat, "auto")
	if err := settings.Check(&source); err != nil {
		return nil, err
	}
	dirs, err := foldDirs(rewardModelIn(source.RewardModel))
	if err != nil {
		return nil, err
	}
	m := &Model{Name: source.RewardModel, MicroBatchTokens: microBatchTokens, fingerprint: policy.Fingerprint{}}
	m.info = policy.RewardInfo{Kind: stepKind().Name, Steps: data.AutoSteps} // a published model's
	for _, dir := range dirs {
		fold, published, err := source.openFold(ctx, machine, dir)
		if err != nil {
			return nil, err
		}
		if published != nil {
			m.readers = append(m.readers, published)
		}
		if published != nil && published.isOutcome {
			m.info.Kind = outcomeKind().Name
		}
		own, err := fold.Fingerprint(ctx)
		if err != nil {
			return nil, err
		}
		for _, key := range []string{"dtype", "matmuls", "quantize"} {
			if value, isSet := own[key]; isSet {
				m.fingerprint[key] = value
			}
		}
		m.fingerprint["reward-model"] += fmt.Sprintf("[%s, adapter %s]", own["model"], own["adapter"])
		m.folds = append(m.folds, fold)
		if fold.Reward != nil {
			m.info = *fold.Reward
		}
	}
	if m.info.Prompt != "" {
		m.fingerprint["reward-model"] += fmt.Sprintf(" with prompt %.4x", sha256.Sum256([]byte(m.info.Prompt)))
	}
	if m.Kind, err = FindKind(m.info.Kind); err != nil {
		return nil, input.Errorf("--reward-model %s is of the kind %q, which this release does not know; upgrade fullstep", m.Name, m.info.Kind)
	}
	for _, fold := range m.folds[len(m.readers):] { // those that were trained here
		if m.Kind.HasHead && !fold.HasRewardHead() {
			return nil, input.Errorf("--reward-model %s is of the %s kind, and lacks %s; copy or download its whole folder", m.Name, m.Kind.Name, model.RewardHeadFile)
		}
		m.readers = append(m.readers, m.Kind.newReader(fold.Checkpoint))
	}
	if m.Kind.HasReference {
		if err := m.openReference(ctx, machine); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// openReference finds the model that this one started from, which training saved within its folder.
func (m *Model) openReference(ctx context.Context, machine *policy.Machine) (err error) {
	files := m.folds[0].Files
	dir := filepath.Join(cmp.Or(files.Adapter, files.Dir), stored.Reference)
	if !disk.Exists(dir) {
		return input.Errorf("--reward-model %s is an implicit reward model, and lacks %s; copy its whole folder", m.Name, dir)
	}
	if m.reference, err = policy.OpenModel(ctx, machine, policy.Source{Model: dir, Base: files.Name}); err != nil {
		return err
	}
	m.reference.Beside = m.folds[0]
	own, err := m.reference.Fingerprint(ctx)
	m.fingerprint["reward-model"] += fmt.Sprintf(" against [%s, adapter %s], beta %g", own["model"], own["adapter"], m.info.Beta)
	return err
}

// OpenScorer is Open for a use that needs scores. It refuses a pairwise model.
func OpenScorer(ctx context.Context, machine *policy.Machine, source Source, microBatchTokens int) (*Model, error) {
	m, err := Open(ctx, machine, source, microBatchTokens)
	if m.Comparer() != nil {
		return nil, m.notAScorer()
	}
	return m, err
}

func (m *Model) notAScorer() error {
	return input.Errorf("--reward-model %s compares two solutions, and this verb needs a score for one; use a step or outcome model, or solve --strategy borda", m.Name)
}

// rewardModelIn lets a run's folder stand for the last reward model that it trained.
func rewardModelIn(name string) string {
	found := name
	for round := 1; ; round++ {
		dir := filepath.Join(name, stored.RoundDir(round))
		if !disk.Exists(dir) {
			return found
		}
		finished := disk.Exists(filepath.Join(dir, "prm", stored.Final)) || disk.Exists(filepath.Join(dir, "prm", stored.Results))
		if finished && disk.Exists(filepath.Join(name, stored.Manifest)) {
			found = filepath.Join(dir, "prm")
		}
	}
}

// FoldDir is the folder of one fold's model, counted from 0.
func FoldDir(dir string, fold int) string { return filepath.Join(dir, fmt.Sprintf("fold-%d", fold)) }

// foldOf assigns a problem to one of several folds, by its prompt alone.
func foldOf(prompt data.Prompt, folds int) int {
	id, _ := strconv.ParseUint(prompt.ID(), 16, 64) // an ID is 16 hexadecimal digits
	return int(id % uint64(folds))
}

func foldDirs(name string) ([]string, error) {
	if !disk.Exists(FoldDir(name, 0)) {
		return []string{name}, nil
	}
	if !disk.Exists(filepath.Join(name, stored.Results)) {
		return nil, input.Errorf("%s has folds but no %s, so it is unfinished; run prm again", name, stored.Results)
	}
	report, err := ReadReport(name)
	if err != nil {
		return nil, err
	}
	var dirs []string
	for fold := range max(1, report.Folds) {
		dirs = append(dirs, FoldDir(name, fold))
	}
	return dirs, nil
}

// openFold also gives a published model's reader.
func (s Source) openFold(ctx context.Context, machine *policy.Machine, dir string) (*policy.Model, *publishedReader, error) {
	fold, err := policy.OpenModel(ctx, machine, policy.Source{Model: dir, Base: s.Base})
	if err != nil {
		return nil, nil, err
	}
	if err := fold.Download(ctx); err != nil {
		return nil, nil, err
	}
	switch {
	case s.RewardFormat != "auto" && fold.IsRewardModel():
		return nil, nil, input.Errorf("--reward-model %s is a reward model that says how it is read; leave out --reward-format", s.RewardModel)
	case s.RewardFormat == "yes-no":
		fold.Reward = pairwiseInfo(defaultComparePrompt)
		return fold, nil, nil
	case s.RewardFormat == "auto" && !fold.IsRewardModel() && disk.Exists(filepath.Join(dir, stored.Results)):
		return nil, nil, input.Errorf("--reward-model %s is a run that trained no reward model; leave the flag out, or train one with prm", s.RewardModel)
	case s.RewardFormat == "auto" && !fold.IsRewardModel():
		return nil, nil, input.Errorf("--reward-model %s has no reward head; train one with prm, or pass --reward-format plus-minus "+
			"if it is of Math-Shepherd's kind, or plus-minus-chat if it is of RLHFlow's", s.RewardModel)
	}
	published, err := s.openPublished(fold.Checkpoint)
	switch {
	case err != nil:
		return nil, nil, input.Errorf("--reward-model %s with --reward-format %s: %w", s.RewardModel, s.RewardFormat, err)
	case s.StepMarker != "" && published == nil:
		return nil, nil, input.Errorf("--reward-model %s was made by prm, which needs no marker; leave out --step-marker", s.RewardModel)
	case s.StepMarker != "" && !published.usesMarker:
		return nil, nil, input.Errorf("--reward-model %s reads no marker; leave out --step-marker", s.RewardModel)
	}
	return fold, published, nil
}

// Scorer is the model if it scores, and else nil.
func (m *Model) Scorer() Scorer {
	if m == nil || m.Kind.Compares {
		return nil
	}
	return m
}

// Comparer is the model if it is a pairwise one, and else nil.
func (m *Model) Comparer() Comparer {
	if m == nil || !m.Kind.Compares {
		return nil
	}
	return pairwiseModel{m}
}

// Folds lists the model of each fold. Without folds there is one.
func (m *Model) Folds() []*policy.Model {
	if m == nil {
		return nil
	}
	return m.folds
}

// ShareBase lets the reward model use the policy's base weights, if they are its own.
func (m *Model) ShareBase(lender *policy.Model) {
	for _, fold := range m.Folds() {
		fold.Beside = lender
	}
}

// Fingerprint identifies the model by its files' contents.
func (m *Model) Fingerprint() policy.Fingerprint {
	if m == nil {
		return policy.Fingerprint{"reward-model": "none"}
	}
	return m.fingerprint
}

// Close frees the weights, and warns of the samples that were too long to be scored.
func (m *Model) Close() {
	if m == nil {
		return
	}
	if m.reference != nil {
		m.reference.Close()
	}
	for _, fold := range m.folds {
		fold.Close()
	}
	if m.tooLong == 0 {
		return
	}
	_ = ranks.Locally(func() error { // each rank has its own count
		progress.Warnf("%d solutions were longer than the reward model's context of %d tokens, and were taken for bad ones", m.tooLong, m.folds[0].Config.MaxPositions)
		return nil
	})
	m.tooLong = 0
}

// ID implements Scorer.
func (m *Model) ID() string { return m.fingerprint["reward-model"] }

// ScoresSteps implements Scorer.
func (m *Model) ScoresSteps() bool { return m.Kind.ScoresSteps }

// StepRule is how the solutions that it was trained on were cut.
func (m *Model) StepRule() data.StepRule { return m.info.Steps }

// Length implements ContextLimited.
func (m *Model) Length(sample data.Sample) (tokens, context int, err error) {
	if m.custom != nil {
		return m.customLength(sample)
	}
	fold := foldOf(sample.Prompt, len(m.folds))
	sequence, err := m.readers[fold].encode(sample)
	return len(sequence.IDs), m.folds[fold].Config.MaxPositions, err
}

// Score has each sample scored by the model of its problem's fold, which was not trained on that problem.
func (m *Model) Score(ctx context.Context, samples []data.Sample) ([][]float64, error) {
	if m.Kind.Compares {
		return nil, m.notAScorer()
	}
	if m.custom != nil {
		return m.customScore(ctx, samples)
	}
	rewards := make([][]float64, len(samples))
	for fold := range m.folds {
		if err := m.scoreFold(ctx, fold, samples, rewards); err != nil {
			return nil, err
		}
		if len(m.folds) > 1 {
			m.folds[fold].Close() // one in memory at a time
		}
	}
	return rewards, nil
}

// scoreFold fills in the rewards of the samples that belong to a fold and fit its context.
func (m *Model) scoreFold(ctx context.Context, fold int, samples []data.Sample, rewards [][]float64) error {
	var indexes []int
	var own []data.Sample
	var encoded []data.Example
	for i, sample := range samples {
		if foldOf(sample.Prompt, len(m.folds)) != fold {
			continue
		}
		sequence, err := m.readers[fold].encode(sample)
		if err != nil {
			return err
		}
		if len(sequence.IDs) > m.folds[fold].Config.MaxPositions {
			m.tooLong++
			continue
		}
		indexes = append(indexes, i)
		own = append(own, sample)
		encoded = append(encoded, data.Example{sequence})
	}
	run, err := m.load(ctx, fold)
	if err != nil {
		return err
	}
	scored, err := m.readers[fold].score(ctx, run, own, encoded)
	if err != nil {
		return err
	}
	for n, i := range indexes {
		rewards[i] = scored[n]
	}
	return nil
}

func (m *Model) load(ctx context.Context, fold int) (inference, error) {
	run := inference{microBatchTokens: cmp.Or(m.MicroBatchTokens, model.MicroBatchTokens(m.folds[fold].Device)), onDone: m.OnScored}
	var err error
	run.weights, err = m.folds[fold].Load(ctx)
	if err == nil && m.reference != nil {
		run.reference, err = m.reference.Load(ctx)
	}
	return run, err
}

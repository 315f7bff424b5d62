package model

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/hub"
	"fullstep/internal/input"
	"fullstep/kernels"
)

// Source says where a model's weights are.
type Source struct {
	Dir     string // the base model's folder
	Name    string // how a saved adapter refers to the base: a hub name or an absolute path
	Adapter string // the folder of a LoRA adapter on that base, if any
	Random  bool   // Dir has no weights: initialize them at random

	Quantize kernels.Quantizer // of the layers' matrices, if they are frozen

	// Signs makes a language model a reward model of Math-Shepherd's kind: the ids of the token that
	// it writes after a good step, and of the one after a bad step.
	Signs []int32

	// Beside is a loaded model. If it has the same base, frozen, that is used and not loaded again,
	// and Beside must stay open for as long as this model is used.
	Beside *Model
}

// Borrows reports whether the frozen base is in memory already.
func (s Source) Borrows() bool {
	return s.Beside != nil && s.Beside.source.Dir == s.Dir && s.Beside.source.Quantize == s.Quantize && s.Beside.embedding.Gradient == nil
}

// Tuning says what will be trained.
type Tuning struct {
	LoRARank  int // of a new adapter; 0 trains all weights. A source's own adapter keeps its rank.
	LoRAAlpha float64
	Head      Head // the head to add, if the source has none
	Seed      uint64
}

const weightsFile = "model.safetensors"

// Load puts a model on a device, and on those opened with it, a tensor at a time.
// With a nil tuning every weight is frozen.
func Load(d *device.Device, source Source, tuning *Tuning) (*Model, error) {
	l := &loader{Model: &Model{device: d, source: source}}
	if tuning != nil {
		l.tuning = *tuning
		l.training = true
	}
	return l.load()
}

func (l *loader) load() (_ *Model, err error) {
	defer func() {
		l.close()
		if err != nil {
			l.loaded.Free()
			l.Close()
		}
	}()
	defer device.Recover(&err)
	l.random = rand.New(rand.NewPCG(l.tuning.Seed, 0))
	if err := l.open(); err != nil {
		return nil, err
	}
	l.transformer()
	l.scalarHead()
	if l.allWeights() {
		l.untrained = l.base.besideText()
	}
	if err := l.checkAllUsed(); err != nil {
		return nil, err
	}
	l.spread(l.weights())
	debug.FreeOSMemory() // the host's copies, which would otherwise linger into the first step
	return l.Model, nil
}

// HasRewardHead reports whether the model scores steps.
func (m *Model) HasRewardHead() bool { return m.scalar != nil && !m.scalar.values }

// loader builds a Model. Its methods panic with bad-input errors, which Load returns.
type loader struct {
	*Model
	tuning      Tuning
	training    bool
	random      *rand.Rand
	base, lora  *store // nil when there is no such file
	head        *store
	loraConfig  checkpoints.AdapterConfig
	lent        map[string]*Weight // the weights of Source.Beside, by name
	loaded      device.Scope
	openedFiles []*store

	prefix, loraPrefix, outputName string // as these files have them

	round func(checkpoints.Tensor) checkpoints.Tensor // only in LoadExported
}

// allWeights reports whether this is full fine-tuning, as opposed to LoRA or inference.
func (l *loader) allWeights() bool { return l.training && l.tuning.LoRARank == 0 }

func (l *loader) open() (err error) {
	if l.Config, err = ReadConfig(filepath.Join(l.source.Dir, ConfigFile)); err != nil {
		return err
	}
	headDir := l.source.Dir // where a reward head would be
	if !l.source.Random {
		l.base = l.openStore(l.source.Dir)
	}
	l.prefix = l.base.prefixOf(embeddingName, usualPrefix)
	l.outputName = l.base.prefixOf(outputName, "") + outputName
	l.untied = l.Config.TiedEmbeddings && l.hasOwnOutput()
	l.Config.TiedEmbeddings = l.Config.TiedEmbeddings && !l.untied
	if l.source.Adapter != "" {
		if l.loraConfig, err = checkpoints.ReadAdapterConfig(l.source.Adapter); err != nil {
			return err
		}
		headDir = l.source.Adapter
		l.lora = l.openStore(filepath.Join(l.source.Adapter, checkpoints.AdapterWeights))
	} else if l.training {
		l.loraConfig = checkpoints.AdapterConfig{Rank: l.tuning.LoRARank, Alpha: l.tuning.LoRAAlpha}
	}
	l.loraPrefix = l.lora.prefixOf("layers.", peftPrefix+l.Config.described.adapterPrefix)
	if l.loraConfig.Rank > 0 && !l.allWeights() {
		base := hub.AtCommit(l.source.Name, l.source.Dir) // since a branch may move
		l.adapter = &checkpoints.AdapterConfig{Base: base, Rank: l.loraConfig.Rank, Alpha: l.loraConfig.Alpha,
			RSLoRA: l.loraConfig.RSLoRA, Targets: l.loraConfig.Targets}
	}
	if _, err := os.Stat(filepath.Join(headDir, RewardHeadFile)); err == nil {
		l.head = l.openStore(filepath.Join(headDir, RewardHeadFile))
	}
	if l.source.Borrows() && !l.allWeights() {
		l.lent = map[string]*Weight{}
		for _, p := range l.source.Beside.weights() {
			l.lent[p.Name] = p
		}
	}
	return nil
}

// hasOwnOutput reports whether the files hold an output matrix that differs from the embedding.
// transformers then uses it, whatever tie_word_embeddings says.
func (l *loader) hasOwnOutput() bool {
	c := l.Config
	if !l.base.has(l.outputName) || c.HasOwnHead() {
		return false
	}
	output := l.base.read(l.outputName, c.Vocabulary, c.Width)
	embedding := l.base.read(l.prefix+embeddingName, c.Vocabulary, c.Width)
	return !bytes.Equal(output.To(embedding.DType).Data, embedding.Data)
}

// borrow gives a weight of the base that Source.Beside has loaded already, or nil.
func (l *loader) borrow(name string) *Weight {
	if l.lent[name] == nil {
		return nil
	}
	l.base.used[name] = true
	return l.lent[name].lend()
}

func (l *loader) openStore(path string) *store {
	s := openStore(path)
	l.openedFiles = append(l.openedFiles, s)
	return s
}

func (l *loader) close() {
	for _, s := range l.openedFiles {
		_ = s.Close() // only read from
	}
}

// checkAllUsed refuses weights that we would silently leave out.
func (l *loader) checkAllUsed() error {
	for _, s := range l.openedFiles {
		for _, name := range s.Names() {
			redundant := strings.HasSuffix(name, "rotary_emb.inv_freq") || besideText.MatchString(name) ||
				name == l.outputName && (l.Config.TiedEmbeddings || l.Config.HasOwnHead())
			if !s.used[name] && !redundant {
				return input.Errorf("%s holds %q, for which this %s model has no place; check that the weights, the adapter and config.json belong together",
					s.path, name, l.Config.Family)
			}
		}
	}
	return nil
}

func (l *loader) transformer() {
	c := l.Config
	l.embedding = l.matrix(l.prefix+embeddingName, c.Vocabulary, c.Width)
	debug.FreeOSMemory() // or the collector would let the layers' copies pile up to twice this one's size
	for index := range c.Layers {
		tensors := c.layerTensors(index)
		var block layer[*Weight]
		for i, t := range tensors.smallWeights() {
			*block.smallWeights()[i] = l.smallWeight(*t)
		}
		for i, t := range tensors.linears() {
			*block.linears()[i] = l.linear(*t)
		}
		l.layers = append(l.layers, block)
		l.spread(list(block.slots())) // now, so that no device ever holds all the full-precision weights
	}
	l.norm = l.smallWeight(tensor{finalNormName, []int{c.Width}, 1 - c.described.normOffset})
	l.output = l.embedding
	if !c.TiedEmbeddings && !c.HasOwnHead() {
		l.output = l.matrix(l.outputName, c.Vocabulary, c.Width)
	}
}

func (l *loader) linear(tensors linear[tensor]) (layer linear[*Weight]) {
	name := tensors.weight.name
	if name == "" {
		return layer
	}
	out, in := tensors.weight.shape[0], tensors.weight.shape[1]
	layer.weight = l.matrix(l.prefix+name, out, in)
	if l.source.Quantize != kernels.Unquantized && !l.allWeights() && !layer.weight.borrowed {
		l.quantize(layer.weight)
	}
	layer.bias = l.smallWeight(tensors.bias)
	nameA, nameB := l.loraNames(name)
	rank := l.loraConfig.Rank
	switch {
	case l.round != nil: // the matrix has the adapter merged in
	case l.lora.has(nameA) && l.allWeights():
		mergeInto(l.device, layer.weight.Value, l.lora.read(nameA, rank, in), l.lora.read(nameB, out, rank), l.loraConfig.Scale())
	case l.lora.has(nameA):
		layer.loraA = l.parameter(nameA, l.lora.read(nameA, rank, in), l.training)
		layer.loraB = l.parameter(nameB, l.lora.read(nameB, out, rank), l.training)
		l.addTarget(name)
	case l.lora == nil && l.adapter != nil: // peft's initialization: A uniform, and B zero so that nothing changes yet
		bound := 1 / math.Sqrt(float64(in))
		layer.loraA = l.parameter(nameA, fillTensor(func() float64 { return bound * (2*l.random.Float64() - 1) }, rank, in), true)
		layer.loraB = l.parameter(nameB, constant(0, out, rank), true)
		l.addTarget(name)
	}
	return layer
}

// addTarget has the adapter's configuration name a weight's module, unless it does so already.
func (l *loader) addTarget(weight string) {
	module := strings.TrimSuffix(weight, ".weight")
	target := module[strings.LastIndex(module, ".")+1:]
	if !slices.ContainsFunc(l.adapter.Targets, func(named string) bool { return strings.HasSuffix("."+named, "."+target) }) {
		l.adapter.Targets = append(l.adapter.Targets, target)
	}
}

func (l *loader) quantize(p *Weight) {
	whole, q := p.Value, l.source.Quantize
	if in := whole.Shape().Dim(1); in%kernels.Block != 0 {
		panic(input.Errorf("--quantize works on blocks of %d weights, and the rows of %q have %d; leave the flag out", kernels.Block, p.Name, in))
	}
	defer device.Free(whole)
	p.Value = l.loaded.Keep(l.device.Run(device.Name{Program: "quantize", Settings: q}, []*device.Buffer{whole}, func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{q.Quantize(kernels.Narrow(in[0]))}
	})[0])
}

// loraNames takes a weight's name without its prefix.
func (l *loader) loraNames(weight string) (a, b string) {
	module := l.loraPrefix + strings.TrimSuffix(weight, ".weight")
	return module + ".lora_A.weight", module + ".lora_B.weight"
}

func (l *loader) matrix(name string, rows, columns int) *Weight {
	if borrowed := l.borrow(name); borrowed != nil {
		return borrowed
	}
	var tensor checkpoints.Tensor
	if l.base != nil {
		tensor = l.base.read(name, rows, columns)
	} else {
		tensor = l.randomTensor(rows, columns)
	}
	if l.round != nil {
		tensor, _ = l.merged(name, tensor)
		tensor = l.round(tensor)
	}
	if l.allWeights() {
		return l.parameter(name, tensor, true)
	}
	return &Weight{Name: name, Value: l.loaded.Keep(l.device.Upload(tensor, frozenType(l.device, tensor.DType)))}
}

// frozenType is the dtype that a frozen matrix is held in. The CPU's matmul kernel reads bf16 under any precision, so bf16 is kept.
func frozenType(d *device.Device, stored checkpoints.DType) dtypes.DType {
	if stored == checkpoints.BF16 && d.Kernels()["product"] != "" {
		return dtypes.BFloat16
	}
	return d.Operand()
}

// smallWeight stays in full precision. It is nil for a part that the family lacks.
func (l *loader) smallWeight(t tensor) *Weight {
	if t.name == "" {
		return nil
	}
	name := l.prefix + t.name
	if borrowed := l.borrow(name); borrowed != nil {
		return borrowed
	}
	switch {
	case l.base != nil:
		return l.parameter(name, l.base.read(name, t.shape...), l.allWeights())
	case len(t.shape) > 1:
		return l.parameter(name, l.randomTensor(t.shape...), l.allWeights())
	}
	return l.parameter(name, constant(t.initial, t.shape...), l.allWeights())
}

func (l *loader) randomTensor(shape ...int) checkpoints.Tensor {
	return fillTensor(func() float64 { return l.Config.InitializerRange * l.random.NormFloat64() }, shape...)
}

// parameter uploads a tensor in full precision.
func (l *loader) parameter(name string, tensor checkpoints.Tensor, trained bool) *Weight {
	p := &Weight{Name: name, Value: l.loaded.Keep(l.device.Upload(tensor, l.device.Float()))}
	if trained {
		p.Gradient = l.loaded.Keep(l.device.Zeros(l.device.Float(), tensor.Shape...))
	}
	return p
}

func constant(value float64, shape ...int) checkpoints.Tensor {
	return fillTensor(func() float64 { return value }, shape...)
}

// fillTensor makes a tensor of next's results, in row-major order.
func fillTensor(next func() float64, shape ...int) checkpoints.Tensor {
	size := 1
	for _, dimension := range shape {
		size *= dimension
	}
	values := make([]float64, size)
	for i := range values {
		values[i] = next()
	}
	return checkpoints.FromFloats(checkpoints.F32, values, shape...)
}

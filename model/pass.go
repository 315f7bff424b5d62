package model

import (
	"math/bits"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/internal/input"
	"fullstep/internal/prefixes"
	"fullstep/kernels"
)

// Output is the model's results for one row. In the backward pass it holds a loss's gradients with respect to them.
type Output struct {
	LogProbs   []float64 // one for each trained token; a reward model that has no use for them gives none
	StepLogits []float64 // one for each step; reward models only
	Values     []float64 // of the state before each trained token; with a value head only
}

// Evaluate runs the rows through the model as one tree.
func (m *Model) Evaluate(rows []data.Sequence) ([]Output, error) { return m.evaluate(rows, nil) }

func (m *Model) evaluate(rows []data.Sequence, cache *prefixes.Cache) (_ []Output, err error) {
	defer device.Recover(&err)
	p := m.newPass(rows)
	defer p.scope.Free()
	return p.readOut(p.infer(cache, nil), rows, false).outputs, nil
}

// Backpropagate runs the rows as one tree, asks differentiate for a loss's gradient with respect to
// the outputs, and adds its gradient with respect to the weights to the parameters' Gradient.
func (m *Model) Backpropagate(rows []data.Sequence, differentiate func([]Output) ([]Output, error)) (err error) {
	defer device.Recover(&err)
	p := m.newPass(rows)
	defer p.scope.Free()
	head := p.readOut(p.forwardForTraining(), rows, true)
	gradients, err := differentiate(head.outputs)
	if err != nil {
		return err
	}
	p.backward(head.backward(gradients))
	return nil
}

// pass is one tree on its way through the layers.
type pass struct {
	*Model
	scope   device.Scope
	tree    data.Tree
	tokens  *device.Buffer
	lengths *device.Buffer // of each token's sequence, if RoPE depends on it
	tables  tables[*device.Buffer]
	layout  layout[*device.Buffer]
	saved   []activations[*device.Buffer]
}

// newPass leaves out each row's last token, which predicts nothing, unless a scalar head may be read there.
func (m *Model) newPass(rows []data.Sequence) *pass {
	unread := 0
	if m.scalar == nil {
		unread = 1
	}
	var read [][]int32
	for _, row := range rows {
		if err := m.checkIDs(row.IDs); err != nil {
			panic(err)
		}
		read = append(read, row.IDs[:max(0, len(row.IDs)-unread)])
	}
	tree, lengths := m.Config.described.rotaries.byLength().newTree(read, unread)
	return m.passOver(tree, lengths, nil)
}

// passOver uploads a tree. DeltaNet layers give their states at promptEnds, which may be nil.
func (m *Model) passOver(tree data.Tree, lengths, promptEnds []int32) *pass {
	p := &pass{Model: m, tree: tree}
	size := bucket(m.device, len(tree.Tokens))
	p.tokens = p.scope.Keep(m.device.Ints(pad(tree.Tokens, size), size))
	if m.Config.described.rotaries.byLength().usualLength > 0 {
		p.lengths = p.scope.Keep(m.device.Ints(pad(lengths, size), size))
	}
	p.layout = m.uploadLayout(tree, size, promptEnds)
	p.scope.KeepAll(list(p.layout.slots()))
	return p
}

// checkIDs is needed because a text model's tokenizer may have a token for images, as Gemma's does.
func (m *Model) checkIDs(ids []int32) error {
	if len(ids) > 0 && int(slices.Max(ids)) >= m.Config.Vocabulary {
		return input.Errorf("a text has the token of id %d, and the model knows only %d ids; remove that token from it", slices.Max(ids), m.Config.Vocabulary)
	}
	return nil
}

// embed gives the tokens' embeddings, and computes RoPE's tables.
func (p *pass) embed() (hiddenState *device.Buffer) {
	rotaries := p.Config.described.rotaries
	settings := struct {
		rotaries string
		scale    float64
	}{rotaries.name, p.Config.embeddingScale()}
	inputs := []*device.Buffer{p.embedding.Value, p.tokens, p.layout.depths, p.lengths}
	results := p.device.Run(device.Name{Program: "embed", Settings: settings}, inputs, func(in []*graph.Node) []*graph.Node {
		tables := rotaries.at(in[2], in[3])
		return append(list(tables.slots()), kernels.TakeScaledRows(in[0], in[1], settings.scale))
	})
	return fill(p.scope.KeepAll(results), p.tables.slots()...)[0]
}

// compilesEveryOperation is true on a CPU without kernels, where a layer takes seconds to compile.
func compilesEveryOperation(d *device.Device) bool { return !d.IsGPU() && len(d.Kernels()) == 0 }

// bucket rounds a length up to one of a few sizes, so that few programs are compiled. Where compiling is
// slow and padding is cheap, there are fewer sizes between one power of two and the next.
func bucket(d *device.Device, length int) int {
	octave := 1 << (bits.Len(uint(max(length, 2)-1)) - 1)
	step := max(32, octave/16)
	if d.IsGPU() {
		step = max(256, octave/2)
	} else if compilesEveryOperation(d) {
		step = max(64, octave/4)
	}
	return (max(length, 1) + step - 1) / step * step
}

func powerOfTwo(least int) int { return 1 << bits.Len(uint(max(least, 1)-1)) }

func pad[T any](values []T, size int) []T {
	return append(slices.Clone(values), make([]T, size-len(values))...)
}

// saving says which activations a layer's program gives. It is also the program's name.
type saving string

const (
	savesNothing     saving = "layer"
	savesForCache    saving = "layer_caching"
	savesForBackward saving = "layer_saving"
)

// cacheVisitor sees what decoding needs of each layer, before that is freed.
type cacheVisitor func(index int, saved activations[*device.Buffer])

// forward gives the last layer's hidden states, and keeps nothing. Visit may be nil.
func (p *pass) forward(visit cacheVisitor) *device.Buffer {
	saves := savesNothing
	if visit != nil {
		saves = savesForCache
	}
	hiddenState := p.embed()
	for index := range p.layers {
		output, saved := p.forwardLayer(index, hiddenState, saves)
		if visit != nil {
			visit(index, saved)
		}
		device.Free(append(list(saved.slots()), hiddenState)...)
		hiddenState = output
	}
	return hiddenState
}

// forwardForTraining keeps what backward needs: each layer's activations or, with gradient checkpointing, its exact input.
func (p *pass) forwardForTraining() *device.Buffer {
	hiddenState := p.embed()
	for index := range p.layers {
		input := hiddenState
		output, saved := p.forwardLayer(index, input, savesForBackward)
		if p.Recompute {
			device.Free(list(saved.slots())...)
			saved.input = nil
		}
		keepInput(&saved, input)
		p.saved = append(p.saved, saved)
		hiddenState = output
	}
	return hiddenState
}

// keepInput saves a layer's input, or frees it if the layer has saved a copy in a narrower type.
func keepInput(saved *activations[*device.Buffer], input *device.Buffer) {
	if saved.input == nil {
		saved.input = input
	} else {
		device.Free(input)
	}
}

// backward takes the gradient of forwardForTraining's result, and frees each layer's activations as it goes.
func (p *pass) backward(dHidden *device.Buffer) {
	for index, saved := range slices.Backward(p.saved) {
		if p.Recompute {
			input := saved.input
			var output *device.Buffer
			output, saved = p.forwardLayer(index, input, savesForBackward)
			device.Free(output)
			keepInput(&saved, input)
		}
		dOutput := dHidden
		dHidden = p.backwardLayer(index, saved, dOutput)
		device.Free(append(list(saved.slots()), dOutput)...)
	}
	if p.embedding.Gradient != nil {
		p.scatterAdd(p.embedding.Gradient, p.tokens, dHidden, p.Config.embeddingScale())
	}
}

func (p *pass) forwardLayer(index int, hiddenState *device.Buffer, saves saving) (output *device.Buffer, saved activations[*device.Buffer]) {
	settings := p.layerSettings(index)
	name := device.Name{Program: string(saves), Settings: settings}
	inputs := slices.Concat(Values(list(p.layers[index].slots())), p.layoutFor(index), []*device.Buffer{hiddenState})
	results := p.scope.KeepAll(p.device.Run(name, inputs, func(inputs []*graph.Node) []*graph.Node {
		b, tree, rest := newBlock(settings, inputs)
		output := b.forward(rest[0], tree)
		switch saves {
		case savesNothing:
			b.saved = activations[*graph.Node]{}
		case savesForCache:
			b.saved = b.saved.forCache()
		}
		if b.saved.input == rest[0] { // XLA would copy it; see keepInput
			b.saved.input = nil
		}
		return append(list(b.saved.slots()), output)
	}))
	output = fill(results, saved.slots()...)[0]
	return output, saved
}

func (p *pass) backwardLayer(index int, saved activations[*device.Buffer], dOutput *device.Buffer) *device.Buffer {
	settings := p.layerSettings(index)
	parameters := list(p.layers[index].slots())
	inputs := slices.Concat(Values(parameters), p.layoutFor(index), list(saved.slots()), []*device.Buffer{dOutput})
	name := device.Name{Program: "layer_backward", Settings: settings}
	return p.scope.Keep(p.device.Update(name, Gradients(parameters), inputs, func(state, inputs []*graph.Node) []*graph.Node {
		b, tree, rest := newBlock(settings, inputs)
		dOutput := fill(rest, b.saved.slots()...)[0]
		var sums layer[*graph.Node]
		fill(state, sums.slots()...)
		dInput := b.backward(dOutput, tree, &sums)
		copy(state, list(sums.slots()))
		return []*graph.Node{dInput}
	})[0])
}

// gather takes rows of a matrix, in f32.
func (m *Model) gather(matrix, indexes *device.Buffer) *device.Buffer {
	return m.device.Run(device.Name{Program: "gather"}, []*device.Buffer{matrix, indexes}, func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{kernels.TakeRows(in[0], in[1])}
	})[0]
}

// scatterAdd is gather's backward pass: it adds scale times rows to a matrix in place.
func (m *Model) scatterAdd(matrix, indexes, rows *device.Buffer, scale float64) {
	m.device.Update(device.Name{Program: "scatter_add", Settings: scale}, []*device.Buffer{matrix}, []*device.Buffer{indexes, rows},
		func(state, in []*graph.Node) []*graph.Node {
			if scale != 1 {
				in[1] = graph.MulScalar(in[1], scale)
			}
			state[0] = kernels.AddRows(state[0], in[0], in[1])
			return nil
		})
}

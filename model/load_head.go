package model

import (
	"slices"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/internal/input"
)

// Head is a kind of head beside the one that predicts tokens.
type Head string

// The heads. See scalarHead for the formula.
const (
	NoHead         Head = ""
	PlainHead      Head = "plain"
	LikelihoodHead Head = "likelihood"
	ValueHead      Head = "value" // PPO's critic; it is saved, but only Restore reads it back
)

// RewardHeadFile is the file that makes a model's or an adapter's folder a reward model.
const RewardHeadFile = "reward_head.safetensors"

const valueHeadFile = "value_head.safetensors"

// scalarHead loads the source's head, or adds the one that is to be trained.
//
// Published reward models take a softmax over two logits. That is the sigmoid of their difference,
// so each becomes a plain head.
func (l *loader) scalarHead() {
	hiddenSize := l.Config.Width
	switch {
	case l.head != nil:
		l.scalar = &scalarHead{weight: l.parameter("reward.weight", l.head.read("reward.weight", 1, hiddenSize), l.training),
			bias: l.parameter("reward.bias", l.head.read("reward.bias", 1), l.training)}
		if name := "reward.likelihood"; l.head.has(name) {
			l.scalar.likelihood = l.parameter(name, l.head.read(name, 1), l.training)
		}
	case l.Config.HasOwnHead():
		l.publishedHead()
	case l.source.Signs != nil:
		ids := l.device.Ints(l.source.Signs, 2)
		rows := l.gather(l.output.Value, ids)
		defer device.Free(ids, rows)
		weights := rows.Floats()
		for i := range weights {
			weights[i] /= l.Config.described.logitDivisor
		}
		l.differenceHead(weights[:hiddenSize], weights[hiddenSize:], 0)
	case l.tuning.Head != NoHead:
		values := l.tuning.Head == ValueHead
		name := "reward"
		if values {
			name = "value"
		}
		l.scalar = &scalarHead{
			weight: l.parameter(name+".weight", constant(0, 1, hiddenSize), true),
			bias:   l.parameter(name+".bias", constant(0, 1), true),
			values: values,
		}
		if l.tuning.Head == LikelihoodHead {
			l.scalar.likelihood = l.parameter("reward.likelihood", constant(1, 1), true)
		}
	}
}

// The last layers of published heads, where they are not "score".
const (
	skyworkHead  = "v_head.summary"
	twoLayerHead = "score.2"
)

// publishedHead reads one logit, or two of which the second is the good class.
func (l *loader) publishedHead() {
	hiddenSize := l.Config.Width
	module := "score"
	for _, other := range []string{skyworkHead, twoLayerHead} {
		if l.base.has(other + ".weight") {
			module = other
		}
	}
	classes := 2
	shape, found := l.base.Shape(module + ".weight")
	if slices.Equal(shape, []int{1, hiddenSize}) && !l.Config.IsTokenClassifier() {
		classes = 1
	} else if found && !slices.Equal(shape, []int{2, hiddenSize}) {
		panic(input.Errorf(`%s: "%s.weight" has shape %v; a reward model has two classes, bad and then good`, l.base.path, module, shape))
	}
	// One logit counts against a bad class whose logit is 0.
	weights := append(make([]float64, (2-classes)*hiddenSize), l.base.read(module+".weight", classes, hiddenSize).Floats()...)
	biases := make([]float64, 2)
	if l.base.has(module + ".bias") {
		copy(biases[2-classes:], l.base.read(module+".bias", classes).Floats())
	}
	l.differenceHead(weights[hiddenSize:], weights[:hiddenSize], biases[1]-biases[0])
	if module == twoLayerHead {
		l.scalar.hidden.weight = l.parameter("score.0.weight", l.base.read("score.0.weight", hiddenSize, hiddenSize), false)
		l.scalar.hidden.bias = l.parameter("score.0.bias", l.base.read("score.0.bias", hiddenSize), false)
	}
}

// StartRewardHead initializes a new reward head. A LikelihoodHead's logit becomes
// scale·log π(the solution so far) + shift, and a PlainHead's becomes shift.
func (m *Model) StartRewardHead(scale, shift float64) (err error) {
	defer device.Recover(&err)
	m.scalar.bias.Master.Set(constant(shift, 1))
	if m.scalar.likelihood != nil {
		m.scalar.likelihood.Master.Set(constant(scale, 1))
	}
	m.Publish()
	return nil
}

// differenceHead makes a frozen head whose logit is the good class's minus the bad class's.
func (l *loader) differenceHead(good, bad []float64, bias float64) {
	for i := range good {
		good[i] -= bad[i]
	}
	l.scalar = &scalarHead{weight: l.parameter("reward.weight", checkpoints.FromFloats(checkpoints.F32, good, 1, len(good)), false),
		bias: l.parameter("reward.bias", constant(bias, 1), false)}
}

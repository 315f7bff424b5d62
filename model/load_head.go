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
	case l.Config.IsTokenClassifier():
		if shape, _ := l.base.Shape("score.weight"); !slices.Equal(shape, []int{2, hiddenSize}) {
			panic(input.Errorf(`%s: "score.weight" has shape %v; a step reward model has two classes, bad and then good`, l.base.path, shape))
		}
		weights := l.base.read("score.weight", 2, hiddenSize).Floats()
		biases := []float64{0, 0}
		if l.base.has("score.bias") {
			biases = l.base.read("score.bias", 2).Floats()
		}
		l.differenceHead(weights[hiddenSize:], weights[:hiddenSize], biases[1]-biases[0])
	case l.source.Signs != nil:
		ids := l.device.Ints(l.source.Signs, 2)
		rows := l.gather(l.output.Value, ids)
		defer device.Free(ids, rows)
		weights := rows.Floats()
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

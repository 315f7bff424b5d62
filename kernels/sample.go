package kernels

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	. "github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// Sampling shapes the distribution that a token is sampled from.
type Sampling struct {
	Temperature float64 // 0 takes the likeliest token
	TopK        int     // keep this many tokens; 0 keeps all
	TopP        float64 // then keep the fewest that hold this share of the probability; 0 or 1 keeps all
}

// Sample picks an id for each row of logits [r, v], given one uniform number in [0, 1) a row.
// With uniform numbers [r, n], it picks n ids for each row.
// It inverts the cumulative distribution, so it needs neither a sort nor v random numbers.
func Sample(s Sampling, logits, uniform *Node) *Node {
	ids, _ := SampleWithEntropy(s, logits, uniform)
	return ids
}

// SampleWithEntropy is Sample, and also gives each row's entropy [r] in nats: at the temperature, and before top-k and top-p.
func SampleWithEntropy(s Sampling, logits, uniform *Node) (ids, entropy *Node) {
	switch {
	case onCPU(logits, sampleName):
		return cpuSample(s, logits, uniform)
	case onCUDA(logits, sampleName) && uniform.Rank() == 1 && s.Temperature > 0:
		return cudaSample(s, logits, uniform)
	}
	return sampleIDs(s, logits, uniform), entropyAt(s.Temperature, logits)
}

// entropyAt is −Σ p·log p = log Σw − Σ w·log w / Σw, for weights w that are proportional to p.
func entropyAt(temperature float64, logits *Node) *Node {
	if temperature == 0 {
		return Zeros(logits.Graph(), shapes.Make(logits.DType(), logits.Shape().Dim(0)))
	}
	const negligible = -1000 // its weight is 0, and a logit of −∞ would make w·log w NaN
	logWeights := MaxScalar(logWeightsAt(temperature, logits), negligible)
	weights := Exp(logWeights)
	total := ReduceSum(weights, 1)
	return Sub(Log(total), Div(ReduceSum(Mul(weights, logWeights), 1), total))
}

// logWeightsAt gives the likeliest token a weight of 1.
func logWeightsAt(temperature float64, logits *Node) *Node {
	return DivScalar(Sub(logits, ReduceAndKeep(logits, ReduceMax, 1)), temperature)
}

func sampleIDs(s Sampling, logits, uniform *Node) *Node {
	if uniform.Rank() == 2 {
		size := uniform.Shape().Dimensions
		repeated := BroadcastToDims(InsertAxes(logits, 1), size[0], size[1], logits.Shape().Dim(1))
		return Reshape(Sample(s, Reshape(repeated, size[0]*size[1], -1), Reshape(uniform, -1)), size...)
	}
	if s.Temperature == 0 {
		return ArgMax(logits, 1, dtypes.Int32)
	}
	logWeights := logWeightsAt(s.Temperature, logits)
	weights := Exp(logWeights)
	if s.TopK > 0 {
		weights = keepTop(logWeights, weights, OnesLike(weights), Scalar(weights.Graph(), weights.DType(), s.TopK))
	}
	if s.TopP > 0 && s.TopP < 1 {
		weights = keepTop(logWeights, weights, weights, MulScalar(ReduceAndKeep(weights, ReduceSum, 1), s.TopP))
	}

	// First a block of ids, then an id within it: two short running sums in place of a long one.
	const blockSize = 256
	g := weights.Graph()
	rows := weights.Shape().Dim(0)
	if missing := -weights.Shape().Dim(1) & (blockSize - 1); missing > 0 {
		weights = Concatenate([]*Node{weights, Zeros(g, shapes.Make(weights.DType(), rows, missing))}, 1)
	}
	blocks := Reshape(weights, rows, -1, blockSize)
	blockWeights := ReduceSum(blocks, 2)
	block, rest := locate(blockWeights, Mul(InsertAxes(uniform, -1), ReduceAndKeep(blockWeights, ReduceSum, 1)))
	offset, _ := locate(Gather(blocks, Stack([]*Node{Iota(g, block.Shape(), 0), block}, 1)), rest)
	return Add(MulScalar(block, blockSize), offset)
}

// locate finds the entry of weights [r, n] whose interval of the running sum holds point [r, 1], and
// how far into that interval the point lies. However sums round, it never picks a weight of zero.
func locate(weights, point *Node) (index, rest *Node) {
	g := weights.Graph()
	zero := ScalarZero(g, weights.DType())
	before := Sub(CumSum(weights, 1), weights)
	reached := And(GreaterThan(weights, zero), LessOrEqual(before, point))
	indexes := Iota(g, shapes.Make(dtypes.Int32, weights.Shape().Dimensions...), 1)
	index = ReduceMax(Where(reached, indexes, ScalarZero(g, dtypes.Int32)), 1)
	return index, Sub(point, ReduceAndKeep(Where(reached, before, zero), ReduceMax, 1))
}

// keepTop is top-k, with a measure of 1 a token, or top-p, with the weights as the measure. It zeroes the
// weights below the highest threshold at which the kept tokens' measure still adds up to enough.
// It finds that threshold by binary search; tokens that tie are kept together.
func keepTop(logWeights, weights, measure, enough *Node) *Node {
	const lowestLogWeight, searchSteps = -64, 24
	zero := ScalarZero(weights.Graph(), weights.DType())
	threshold := AddScalar(ZerosLike(ReduceAndKeep(weights, ReduceMax, 1)), lowestLogWeight)
	for i := 1; i <= searchSteps; i++ {
		higher := AddScalar(threshold, -lowestLogWeight/float64(int(1)<<i))
		kept := ReduceAndKeep(Where(GreaterOrEqual(logWeights, higher), measure, zero), ReduceSum, 1)
		threshold = Where(GreaterOrEqual(kept, enough), higher, threshold)
	}
	return Where(GreaterOrEqual(logWeights, threshold), weights, zero)
}

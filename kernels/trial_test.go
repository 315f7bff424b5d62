package kernels

import (
	"testing"

	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/device"
	"fullstep/kernels/internal/cuda"
)

func TestAKernelThatIsWrongOrCannotRunLosesItsTrialOnce(t *testing.T) {
	d := open(t, device.BF16)
	t.Setenv("FULLSTEP_CACHE", t.TempDir())
	real, launches := launch, 0
	defer func() { launch = real }()
	launch = func(l cuda.Launch, results []shapes.Shape, operands ...*graph.Node) []*graph.Node {
		launches++
		if l.Kernel != "sample" {
			return real(l, results, operands...) // the CPU plugin cannot run PTX
		}
		return []*graph.Node{graph.Zeros(operands[0].Graph(), results[0]), graph.Zeros(operands[0].Graph(), results[1])}
	}
	candidates := device.Kernels{sampleName: onGPU, decodeAttentionName: onGPU}
	require.NoError(t, chooseByTrial(t.Context(), d, candidates))
	assert.Empty(t, d.Kernels())
	require.Positive(t, launches)

	launches = 0
	require.NoError(t, chooseByTrial(t.Context(), d, candidates))
	assert.Zero(t, launches, "the verdicts are remembered")
}

func TestOnlyRightAndFasterKernelsAreAdopted(t *testing.T) {
	d := open(t, device.BF16)
	t.Setenv("FULLSTEP_CACHE", t.TempDir())
	Adopt(d, []Trial{
		{Operation: sampleName, Implementation: onGPU, Kernel: 1, Graph: 2},
		{Operation: logProbsName, Implementation: onGPU, Kernel: 2, Graph: 1},
		{Operation: treeAttentionName, Implementation: onGPU, Kernel: 1, Graph: 2, Failure: "wrong"},
	})
	d.UseKernels(nil)
	require.NoError(t, chooseByTrial(t.Context(), d, nil))
	assert.Equal(t, device.Kernels{sampleName: onGPU}, d.Kernels())
}

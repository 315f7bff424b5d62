package kernels

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
	"fullstep/device"
	"fullstep/kernels/internal/cuda"
)

// emulator runs the CUDA kernels' source on the CPU, behind the graph code that a GPU would use.
type emulator struct {
	*testing.T
	program string
	device  *device.Device
}

// buildEmulator compiles the kernels with AddressSanitizer, after replacing each "before" in their
// source with the "after" that follows it.
func buildEmulator(t *testing.T, edits ...string) string {
	if _, err := exec.LookPath("c++"); err != nil && os.Getenv("CI") == "" {
		t.Skip("emulating the CUDA kernels needs a C++ compiler")
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("internal/cuda")))
	sources, err := filepath.Glob(filepath.Join(dir, "*.cu*"))
	require.NoError(t, err)
	for _, path := range sources {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(strings.NewReplacer(edits...).Replace(string(text))), 0o644))
	}
	program := filepath.Join(dir, "emulator")
	output, err := exec.CommandContext(t.Context(), "c++", "-std=c++17", "-O1", "-g1", "-fsanitize=address,alignment,bounds", "-fno-sanitize-recover=all",
		"-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-o", program, filepath.Join(dir, "testdata", "emulator.cc")).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

// results builds the graph again for each launch in it: the launches so far give what the emulator
// computed for them, and the next one's operands are fetched.
func (m emulator) results(e exercise, name, operation string) ([][]float64, error) {
	real := launch
	defer func() { launch = real }()
	m.device.UseKernels(device.Kernels{operation: onGPU})
	var computed []*device.Buffer
	defer func() { device.Free(computed...) }()
	for {
		var next cuda.Launch
		var wanted []shapes.Shape
		fetched := m.device.Run(device.Name{Program: "emulated", Settings: fmt.Sprint(m.program, name)}, slices.Concat(e.inputs, computed), func(in []*graph.Node) []*graph.Node {
			known := in[len(e.inputs):]
			var pending []*graph.Node
			launch = func(l cuda.Launch, results []shapes.Shape, operands ...*graph.Node) (nodes []*graph.Node) {
				if len(known) > 0 {
					nodes = known[:len(results)]
					known = known[len(results):]
					return nodes
				}
				if pending == nil {
					next, wanted, pending = l, results, operands
				}
				for _, shape := range results {
					nodes = append(nodes, graph.Zeros(in[0].Graph(), shape))
				}
				return nodes
			}
			results := e.build(in)
			if pending == nil {
				return results
			}
			return pending
		})
		if wanted == nil {
			require.NotEmpty(m, computed, "no kernel was launched")
			return fetch(fetched), nil
		}
		results, err := m.launch(next, fetched, wanted)
		computed = append(computed, results...)
		if err != nil {
			return nil, err
		}
	}
}

func (m emulator) launch(l cuda.Launch, operands []*device.Buffer, wanted []shapes.Shape) (results []*device.Buffer, err error) {
	defer device.Free(operands...)
	require.Contains(m, l.Attributes(), ".visible .entry "+l.Kernel+"(")
	require.Equal(m, len(operands)+len(wanted), strings.Count(l.Attributes(), ".param .u64 "), "the PTX's parameters")
	dir := m.TempDir()
	var files []string
	add := func(content []byte) {
		files = append(files, filepath.Join(dir, strconv.Itoa(len(files))))
		require.NoError(m, os.WriteFile(files[len(files)-1], content, 0o644))
	}
	for _, operand := range operands {
		add(operand.Tensor().Data)
	}
	for _, shape := range wanted {
		add(bytes.Repeat([]byte{0xff}, int(shape.Memory()))) // NaN, so that what is never written shows
	}
	arguments := strings.Fields(fmt.Sprint(l.Name(), " ", l.Grid[0], l.Grid[1], l.Grid[2], l.Threads()))
	if output, err := exec.CommandContext(m.Context(), m.program, append(arguments, files...)...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	for i, shape := range wanted {
		content, err := os.ReadFile(files[len(operands)+i])
		require.NoError(m, err)
		if shape.DType == dtypes.Int32 {
			ids := make([]int32, shape.Size())
			require.NoError(m, binary.Read(bytes.NewReader(content), binary.LittleEndian, ids))
			results = append(results, m.device.Ints(ids, shape.Dimensions...))
			continue
		}
		stored := map[dtypes.DType]checkpoints.DType{dtypes.Float32: checkpoints.F32, dtypes.BFloat16: checkpoints.BF16}[shape.DType]
		tensor := checkpoints.Tensor{DType: stored, Shape: shape.Dimensions, Data: content}
		if slices.ContainsFunc(tensor.Floats(), math.IsNaN) {
			return results, fmt.Errorf("%s left NaN in result %d", l.Name(), i)
		}
		results = append(results, m.device.Upload(tensor, shape.DType))
	}
	return results, nil
}

var emulatedSizes = []sizes{
	{tokens: 5, keyHeads: 1, group: 1, headDim: 128, width: 8, vocabulary: 23, prompts: 1, lanes: 1, columns: 5},
	{tokens: 211, keyHeads: 1, group: 2, headDim: 64, width: 8, vocabulary: 301, prompts: 2, lanes: 2, columns: 150},
	{tokens: 70, keyHeads: 2, group: 1, headDim: 128, window: 9, width: 8, vocabulary: 2501, prompts: 2, lanes: 2, columns: 70},
	{tokens: 17, keyHeads: 2, group: 7, headDim: 64, width: 8, vocabulary: 601, prompts: 1, lanes: 10, columns: 20},
	// For attention alone: more tiles or chunks than a warp looks into at once, and the widest heads.
	{tokens: 3, keyHeads: 1, group: 11, headDim: 64, prompts: 1, lanes: 1, columns: 1100},
	{tokens: 1100, keyHeads: 1, group: 1, headDim: 64, prompts: 1, lanes: 1, columns: 1},
	{tokens: 90, keyHeads: 1, group: 1, headDim: 256, prompts: 1, lanes: 2, columns: 40},
}

func (m emulator) check(operation string, index int) error {
	name := fmt.Sprint(operation, index)
	e := exercises[operation](newMaker(m.device, emulatedSizes[index]))
	defer device.Free(e.inputs...)
	found, err := m.results(e, name, operation)
	if err != nil {
		return err
	}
	return compare(m.device, e.results(m.device, name, nil), found)
}

func TestEveryCUDAKernelGivesWhatItsGraphGivesUnderEmulation(t *testing.T) {
	program := buildEmulator(t)
	d := open(t, device.BF16)
	for operation := range kernelSet(onGPU) {
		for index, size := range emulatedSizes {
			if size.vocabulary == 0 && !strings.HasSuffix(operation, "attention") {
				continue
			}
			t.Run(fmt.Sprint(operation, "/", index), func(t *testing.T) {
				assert.NoError(t, emulator{t, program, d}.check(operation, index))
			})
		}
	}
}

// One build has a different fault in each kernel.
func TestEmulationCatchesBrokenKernels(t *testing.T) {
	m := emulator{t, buildEmulator(t,
		"query.index < key.end", "query.index <= key.end", // a token sees its elder sibling
		"[i % 4];\n\t\t__syncthreads();", "[i % 4];", // the warps' results are read before all are written
		"first + i * THREADS < size ?", "first + i * THREADS <= size ?", // one logit too many
		"point -= start,", "", // the draw forgets how far it has come
	), open(t, device.BF16)}
	assert.ErrorContains(t, m.check(treeAttentionName, 1), "where the graph gives")
	assert.ErrorContains(t, m.check(decodeAttentionName, 1), "where the graph gives")
	assert.ErrorContains(t, m.check(logProbsName, 3), "heap-buffer-overflow")
	assert.ErrorContains(t, m.check(sampleName, 1), "where the graph gives")
}

package device

import (
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/gomlx/gomlx/backends/xla"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// Kernels names the implementation of each operation that does not run as a plain graph.
type Kernels map[string]string

// UseKernels sets the kernels that later programs are built with. Package kernels knows the names.
func (d *Device) UseKernels(kernels Kernels) {
	d.kernels = maps.Clone(kernels)
	d.kernelsKey = fmt.Sprint(kernels)
}

// Kernels is what UseKernels was last given.
func (d *Device) Kernels() Kernels { return maps.Clone(d.kernels) }

// PluginPath is the file of the PJRT plugin.
func (d *Device) PluginPath() string { return d.pluginPath }

// CustomCall is a call out of a program, to code that the plugin knows by name.
type CustomCall struct {
	Target     string
	Attributes string // a dictionary's entries, in MLIR's syntax
	Results    []shapes.Shape
	InPlace    bool // the last result may take the memory of the last operand
}

// Apply adds the call to the operands' graph. It has no gradient.
func (c CustomCall) Apply(operands ...*graph.Node) []*graph.Node {
	return callText(c.function(operands), operands, c.Results)
}

// callText calls a function that GoMLX cannot express, given as StableHLO from its signature on. The graph
// gets a placeholder, whose text is replaced later.
func callText(text string, operands []*graph.Node, resultShapes []shapes.Shape) []*graph.Node {
	g := operands[0].Graph()
	backend := g.Backend().(*textBackend)
	if backend.functions[text] == nil {
		name := fmt.Sprintf("kernel_%d", len(backend.functions))
		backend.functions[text] = graph.NewFunction(g, name, func(g *graph.Graph) (results []*graph.Node) {
			for i, operand := range operands {
				graph.Parameter(g, fmt.Sprintf("%s_%d", name, i), operand.Shape())
			}
			for _, shape := range resultShapes {
				results = append(results, graph.Iota(g, shape, 0))
			}
			return results
		})
	}
	return backend.functions[text].Call(operands...)
}

// function is the call's text, from its signature on.
func (c CustomCall) function(operands []*graph.Node) string {
	var parameters, arguments, argumentTypes, operandLayouts []string
	for i, operand := range operands {
		argument := fmt.Sprintf("%%a%d", i)
		argumentType := xla.ShapeToXLA(operand.Shape()).ToStableHLO()
		parameters = append(parameters, argument+": "+argumentType)
		arguments = append(arguments, argument)
		argumentTypes = append(argumentTypes, argumentType)
		operandLayouts = append(operandLayouts, rowMajor(operand.Rank()))
	}
	var results, resultTypes, resultLayouts []string
	for i, shape := range c.Results {
		results = append(results, fmt.Sprintf("%%r%d", i))
		resultTypes = append(resultTypes, xla.ShapeToXLA(shape).ToStableHLO())
		resultLayouts = append(resultLayouts, rowMajor(shape.Rank()))
	}
	alias := ""
	if c.InPlace {
		result := "" // a lone result is no tuple
		if len(results) > 1 {
			result = fmt.Sprint(len(results) - 1)
		}
		alias = fmt.Sprintf(", output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [%s], operand_index = %d, operand_tuple_indices = []>]",
			result, len(operands)-1)
	}
	list := func(items []string) string { return strings.Join(items, ", ") }
	return fmt.Sprintf(`(%[1]s) -> (%[2]s) {
    %[3]s = "stablehlo.custom_call"(%[4]s) {call_target_name = %[5]q, api_version = 4 : i32, backend_config = {%[6]s},
      operand_layouts = [%[7]s], result_layouts = [%[8]s]%[9]s} : (%[10]s) -> (%[2]s)
    "func.return"(%[3]s) : (%[2]s) -> ()
  }`, list(parameters), list(resultTypes), list(results), list(arguments), c.Target, c.Attributes,
		list(operandLayouts), list(resultLayouts), alias, list(argumentTypes))
}

// rowMajor pins a layout, which XLA is otherwise free to choose.
func rowMajor(rank int) string {
	var axes []string
	for axis := rank - 1; axis >= 0; axis-- {
		axes = append(axes, fmt.Sprint(axis))
	}
	return fmt.Sprintf("dense<[%s]> : tensor<%dxindex>", strings.Join(axes, ", "), rank)
}

var placeholder = regexp.MustCompile(`(?s)func\.func @(kernel_\d+)\(.*?\n  \}`)

// withCustomCalls replaces the placeholder functions.
func withCustomCalls(text []byte, placeholders map[string]*graph.Function) []byte {
	calls := map[string]string{}
	for call, function := range placeholders {
		calls[function.Name()] = call
	}
	text = placeholder.ReplaceAllFunc(text, func(function []byte) []byte {
		name := string(placeholder.FindSubmatch(function)[1])
		call := calls[name]
		delete(calls, name)
		return []byte("func.func private @" + name + call)
	})
	if len(calls) > 0 {
		panic(errOtherGoMLX)
	}
	return text
}

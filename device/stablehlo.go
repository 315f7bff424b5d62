package device

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"

	"github.com/gomlx/go-xla/pkg/stablehlo"
	"github.com/gomlx/gomlx/backends"
	"github.com/gomlx/gomlx/pkg/core/graph"
)

var errOtherGoMLX = errors.New("this version of GoMLX builds StableHLO in another way; use the one in go.mod")

// textBackend makes GoMLX stop at a graph's StableHLO text. GoMLX cannot ask for in-place
// updates or custom calls, so we edit the text and compile it ourselves.
type textBackend struct {
	backends.Backend
	device    *Device
	text      []byte
	functions map[string]*graph.Function // placeholders, by the text of the custom call that replaces them
}

func (b *textBackend) Builder(name string) backends.Builder {
	return &textBuilder{b.Backend.Builder(name), b}
}

type textBuilder struct {
	backends.Builder
	backend *textBackend
}

func (b *textBuilder) Compile() (_ backends.Executable, err error) {
	field := reflect.ValueOf(b.Builder).Elem().FieldByName("builder")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*stablehlo.Builder]() {
		return nil, errOtherGoMLX
	}
	b.backend.text, err = (*stablehlo.Builder)(field.UnsafePointer()).Build()
	return nil, err
}

// withoutTF32 keeps a GPU from rounding the operands of float32 matmuls to TF32.
func withoutTF32(text []byte) []byte {
	return bytes.ReplaceAll(text, []byte("#stablehlo<precision DEFAULT>"), []byte("#stablehlo<precision HIGHEST>"))
}

var parameterDeclaration = regexp.MustCompile(`%(in\d+): tensor<[^>]*>`)

// aliasOutputs tells XLA to write output i over the parameter named parameters[i].
func aliasOutputs(text []byte, parameters []string) []byte {
	outputs := make(map[string]int, len(parameters))
	for output, name := range parameters {
		outputs[name] = output
	}
	text = parameterDeclaration.ReplaceAllFunc(text, func(declaration []byte) []byte {
		name := string(parameterDeclaration.FindSubmatch(declaration)[1])
		output, found := outputs[name]
		if !found {
			return declaration
		}
		delete(outputs, name)
		return fmt.Appendf(nil, "%s {tf.aliasing_output = %d : i32}", declaration, output)
	})
	if len(outputs) > 0 {
		panic(errOtherGoMLX)
	}
	return text
}

// Package shim stands between go-xla and a PJRT plugin, for what go-xla's own calls cannot ask for:
// running and uploading without waiting, saving and loading compiled programs, and the allocator's statistics.
//
// It hands go-xla a copy of the plugin's table of functions, in which up to three are wrapped. See shim.c.
package shim

// #include "shim.h"
import "C"

import (
	"errors"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/gomlx/go-xla/pkg/pjrt"
)

// Kind is that of a plugin.
type Kind C.Kind

// A process can wrap one plugin of each kind.
const (
	CPU Kind = C.CPU
	GPU Kind = C.GPU
)

var (
	installing sync.Mutex
	wrapped    = map[Kind]*pjrt.Plugin{}
)

// Install wraps a plugin, before it has a client.
//
// From then on a GPU's run returns as soon as it is queued, and its failure shows when a result is fetched.
func Install(kind Kind, plugin *pjrt.Plugin) error {
	installing.Lock()
	defer installing.Unlock()
	if wrapped[kind] == plugin {
		return nil
	}
	if wrapped[kind] != nil {
		return errors.New("this process already uses another plugin for that kind of device; use one for all machines")
	}
	table := pointerAt(plugin, "api")
	*table = C.shim_wrap(C.Kind(kind), *table)
	wrapped[kind] = plugin
	return nil
}

// pointerAt finds a C pointer among go-xla's private fields.
func pointerAt(object any, fields ...string) *unsafe.Pointer {
	value := reflect.ValueOf(object)
	for _, name := range fields {
		value = value.Elem().FieldByName(name)
	}
	return (*unsafe.Pointer)(value.Addr().UnsafePointer())
}

// Serialize gives a compiled program's bytes, if the plugin can.
func Serialize(kind Kind, executable *pjrt.LoadedExecutable) (_ []byte, ok bool) {
	serialized := C.shim_serialize(C.Kind(kind), *pointerAt(executable, "wrapper", "c"))
	if serialized.owner == nil {
		return nil, false
	}
	defer C.shim_release(serialized)
	return slices.Clone(unsafe.Slice((*byte)(unsafe.Pointer(serialized.bytes)), serialized.size)), true
}

// AsProgram marks Serialize's bytes, so that "compiling" them loads them.
func AsProgram(serialized []byte) []byte { return append([]byte(C.SERIALIZED_MARK), serialized...) }

// PeakBytes is the most that a GPU's allocator has had in use, or 0 if it does not say.
func PeakBytes(device *pjrt.Device) int64 {
	return int64(C.shim_peak_bytes(*pointerAt(device, "cDevice")))
}

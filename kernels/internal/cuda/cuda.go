// Package cuda holds the GPU kernels: their source, and the PTX that "make kernels" builds from it
// for sm_80 and later. XLA loads and launches the PTX itself, so nothing here links against CUDA.
package cuda

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"strconv"
)

// Target is the custom call through which XLA runs PTX. It is internal to XLA, which is one reason
// why the plugin is pinned and why kernels are tried before they are used.
const Target = "__gpu$xla.gpu.ptx"

// Tile is the number of rows that a block of a tree attention kernel owns.
const Tile = 64

//go:embed ptx
var compiled embed.FS

// Launch is one run of a kernel. Its parameters are the call's operands and then its results.
type Launch struct {
	Kernel string
	Width  int // an attention kernel's head dimension; 0 for the others
	Grid   [3]int
}

// HasWidth reports whether the attention kernels are built for this head dimension.
func HasWidth(width int) bool { return width == 64 || width == 128 || width == 256 }

// Name tells the builds of a kernel apart.
func (l Launch) Name() string {
	if l.Width == 0 {
		return l.Kernel
	}
	return fmt.Sprintf("%s_%d", l.Kernel, l.Width)
}

// Threads is the size of a block, as THREADS in the kernel's source.
func (l Launch) Threads() int {
	if l.Width == 0 {
		return 512
	}
	return 128
}

// Attributes is the custom call's configuration, in MLIR's syntax.
func (l Launch) Attributes() string {
	ptx, err := compiled.ReadFile("ptx/" + l.Name() + ".ptx")
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf(`name = %q, kernel_type = "ptx", kernel_data = %s, grid_x = %d : i32, grid_y = %d : i32, grid_z = %d : i32, `+
		`block_x = %d : i32, block_y = 1 : i32, block_z = 1 : i32, shared_mem_bytes = 0 : i32`,
		l.Kernel, strconv.Quote(string(ptx)), l.Grid[0], l.Grid[1], l.Grid[2], l.Threads())
}

// Digest identifies this build of the kernels.
func Digest() string {
	hash := sha256.New()
	names, _ := fs.Glob(compiled, "ptx/*") // embedded files cannot fail to be read
	for _, name := range names {
		ptx, _ := compiled.ReadFile(name)
		hash.Write(ptx)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

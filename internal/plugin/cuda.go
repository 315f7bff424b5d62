package plugin

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"fullstep/internal/input"
)

// The oldest drivers that each major version of CUDA runs on.
const (
	cuda13Driver = 580
	cuda12Driver = 525
)

// GPUFlags is what XLA's GPU compiler is told, ahead of the user's own XLA_FLAGS.
const GPUFlags = "--xla_gpu_dot_merger_threshold_mb=0" + // or it concatenates weights that share an operand, on every call
	" --xla_gpu_enable_triton_gemm=false" + // cuBLAS needs little tuning, and adds to a matmul's result for free
	" --xla_gpu_graph_min_graph_size=100" // a CUDA graph for a decoding step, but none for a layer, whose addresses change at every call

// CUDA returns the absolute path of the CUDA plugin, first installing it and NVIDIA's libraries if
// need be, and adds their place to XLA_FLAGS. FULLSTEP_CUDA_PLUGIN names a file to use instead.
func CUDA(ctx context.Context) (path string, err error) {
	if os.Getenv(cudaVariable) != "" {
		path, err = chosenFile(cudaVariable)
	} else {
		path, err = installCUDA(ctx)
	}
	if err != nil {
		return "", err
	}
	if flags := os.Getenv("XLA_FLAGS"); !strings.Contains(flags, GPUFlags) {
		if err := os.Setenv("XLA_FLAGS", GPUFlags+" "+flags); err != nil {
			return "", err
		}
	}
	// go-xla looks for NVIDIA's libraries in a layout of its own, and warns if they are in JAX's.
	if err := os.Setenv("GOPJRT_CUDA_CHECKS", "0"); err != nil {
		return "", err
	}
	// nvidia-smi, which describes the cards, numbers them so. CUDA's own order is fastest first.
	if err := os.Setenv("CUDA_DEVICE_ORDER", cmp.Or(os.Getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID")); err != nil {
		return "", err
	}
	if err := announceToolkit(path); err != nil {
		return "", err
	}
	return nameAsCUDA(path)
}

func installCUDA(ctx context.Context) (string, error) {
	gpus, err := GPUs(ctx)
	if err != nil {
		return "", err
	}
	if len(gpus) == 0 {
		return "", input.Errorf("no NVIDIA GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu")
	}
	chosen, err := cudaBundleFor(gpus[0])
	if err != nil {
		return "", err
	}
	if !chosen.published() {
		return "", input.Errorf("no CUDA plugin is published for %s/%s; set %s to one, or use --device cpu", runtime.GOOS, runtime.GOARCH, cudaVariable)
	}
	return chosen.install(ctx)
}

func cudaBundleFor(gpu GPU) (bundle, error) {
	major, _, _ := strings.Cut(gpu.Driver, ".")
	driver, err := strconv.Atoi(major)
	switch {
	case err == nil && driver < cuda12Driver:
		return bundle{}, input.Errorf("the NVIDIA driver is version %s; update it to %d or later, or use --device cpu", gpu.Driver, cuda12Driver)
	case driver < cuda13Driver, 0 < gpu.ComputeCapability && gpu.ComputeCapability < 7.5: // CUDA 13 dropped cards before Turing
		return cuda12Bundle, nil
	}
	return cuda13Bundle, nil
}

// announceToolkit tells XLA where ptxas and libdevice are, unless the user has: beside the plugin in JAX's
// layout, or else with nvcc. PyTorch's packages make the same folder as JAX's, without libdevice.
func announceToolkit(plugin string) error {
	const flag = "--xla_gpu_cuda_data_dir"
	flags := os.Getenv("XLA_FLAGS")
	if strings.Contains(flags, flag) {
		return nil
	}
	folder := filepath.Dir(plugin)
	toolkit := filepath.Join(folder, "..", "..", "nvidia", "cu13")
	if filepath.Base(folder) == "xla_cuda12" {
		toolkit = filepath.Join(toolkit, "..", "cuda_nvcc")
	}
	hasLibdevice := func() bool { return exists(filepath.Join(toolkit, "nvvm", "libdevice")) }
	if nvcc, err := exec.LookPath("nvcc"); err == nil && !hasLibdevice() {
		toolkit = filepath.Dir(filepath.Dir(nvcc))
	}
	if !hasLibdevice() {
		return nil // XLA looks in the usual places
	}
	if strings.ContainsAny(toolkit, " \t") {
		toolkit = "'" + toolkit + "'"
	}
	return os.Setenv("XLA_FLAGS", strings.TrimSpace(flags+" "+flag+"="+toolkit))
}

package device

import (
	"context"
	"io/fs"
	"path"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"fullstep/device/internal/shim"
)

// Memory is the number of bytes that this device's buffers and programs may use in all.
func (d *Device) Memory() int64 { return d.memory }

// FreeMemory is Memory less the buffers that are alive.
func (d *Device) FreeMemory() int64 { return d.memory - d.held.Load() }

// PeakMemory is the most bytes that the process has held: on its first GPU if it has one, else on the host.
// A GPU's figure is that of XLA's allocator, and leaves out CUDA's own context.
func (d *Device) PeakMemory(context.Context) int64 {
	if d.gpu == nil || d.recorder != nil {
		return PeakHostMemory()
	}
	return shim.PeakBytes(d.client.AddressableDevices()[0])
}

// PeakHostMemory is the most that the process has held, in bytes.
func PeakHostMemory() int64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	if runtime.GOOS == "darwin" {
		return usage.Maxrss
	}
	return usage.Maxrss << 10
}

// hostMemory is what the machine can spare, or what the process's control groups still allow where that
// is less. A container has its limit at the top of their tree, and a Slurm job further down.
func hostMemory(root fs.FS) int64 {
	number := func(file, label string) (int64, bool) {
		text, _ := fs.ReadFile(root, file) // a missing file says nothing, like the word "max"
		match := regexp.MustCompile(`(?m)^` + label + `\s*(\d+)`).FindSubmatch(text)
		if match == nil {
			return 0, false
		}
		n, err := strconv.ParseInt(string(match[1]), 10, 64)
		return n, err == nil
	}
	spare := int64(8 << 30) // a modest guess, for systems without /proc
	if kibibytes, known := number("proc/meminfo", "MemAvailable:"); known {
		spare = kibibytes << 10
	}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		// Only anonymous memory counts as in use, since the kernel evicts cached files.
		var tree, limitFile, inUse string
		switch controller := fields[1]; controller {
		case "": // cgroup v2
			tree, limitFile, inUse = "sys/fs/cgroup", "memory.max", "anon "
		case "memory": // cgroup v1
			tree, limitFile, inUse = "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "
		default:
			continue
		}
		for dir := path.Join(tree, path.Clean(fields[2])); strings.HasPrefix(dir, tree); dir = path.Dir(dir) {
			if limit, known := number(path.Join(dir, limitFile), ""); known {
				used, _ := number(path.Join(dir, "memory.stat"), inUse)
				spare = min(spare, limit-used)
			}
		}
	}
	return spare
}

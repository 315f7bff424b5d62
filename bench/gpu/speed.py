"""The parts that measure speed. Nothing else may use the GPU meanwhile."""

import gc
import importlib.util
import json
import math
import site
import subprocess
import sys
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gpu.kit import ON_GPU, Kit, figure, sized

SECONDS = sized(10, 0.2)


@dataclass
class Benchmark:
    name: str
    flags: tuple[object, ...]  # for both sides
    peers: tuple[tuple[object, ...], ...] = ((),)  # the settings to try; the fastest counts


def benchmarks(kit: Kit) -> list[Benchmark]:
    trainers: list[tuple[str, ...]] = [(), ("--liger",)] if ON_GPU and importlib.util.find_spec("liger_kernel") else [()]
    pairs, prompts, tokens = sized((32, 32, 256), (4, 2, 8))
    samples = ("--samples", 8, "--max-new-tokens", tokens)
    every = [
        Benchmark("dpo", ("dpo", "--data", kit.pairs(), "--batch-size", pairs), tuple(trainers)),
        Benchmark("sample-256", ("sample", "--limit", prompts, *samples)),
        Benchmark("sample-2048", ("sample", "--limit", 8 * prompts, *samples)),
        Benchmark("grpo", ("grpo", "--batch-size", prompts, *samples), tuple(trainers)),
    ]
    return [benchmark for benchmark in every if not kit.only or any(word in benchmark.name for word in kit.only)]


def ours(kit: Kit, benchmark: Benchmark, seconds: float, **environment: str) -> Any:
    flags = (*benchmark.flags, "--model", kit.large_model(), "--seconds", seconds)
    return json.loads(kit.fullstep("bench", *flags, environment=environment))


def peer_result(kit: Kit, benchmark: Benchmark, settings: tuple[object, ...]) -> dict[str, float]:
    """The peer runs in this process, because importing TRL takes as long as a benchmark."""
    import peer

    gc.collect()
    if ON_GPU:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    flags = (*benchmark.flags, *settings, "--model", kit.large_model(), "--seconds", SECONDS, "--dtype", sized("bf16", "f32"))
    return peer.measure(peer.parse_flags(list(map(str, flags))))


def beside_trl(kit: Kit) -> None:
    rates, failures = {}, []
    for benchmark in benchmarks(kit):
        try:
            own = ours(kit, benchmark, SECONDS)
        except subprocess.CalledProcessError:
            failures.append(benchmark.name)
            continue
        rates[benchmark.name] = own["per_second"]
        figure(
            f"{benchmark.name}: {own['per_second']:.1f} {own['unit']}/s over {own['seconds']:.1f} s in {own['peak_gib']:.1f} GiB, "
            f"after {own['warm_up_seconds']:.1f} s of warm-up, on {own['device']}"
        )
    tries = [(benchmark, settings) for benchmark in benchmarks(kit) for settings in benchmark.peers]
    for benchmark, settings in sorted(tries, key=lambda entry: "--liger" in entry[1]):  # Liger patches transformers for good
        name = " ".join(map(str, (f"{benchmark.name}, peer", *settings)))
        try:
            result = peer_result(kit, benchmark, settings)
        except Exception:  # such as running out of memory, where other settings may do
            traceback.print_exc()
            failures.append(name)
            continue
        ratio = rates.get(benchmark.name, math.nan) / result["per_second"]
        figure(f"{name}: {result['per_second']:.1f} over {result['seconds']:.1f} s in {result['peak_gib']:.1f} GiB; we run at {ratio:.2f} times that")
    sys.exit(f"failed: {'; '.join(failures)}" if failures else 0)


def xla_flags(kit: Kit) -> None:
    """Each alternative compiles everything anew."""
    alternatives = [
        "--xla_gpu_graph_min_graph_size=5",  # CUDA graphs for layers too
        "--xla_gpu_enable_command_buffer=",  # or for nothing
        "--xla_gpu_exclude_nondeterministic_ops=true",
        "--xla_gpu_enable_triton_gemm=true",
    ]
    for flags in ["", *alternatives]:
        for benchmark in benchmarks(kit):
            if benchmark.name in ("dpo", "sample-256"):
                own = ours(kit, benchmark, SECONDS / 5, XLA_FLAGS=flags)
                figure(f"{benchmark.name} with XLA_FLAGS={flags}: {own['per_second']:.1f} {own['unit']}/s, after {own['warm_up_seconds']:.1f} s of warm-up")


def build_tracer(library: Path) -> None:
    """CUPTI comes with PyTorch."""
    folders = [Path(packages) / "nvidia" for packages in site.getsitepackages()]
    header = next(path for folder in folders for path in folder.rglob("cupti.h"))
    cupti = next(path for folder in folders for path in folder.rglob("libcupti.so*"))
    source = Path(__file__).with_name("kernel_trace.cc")
    linking = ["-Xlinker", cupti, "-Xlinker", f"-rpath={cupti.parent}"]
    command = ["nvcc", "-shared", "-cudart=none", "-Xcompiler=-fPIC", "-Xcompiler=-idirafter," + str(header.parent), source, *linking, "-o", library]
    subprocess.run(list(map(str, command)), check=True)


def profile(kit: Kit) -> None:
    """Logs where the GPU's time goes in the last second of each benchmark."""
    for benchmark in benchmarks(kit):
        trace = kit.work / f"{benchmark.name}.trace"
        tracer = str(kit.once("kernel_trace.so", build_tracer)) if ON_GPU else ""
        own = ours(kit, benchmark, 0.01, CUDA_INJECTION64_PATH=tracer, KERNEL_TRACE=str(trace))
        figure(f"{benchmark.name}, traced: {own['per_second']:.1f} {own['unit']}/s")
        if ON_GPU:
            summarize(benchmark.name, trace)


def summarize(name: str, trace: Path) -> None:
    lines = [line.split(maxsplit=2) for line in trace.read_text("utf-8").splitlines()[:-1]]  # the last may be cut short
    kernels = sorted((int(start), int(end), kernel) for start, end, kernel in lines)
    last = max(start for start, _, kernel in kernels if not kernel.startswith("memcpy"))
    kernels = [entry for entry in kernels if last - 1.3e9 < entry[0] < last - 0.3e9]
    busy: Counter[str] = Counter()
    idle: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    free_since = kernels[0][0]
    for start, end, kernel in kernels:
        busy[kernel] += end - start
        idle[kernel] += max(0, start - free_since)
        counts[kernel] += 1
        free_since = max(free_since, end)
    figure(f"{name}: the GPU is idle for {idle.total() / (free_since - kernels[0][0]):.0%} of the time")
    for title, times in ("time in", busy), ("idle before", idle):
        for kernel, nanoseconds in times.most_common(60 if times is busy else 15):
            print(f"{title} {nanoseconds / 1e6:7.1f} ms {counts[kernel]:6} x {nanoseconds / 1e3 / counts[kernel]:7.1f} us  {kernel}")

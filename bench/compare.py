"""Measures fullstep beside TRL, transformers, two CPU engines and Math-Verify, one process at a time, and prints Markdown tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Result = dict[str, Any]
PARTS = ["lora", "all-weights", "grpo", "sampling", "labelling", "grading", "engines", "search", "retrieval"]
SAMPLES = (1, 16, 64)
DTYPES = ("bf16", "int16", "f32")
SLOW_PAIRS = 48  # of all-weights training on a CPU, where TRL takes five seconds a pair
LABELLED_PAIRS = 6  # on a CPU: about forty prefixes
ROLLOUTS = ("--samples", 8)
SEARCH = ("search", "--nodes", 16, "--max-new-tokens", 48)
SAMPLING_REPEATS = 3  # those runs are short, so each side gets its best of a few


@contextmanager
def without_compiled_programs() -> Iterator[dict[str, str]]:
    """An environment whose cache has the user's plugins but no programs, so that compiling is timed as in a first run."""
    users = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "fullstep"
    with tempfile.TemporaryDirectory() as cache:
        for entry in Path(os.environ.get("FULLSTEP_CACHE", users)).glob("*"):
            if entry.name != "programs":
                Path(cache, entry.name).symlink_to(entry.resolve())
        yield {**os.environ, "FULLSTEP_CACHE": cache}


@dataclass
class Programs:
    """The two command lines, which take the same flags."""

    ours: list[str]
    peer: list[str]
    shared: list[str]

    def run(self, program: list[str], *flags: object) -> Result:
        command = [*program, *map(str, flags), *self.shared]
        print("$", *command, file=sys.stderr, flush=True)
        with without_compiled_programs() as environment:
            started = time.perf_counter()
            done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
            seconds = time.perf_counter() - started
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
        return {**json.loads(done.stdout), "wall_seconds": seconds}

    def best(self, programs: list[list[str]], *flags: object) -> list[Result]:
        """Runs the programs in turns, so that a slow spell of the machine falls on each alike."""
        rounds = [[self.run(program, *flags) for program in programs] for _ in range(SAMPLING_REPEATS)]
        return [max(results, key=lambda result: float(result["per_second"])) for results in zip(*rounds, strict=True)]


def table(*header: str) -> None:
    print()
    row(*header)
    print("|---" * len(header) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def peers_best_batch(programs: Programs, sizes: tuple[int, ...], *flags: object) -> int:
    """Tries batch sizes on the same few rows. One that fails is taken to be out of memory."""
    speeds = {}
    for size in sizes:
        try:
            speeds[size] = programs.run(programs.peer, *flags, "--batch-size", size)["per_second"]
        except RuntimeError:
            if not speeds:
                raise
            break
    return max(speeds, key=lambda size: float(speeds[size]))


def side_by_side(programs: Programs, files: list[Path], problems: list[Path], parts: list[str], work: Path, label_batch: int) -> None:
    limits = programs.run(programs.peer, "limits")
    first = [programs.run(program, "dpo", "--data", files[0], "--limit", 1) for program in (programs.ours, programs.peer)]
    on_gpu = first[0]["device"].startswith("cuda")
    print(f"{first[0]['device']}. PyTorch's best here: {limits['gflop_per_second']:.0f} GFLOP/s, and {limits['gb_per_second']:.0f} GB/s from memory.")
    print(f"From start to exit with one step on one pair: {first[0]['wall_seconds']:.1f} s, against TRL's {first[1]['wall_seconds']:.1f} s.")
    table("Work", "fullstep", "Peer", "Ratio", "Ratio with compiling", "Share of the limit", "Peak GiB", "Peer's GiB")

    def compare(name: str, ours: Result, peer: Result) -> None:
        peak = limits["gflop_per_second"] * (2 if "int16 matmuls" in ours["device"] else 1)  # an instruction has twice f32's products
        least = max(ours["gflop"] / peak, ours["weight_gb"] / limits["gb_per_second"])
        row(
            name,
            f"{ours['steady_per_second']:.4g} {ours['unit']}/s",
            f"{peer['per_second']:.3g}",
            f"{ours['steady_per_second'] / peer['per_second']:.1f}×",
            f"{ours['per_second'] / peer['per_second']:.1f}×",
            f"{least / (ours['seconds'] - ours['compile_seconds']):.0%}" if least else "",
            f"{ours['peak_gib']:.2f}",
            f"{peer['peak_gib']:.2f}",
        )

    for rank, name, paths in (16, "lora", files), (0, "all-weights", files[:1]):
        if name not in parts:
            continue
        sizes, pairs = ((2, 4, 8, 16), 64) if on_gpu else ((1, 2), 6)
        batch = peers_best_batch(programs, sizes, "dpo", "--data", files[0], "--lora-rank", rank, "--limit", pairs)
        for path in paths:
            flags = ("dpo", "--data", path, "--lora-rank", rank, *(() if rank or on_gpu else ("--limit", SLOW_PAIRS)))
            ours, peer = programs.run(programs.ours, *flags), programs.run(programs.peer, *flags, "--batch-size", batch)
            compare(f"DPO, {name}, {path.name} (TRL's batch {batch})", ours, peer)
    if "grpo" in parts:
        step = ("grpo", "--batch-size", 2, "--samples", 8)
        peer = max((programs.run(programs.peer, *step, "--micro-batch", size) for size in (4, 8)), key=lambda result: float(result["per_second"]))
        compare("a GRPO step, 2 problems of 8 samples", programs.run(programs.ours, *step), peer)
        if not on_gpu:
            compare("the same, with --micro-batch-tokens 512", programs.run(programs.ours, *step, "--micro-batch-tokens", 512), peer)
    for samples in SAMPLES if "sampling" in parts else ():
        compare(f"sampling {samples}", *programs.best([programs.ours, programs.peer], "sample", "--samples", samples))

    same_work = work / "work.json"
    if "labelling" in parts:
        ours = programs.run(programs.ours, "label", "--data", files[0], *ROLLOUTS, *(() if on_gpu else ("--limit", LABELLED_PAIRS)))
        same_work.write_text(json.dumps(ours), "utf-8")
        prefixes = (8, 16, 32, 64) if on_gpu else (4, 8, 16)
        batch = label_batch or peers_best_batch(programs, prefixes, "label", "--data", same_work, *ROLLOUTS, "--limit", prefixes[-1])
        peer = programs.run(programs.peer, "label", "--data", same_work, *ROLLOUTS, "--batch-size", batch)
        compare(f"labelling {len(ours['prefixes'])} prefixes (generate's batch {batch} × 8)", ours, peer)
    for path in [files[0], *problems] if "grading" in parts else ():
        ours = programs.run(programs.ours, "grade", "--data", path)
        same_work.write_text(json.dumps(ours), "utf-8")
        peer = programs.run(programs.peer, "grade", "--data", same_work)
        speeds = f"{ours['per_second']:.0f} solutions/s", f"{peer['per_second']:.0f}", f"{ours['per_second'] / peer['per_second']:.0f}×"
        row(f"grading, {path.name}", *speeds, *[""] * 4)


def engines(fullstep: str, model: str, work: Path) -> None:
    """Each side samples at its best precision. OpenVINO reads our own GGUF export."""
    programs = Programs([fullstep, "bench", "sample"], [sys.executable, str(Path(__file__).with_name("engines.py"))], ["--model", model])
    converter = Path(sys.executable).with_name("ct2-transformers-converter")
    subprocess.run([str(converter), "--model", model, "--output_dir", str(work / "ct2")], check=True, capture_output=True)
    table("Weights", "Samples", "fullstep, tokens/s", "OpenVINO GenAI", "CTranslate2", "Ratio to the better")
    for name, quantize, precision, compute_type in ("unquantized", "none", "f16", "float32"), ("8 bits", "int8", "q8_0", "int8"):
        export = [fullstep, "export", "--model", model, "--format", "gguf", "--precision", precision, "--out", str(work / precision)]
        subprocess.run(export, check=True, capture_output=True)
        for samples in SAMPLES:
            ours = max(programs.run(programs.ours, "--samples", samples, "--quantize", quantize, "--dtype", dtype)["steady_per_second"] for dtype in DTYPES)
            peers = [
                programs.run(programs.peer, *engine, "--samples", samples)["per_second"]
                for engine in (("openvino", work / precision / "model.gguf"), ("ctranslate2", work / "ct2", "--compute-type", compute_type))
            ]
            row(name, samples, *(f"{speed:.0f}" for speed in (ours, *peers)), f"{ours / max(peers):.2f}×")


def searches(programs: Programs) -> None:
    """The plain way is one problem at a time, with each order of each comparison in a call of its own."""
    table("A 16-node search", "Seconds a problem", "Share of the first", "Tokens written", "Tokens read", "Comparisons")
    first = None
    for name, flags in [
        ("one call at a time, every pair", ["--limit", 1, "--micro-batch-tokens", 1]),
        ("8 problems together, every pair", ["--limit", 8]),
        ("8 problems together, --compare insert", ["--limit", 8, "--compare", "insert"]),
    ]:
        ours = programs.run(programs.ours, *SEARCH, *flags)
        seconds = 1 / ours["steady_per_second"]
        first = first or seconds
        costs = ours["tokens"], ours["trees"]["read_tokens"], ours["trees"]["comparisons"]
        row(name, f"{seconds:.1f}", f"{seconds / first:.2f}", *(round(cost / ours["count"]) for cost in costs))


def retrieval(programs: Programs) -> None:
    ours = programs.run(programs.ours, "retrieve", "--limit", 16, "--max-new-tokens", 32)
    index = ours["index"]
    table("Passages", "Indexing, s", "Peak GiB", "GiB on disk", "A trajectory, s", "Retrieval's share")
    sizes = f"{index['peak_gib']:.2f}", f"{index['disk_gib']:.2f}"
    row(index["passages"], f"{index['seconds']:.0f}", *sizes, f"{1 / ours['steady_per_second']:.2f}", f"{index['retrieval_share']:.2%}")


def ablations(programs: Programs, pairs: Path, work: Path) -> None:
    table("Without", "DPO, pairs/s", "Compiling, s", "Sampling 16, tokens/s")
    kernels = ["product", "rowwise", "tree-attention", "log-probs", "decode-attention", "sample"]
    for name, flags in [
        ("nothing", []),
        *((f"the {kernel} kernel", ["--without", kernel]) for kernel in kernels),
        ("any kernel", ["--kernels", "off"]),
        ("trees of more than one pair", ["--micro-batch-tokens", "1"]),
        ("stored activations", ["--recompute", "on"]),
    ]:
        try:
            dpo = programs.run(programs.ours, "dpo", "--data", pairs, "--limit", 32, *flags)
        except RuntimeError as failure:
            if "no such kernel" not in str(failure):
                raise
            continue
        (sample,) = programs.best([programs.ours], "sample", *flags)
        row(name, f"{dpo['steady_per_second']:.3g}", f"{dpo['compile_seconds']:.1f}", f"{sample['steady_per_second']:.0f}")

    table("Tokens in one pair", "Peak GiB", "With recomputation")
    for tokens in 32, 512, 2560, 5120:
        path = work / "long.jsonl"
        path.write_text(json.dumps({"prompt": "Count.", "chosen": " one" * (tokens - 6), "rejected": " two"}), "utf-8")
        kept, recomputed = (programs.run(programs.ours, "dpo", "--data", path, "--recompute", mode) for mode in ("off", "on"))
        row(kept["tree_tokens"], f"{kept['peak_gib']:.2f}", f"{recomputed['peak_gib']:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", type=Path, help="files of pairs; without one, generated pairs")
    parser.add_argument("--problems", action="append", type=Path, default=[], help="also grade this file's worked solutions; may be repeated")
    parser.add_argument("--fullstep", default="./fullstep")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", choices=["auto", "bf16", "f32"], default="auto", help="with auto, the peers take f32 unless the processor has bf16")
    parser.add_argument("--ablations", action="store_true", help="price each optimisation, on the last file, and show memory against length")
    parser.add_argument("--only", action="append", choices=PARTS, help="measure just this part; may be repeated")
    parser.add_argument("--label-batch", type=int, default=0, help="prefixes in the peer's batch, if an earlier run found its best")
    flags = parser.parse_args()
    programs = Programs([flags.fullstep, "bench", "--dtype", flags.dtype], [sys.executable, str(Path(__file__).with_name("peer.py"))], ["--model", flags.model])
    device = programs.run(programs.ours, "sample", "--samples", 1, "--max-new-tokens", 1)["device"]
    programs.peer += ["--dtype", "bf16" if "bf16 matmuls" in device else "f32"]
    with tempfile.TemporaryDirectory() as work:
        files = flags.pairs or [Path(work) / "generated.jsonl"]
        if not flags.pairs:
            subprocess.run([*programs.ours, "--write-pairs", str(files[0])], check=True)
        if flags.ablations:
            ablations(programs, files[-1], Path(work))
            return
        parts = flags.only or PARTS
        if set(parts) - {"engines", "search", "retrieval"}:
            side_by_side(programs, files, flags.problems, parts, Path(work), flags.label_batch)
        if "engines" in parts:
            engines(flags.fullstep, flags.model, Path(work))
        if "search" in parts:
            searches(programs)
        if "retrieval" in parts:
            retrieval(programs)


if __name__ == "__main__":
    main()

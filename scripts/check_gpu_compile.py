"""Compiles the programs that scripts/record wrote, with no GPU, and reads the result.

It fails unless every product has operands of the chosen precision, neither weights nor state are copied, a decoding
step is one program, and nothing is fetched between one layer and the next.
"""

import argparse
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import absent_gpu

PTX = Path(__file__).parent.parent / "kernels" / "internal" / "cuda" / "ptx"
LARGE = 1 << 20  # elements; XLA may copy smaller state where that helps it fuse
TREE_TOKENS = 4096
MOST_TEMPORARY = 2 << 30  # bytes

# Everything is compiled for an H100. These are compiled for other cards too: a T4 has no bf16, and so no kernels.
KERNEL_ARCHITECTURES = [80, 89, 90, 100, 120]
ARCHITECTURES = {"qwen2.5-0.5b-lora": KERNEL_ARCHITECTURES, "qwen2.5-0.5b-f32": [75, 90]}


def product_types(hlo: str) -> list[set[str]]:
    """Lists the types of each matrix product's two operands. It leaves out those that invert a DeltaNet chunk's triangle, which need f32."""
    products = []
    for computation in hlo.split("\n}\n"):
        shapes = dict(re.findall(r"(%[\w.-]+) = (\w+\[[\d,]*)", computation))
        for line in computation.splitlines():
            if found := re.search(r" dot\((%[\w.-]+), (%[\w.-]+)|custom-call\((%[\w.-]+), (%[\w.-]+).*__cublas", line):
                operands = [shapes[name] for name in found.groups() if name]
                if not all(re.fullmatch(r"f32\[[\d,]+,64,64", shape) for shape in operands):
                    products.append({shape.partition("[")[0] for shape in operands})
    return products


def check_program(architecture: int, path: Path) -> list[str]:
    text, compiled = path.read_text("utf-8"), absent_gpu.compile_for(architecture, path)
    hlo = compiled.hlo
    products, faults = product_types(hlo), []
    print(
        f"  {path.stem:24}{len(products):5} products{hlo.count('__gpu$xla.gpu.ptx'):5} kernels"
        f"{compiled.temporary_bytes / 2**20:8.0f} MiB temporary{compiled.in_place_bytes / 2**20:8.0f} MiB in place"
    )
    if compiled.replicas > 1 and not re.search(r"(reduce-scatter|all-gather)(-start)?\(", hlo):
        faults.append("no collective was found in the compiled program")
    if compiled.temporary_bytes > MOST_TEMPORARY:
        faults.append("it holds too much at once, as when quantized weights are all expanded first")
    if "dot_general" in text and not products:
        faults.append("no product was found in the compiled program")
    in_f32 = path.parent.name.endswith("f32")
    if in_f32 and "precision DEFAULT" in text:
        faults.append("a product may be rounded to TF32")
    if any(types != {"f32" if in_f32 else "bf16"} for types in products):
        faults.append(f"products with operands of {sorted(set().union(*products))}")
    state = [int(number) for number in re.findall(r"\(\s*(\d+), \{\}, \w+-alias\)", hlo.split("\n", 1)[0])]
    if len(state) != text.count("tf.aliasing_output"):
        faults.append("some state is not updated in place")
    entry = hlo[hlo.index("\nENTRY") :]
    for number in state:
        found = re.search(rf"(%[\w.-]+) = \w+\[([\d,]*)\]\S* parameter\({number}\)", entry)
        copied = found and re.search(rf"copy[\w.-]* = \S+ (copy|fusion)\({re.escape(found[1])}\)", entry)
        if found and copied and math.prod(int(size) for size in found[2].split(",") if size) >= LARGE:
            faults.append(f"the state {found[1]} is copied")
    joined = re.findall(r"= bf16\[(\d{3,}),\d{3,}\]\S* concatenate.*dimensions=\{(\d)", hlo)
    joins_gradients = "layer_backward" in path.name and set(joined) == {(str(TREE_TOKENS), "1")}  # those of a fused projection's outputs
    if joined and "join_layer" not in path.name and not joins_gradients:
        faults.append("weights are concatenated")
    return [f"{path}: {fault}" for fault in faults]


def check_trace(path: Path) -> list[str]:
    trace, faults = path.read_text("utf-8"), []
    if re.search(r"^layer\w*\n(fetch\n)+layer", trace, flags=re.MULTILINE):
        faults.append("something is fetched between layers")
    if "decode" in trace and not re.fullmatch(r"decode_inputs\ndecode\n(decode_inputs\ndecode\nfetch\n)+", trace[trace.index("decode") :]):
        faults.append("a decoding step is not one program after its inputs, queued before the last one's fetch")
    return [f"{path}: {fault}" for fault in faults]


def assemble(ptx: Path, architecture: int) -> str:
    """XLA leaves a kernel's PTX to the driver, so it is assembled here."""
    with tempfile.NamedTemporaryFile() as cubin:
        command = [absent_gpu.installed("nvidia-cuda-nvcc", "nvidia/cu13/bin/ptxas"), "-v", f"-arch=sm_{architecture}", "-o", cubin.name, str(ptx)]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        disassembler = absent_gpu.installed("nvidia-cuda-nvdisasm", "nvidia/cu13/bin/nvdisasm")
        code = subprocess.run([disassembler, "--print-code", cubin.name], check=True, capture_output=True, text=True).stdout
    instructions = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+ )?([A-Z]\w+)", code)
    facts = re.findall(r"\d+ registers|\d+ bytes spill stores|\d+ bytes smem", report)
    return ", ".join([*facts, f"{instructions.count('HMMA')} of {len(instructions)} instructions on tensor cores"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="compile just the recordings whose names match")
    flags = parser.parse_args()
    recordings = flags.recordings
    for ptx in [] if flags.only else sorted(PTX.iterdir()):
        for architecture in KERNEL_ARCHITECTURES:
            print(f"{ptx.stem:28}sm_{architecture}: {assemble(ptx, architecture)}")

    absent_gpu.start(recordings)
    faults = []
    for folder in sorted(path for path in recordings.iterdir() if path.is_dir() and re.search(flags.only, path.name)):
        for architecture in ARCHITECTURES.get(folder.name, [absent_gpu.H100]):
            print(f"{folder.name} for sm_{architecture}")
            for program in sorted(folder.glob("*.mlir")):
                faults += check_program(architecture, program)
        if "devices" not in folder.name:  # theirs are interleaved
            faults += check_trace(folder / "trace.txt")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()

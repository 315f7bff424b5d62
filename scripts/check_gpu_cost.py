"""Models the time that an H100 takes for the work that scripts/record wrote, and fails if a cost has grown.

These times are modelled, not measured: a launch takes max(FLOP / 700 T, bytes / 2.8 TB/s) + 2 µs, and moves all of its
operands and results. Only Go's time is measured, on this machine, and it is not held to a limit.
"""

import argparse
import json
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import absent_gpu

FLOP_PER_SECOND, BYTES_PER_SECOND, LAUNCH_SECONDS = 700e12, 2.8e12, 2e-6
LIMITS = Path(__file__).with_name("gpu_cost.json")
SLACK = 1.02

# Tree attention's products of a query with a key, and the share of all such pairs that the recorded tree's mask leaves.
ATTENTION_PRODUCTS = {"tree_attention": 2, "tree_attention_queries": 3, "tree_attention_keys": 4}
VISIBLE_SHARE = 0.275

Array = tuple[str, list[int]]
INSTRUCTION = re.compile(r"^\s*(?:ROOT )?(%\S+) = (.*?) ([\w-]+)\(([^)]*)\)(.*)$", re.MULTILINE)
NOT_LAUNCHED = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element"}


def arrays(shape: str) -> list[Array]:
    """Leaves out cuBLAS's workspace, which is the only array of bytes."""
    found = re.findall(r"(\w+)\[([\d,]*)\]", shape)
    return [(dtype, [int(size) for size in sizes.split(",") if size]) for dtype, sizes in found if dtype != "s8"]


def size_in_bytes(array: Array) -> int:
    dtype, sizes = array
    return math.prod(sizes) * int(re.sub(r"\D", "", dtype) or 8) // 8


def flop(operands: list[Array], results: list[Array], attributes: str) -> float:
    if contracted := re.search(r'"lhs_contracting_dimensions":\["(\d)"', attributes):
        return 2 * math.prod(results[0][1]) * operands[0][1][int(contracted[1])]
    if kernel := re.search(r'name = \\?"(tree_attention\w*)', attributes):
        query = operands[1][1]
        return 2 * ATTENTION_PRODUCTS[kernel[1]] * VISIBLE_SHARE * query[0] * math.prod(query)
    return 0


def computation(hlo: str, name: str) -> str:
    return hlo.split(f"\n{name} ")[1].split("\n}")[0]


def launches(hlo: str, within: str = "ENTRY") -> Iterator[float]:
    """Gives the seconds of each. A loop's body counts once for each time round."""
    shapes = {}
    for name, shape, operation, arguments, attributes in INSTRUCTION.findall(computation(hlo, within)):
        shapes[name] = results = arrays(shape)
        if operation in NOT_LAUNCHED:
            continue
        if operation == "while":
            (loop,), (rounds,) = re.findall(r"body=(%[\w.-]+)", attributes), re.findall(r'"known_trip_count":\{"n":"(\d+)"', attributes)
            yield from list(launches(hlo, loop)) * int(rounds)
            continue
        operands = [array for argument in re.findall(r"%[\w.-]+", arguments) for array in shapes[argument]]
        called = re.search(r"calls=(%[\w.-]+)", attributes)
        body = computation(hlo, called[1]) if called else ""
        if " dynamic-update-slice(" in body:  # in place, so the large array does not move
            operands, results = [array for array in operands if array not in results], []
        elif " dynamic-slice(" in body or " gather(" in body:  # only some rows of a table are read
            operands = [array for array in operands if size_in_bytes(array) <= sum(map(size_in_bytes, results))]
        moved = sum(map(size_in_bytes, operands + results))
        yield max(flop(operands, results, attributes) / FLOP_PER_SECOND, moved / BYTES_PER_SECOND) + LAUNCH_SECONDS


def cost_per_unit(folder: Path) -> dict[str, float]:
    host = json.loads((folder / "host.json").read_text("utf-8"))
    *_, few, many = re.split(r"\d+-mark\.mlir", (folder / "runs.txt").read_text("utf-8"))
    cost = {"modelled ms": 0.0, "launches": 0.0, "temporary MiB": 0.0, "waits": (waits(many) - waits(few)) / host["units"]}
    for file, extra in (Counter(many.split()) - Counter(few.split())).items():
        if file == "fetch":
            continue
        compiled, runs = absent_gpu.compile_for(absent_gpu.H100, folder / file), extra / host["units"]
        seconds = list(launches(compiled.hlo))
        print(f"  {file:28}{runs:6.1f} runs of {1e3 * sum(seconds):7.3f} ms in {len(seconds):4} launches")
        cost["modelled ms"] += 1e3 * runs * sum(seconds)
        cost["launches"] += runs * len(seconds)
        cost["temporary MiB"] = max(cost["temporary MiB"], compiled.temporary_bytes / 2**20)
    print(f"{folder.name}:", ", ".join(f"{value:.4g} {name}" for name, value in cost.items()), f"and {1e3 * host['seconds'] / host['units']:.2f} ms in Go")
    return {name: round(value, 2) for name, value in cost.items()}


def waits(runs: str) -> int:
    """Fetches in a row wait once."""
    return len(re.findall(r"(fetch\n)+", runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--accept", action="store_true", help="make today's costs the limits")
    flags = parser.parse_args()
    absent_gpu.start(flags.recordings)
    print("For one tree of 4,096 tokens, or one step of 256 rows with an adapter. Times on the GPU are modelled.")
    costs = {folder.name: cost_per_unit(folder) for folder in sorted(flags.recordings.iterdir()) if folder.is_dir()}
    if flags.accept:
        LIMITS.write_text(json.dumps(costs, indent=2) + "\n", "utf-8")
    grown = [
        f"{work}: {name} grew from {limit} to {costs[work][name]}"
        for work, limits in json.loads(LIMITS.read_text("utf-8")).items()
        for name, limit in limits.items()
        if costs[work][name] > SLACK * limit
    ]
    sys.exit("\n".join([*grown, "if that is meant, run this script with --accept"]) if grown else 0)


if __name__ == "__main__":
    main()

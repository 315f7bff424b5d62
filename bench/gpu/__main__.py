"""Checks and measures fullstep on a GPU, beside TRL. It needs no network.

Each part has a time limit, and a failure does not stop the parts after it. Each writes PART.log under
--out, whose lines that start with "figure" are its results. Parts joined by + run at the same time.
Without a GPU the same parts are rehearsed on the CPU, at tiny sizes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PARTS = ["trials", "agreement", "recipe", "speed", "profile", "flags", "parity"]
PART_SECONDS = 480


def run_part(name: str, flags: argparse.Namespace) -> None:
    from gpu import checks, kit, speed  # these import PyTorch, which takes seconds

    parts = {
        "trials": checks.trials,
        "agreement": checks.agreement,
        "recipe": checks.recipe,
        "speed": speed.beside_trl,
        "profile": speed.profile,
        "flags": speed.xla_flags,
        "parity": checks.parity,
    }
    parts[name](kit.Kit(flags.fullstep.resolve(), flags.work.resolve(), flags.model, flags.only))


def supervise(name: str, flags: argparse.Namespace) -> bool:
    """Runs a part in a process of its own, and prints its figures, or the end of its log if it failed."""
    log = flags.out / f"{name}.log"
    started = time.monotonic()
    with log.open("w") as file:
        command = ["timeout", "--kill-after=5", str(flags.limit), sys.executable, "-u", "-m", "gpu", *sys.argv[1:], "--run-part", name]
        status = subprocess.run(command, stdout=file, stderr=subprocess.STDOUT, check=False).returncode
    lines = log.read_text("utf-8", "replace").splitlines()
    shown = [line for line in lines if line.startswith("figure")] + (lines[-12:] if status else [])
    verdict = f"FAILED with status {status}" if status else "passed"
    print(f"== {name} {verdict} in {time.monotonic() - started:.0f} s", *shown, sep="\n", flush=True)
    return status == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"from {', '.join(PARTS)} (default: all)")
    parser.add_argument("--fullstep", type=Path, default=Path("fullstep"))
    parser.add_argument("--model", help="for the benchmarks (default: random weights of Qwen2.5-1.5B's shape)")
    parser.add_argument("--only", action="append", default=[], help="run just the benchmarks whose name holds this; may be repeated")
    parser.add_argument("--out", type=Path, default=Path(os.environ.get("OUT", "runs/check-gpu")))
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "fullstep-check-gpu", help="for models, which the parts share")
    parser.add_argument("--limit", type=int, default=PART_SECONDS, help="seconds for each part")
    parser.add_argument("--run-part", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.run_part:
        run_part(flags.run_part, flags)
        return
    groups = [group.split("+") for group in flags.parts]
    if unknown := {name for group in groups for name in group} - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    flags.out.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(PARTS)) as pool:
        passed = [verdict for group in groups for verdict in list(pool.map(lambda name: supervise(name, flags), group))]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()

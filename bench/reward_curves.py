"""Runs the two-reward script in examples/trl and its port with several seeds, and fails if their reward curves disagree.

The curves are cut into stretches of steps. In each, the two sides' means must differ by no more than twice the
standard deviation between seeds. A stopped comparison goes on where it was.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "trl"
METRICS = ["reward", "rewards/right_sum/mean", "rewards/brevity/mean", "entropy"]
STRETCH = 6

Curve = list[dict[str, float]]


def run_once(command: list[object], out: Path) -> float:
    """Gives the command's seconds."""
    seconds = out.with_suffix(".seconds")
    if not seconds.exists():
        started = time.perf_counter()
        with out.with_suffix(".log").open("w") as log:
            subprocess.run([str(word) for word in command], cwd=EXAMPLE, stdout=log, stderr=log, check=True)
        seconds.write_text(str(time.perf_counter() - started))
    return float(seconds.read_text())


def stretch_means(curves: list[Curve], metric: str, start: int) -> list[float]:
    return [statistics.mean(step[metric] for step in curve[start : start + STRETCH]) for curve in curves]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--fullstep", type=Path, default=Path("fullstep"))
    parser.add_argument("--seeds", type=int, default=4)
    flags = parser.parse_args()
    work = flags.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    problems = work / "problems.jsonl"
    problems.write_bytes(subprocess.check_output([sys.executable, EXAMPLE / "make_problems.py"]))

    ours: list[Curve] = []
    theirs: list[Curve] = []
    for seed in range(flags.seeds):
        port, original = work / f"fullstep-{seed}", work / f"trl-{seed}"
        shared = ["--data", problems, "--seed", seed, "--out"]
        our_seconds = run_once([flags.fullstep.resolve(), "grpo", "--config", "port.yaml", "--dtype", "f32", *shared, port], port)
        their_seconds = run_once([sys.executable, "train_with_trl.py", *shared, original], original)
        print(f"seed {seed}: fullstep took {our_seconds:.0f} s, and TRL {their_seconds:.0f} s", flush=True)
        ours.append([json.loads(line) for line in (port / "metrics.jsonl").read_text().splitlines()])
        theirs.append([step for step in json.loads((original / "trainer_state.json").read_text())["log_history"] if "reward" in step])

    agree = True
    for metric in METRICS:
        for start in range(0, len(ours[0]), STRETCH):
            sides = stretch_means(ours, metric, start), stretch_means(theirs, metric, start)
            spread = math.sqrt(statistics.mean(map(statistics.variance, sides)))
            close = abs(statistics.mean(sides[0]) - statistics.mean(sides[1])) <= 2 * spread
            agree = agree and close
            figures = [f"{statistics.mean(side):.3f} ± {statistics.stdev(side):.3f}" for side in sides]
            print(f"{metric}, steps {start + 1} to {start + STRETCH}: fullstep {figures[0]}, TRL {figures[1]}{'' if close else ', which disagree'}")
    if not agree:
        sys.exit("the curves differ by more than their seeds do")


if __name__ == "__main__":
    main()

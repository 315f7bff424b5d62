"""Measures the memory and time that verbs take on a million rows, and on input past a limit. It needs no package."""

import argparse
import gzip
import json
import os
import resource
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

GIB = 1 << 30
ROW_BYTES = 130
MOST_SECONDS = 900
TINY = {"model_type": "llama", "vocab_size": 400, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


@dataclass
class Case:
    name: str
    arguments: str
    first_result: str = ""  # a pattern for the file that ends the measurement; without one the verb runs to its end
    exit_code: int = 0


def problem(n: int) -> dict[str, object]:
    return {"question": f"Ann has {n} pears and buys 2. How many now?", "answer": str(n + 2)}


def solution(n: int) -> dict[str, object]:
    """Eight to a problem, every other one of them right."""
    number = n // 8
    return {
        "question": f"What is {number} + 2?",
        "answer": str(number + 2),
        "completion": f"Try {n % 8}.\nThe answer is: {number + 2 + n % 2}",
        "correct": n % 2 == 0,
    }


def reference(n: int) -> dict[str, object]:
    return {**problem(n), "solution": f"Add: {n} + 2"}


def pair(n: int) -> dict[str, object]:
    return {"question": f"What is {n} + 2?", "chosen": f"Add.\nThe answer is: {n + 2}", "rejected": f"Add.\nThe answer is: {n + 3}"}


def to_one_problem(n: int) -> dict[str, object]:
    return {"question": "q", "answer": "1", "completion": f"Step 1: {n % 50}\nStep 2: {n}\nThe answer is: {n}/7", "correct": n % 2 == 0}


def write_rows(path: Path, make: Callable[[int], dict[str, object]], count: int) -> None:
    """The question is padded, so that a row has ROW_BYTES."""
    with path.open("w") as file:
        for n in range(count):
            row = make(n)
            words = (ROW_BYTES - len(json.dumps(make(n - n % 8)))) // 3 if make is not to_one_problem else 0
            row["question"] = "So " * words + str(row["question"])
            file.write(json.dumps(row) + "\n")


def write_bomb(path: Path, start: bytes, gibibytes: int) -> None:
    block = gzip.compress(b"1234567\n" * (8 << 20))
    path.write_bytes(gzip.compress(start) + block * (16 * gibibytes))


def large_files(work: Path, rows: int) -> Iterator[Case]:
    for make in problem, solution, reference, pair:
        write_rows(work / f"{make.__name__}s.jsonl", make, rows)
    yield Case("sample", "sample --model tiny --data problems.jsonl --max-new-tokens 8 --out out/rows", "out/rows.partial/pieces/0-*.jsonl")
    yield Case("label", "label --data solutions.jsonl --out out/rows")
    yield Case(
        "label --method rollout",
        "label --method rollout --model tiny --data solutions.jsonl --max-new-tokens 8 --out out/rows",
        "out/rows.partial/pieces/0-*.jsonl",
    )
    yield Case("pairs", "pairs --data solutions.jsonl --out out/rows")
    yield Case("inspect", "inspect --model tiny --data references.jsonl")
    yield Case("sft", "sft --model tiny --data references.jsonl --out out", "out/metrics.jsonl")
    yield Case("sft, from a configuration", "sft --model tiny.json --data references.jsonl --out out", "out/metrics.jsonl")
    yield Case("dpo --max-steps 64", "dpo --model tiny --data pairs.jsonl --max-steps 64 --out out", "out/metrics.jsonl")
    yield Case("dpo, after its reference pass over all the pairs", "dpo --model tiny --data pairs.jsonl --batch-size 64 --out out", "out/metrics.jsonl")


def awkward_files(work: Path) -> Iterator[Case]:
    write_rows(work / "one.jsonl", to_one_problem, 10_000)
    yield Case("10,000 solutions to one problem: pairs --select late", "pairs --select late --data one.jsonl")
    yield Case("pairs --kind pairwise", "pairs --kind pairwise --data one.jsonl")
    yield Case("a vote", "solve --candidates one.jsonl")

    with (work / "wide.jsonl").open("w") as file:
        file.writelines(json.dumps({"answer": "1", "completion": "so " * 350_000 + "1"}) + "\n" for _ in range(1000))
    yield Case("grade, 1,000 rows of 1 MB", "grade --data wide.jsonl --out /dev/null")

    write_bomb(work / "open.csv.gz", b'question,answer\n"never closed,', 3)
    write_bomb(work / "large.parquet.gz", b"PAR1", 6)
    (work / "long.jsonl").write_text(json.dumps({"question": "q", "completion": "word " * 10_000_000}))
    yield Case("refused: 3 GiB of gzipped CSV with an open quote", "grade --data open.csv.gz", exit_code=2)
    yield Case("refused: 6 GiB of gzipped Parquet", "grade --data large.parquet.gz", exit_code=2)
    yield Case("refused: a row of 50 MB, for a new tokenizer", "sft --model tiny.json --data long.jsonl --out out", exit_code=2)
    yield Case("refused: a grader that never stops writing", "grade --data one.jsonl --grader yes", exit_code=2)
    yield Case("refused: a billion samples", "sample --model tiny --data one.jsonl --samples 1000000000", exit_code=2)


def measure(program: Path, case: Case, work: Path, most_bytes: int) -> str:
    """Peak memory and seconds, under a cap on both."""

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))

    subprocess.run(["rm", "-rf", "out"], cwd=work, check=True)
    started = time.monotonic()
    with (work / "log").open("w") as log:
        child = subprocess.Popen([program, *case.arguments.split()], cwd=work, stdout=subprocess.DEVNULL, stderr=log, preexec_fn=cap)
    reached = False
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        reached = reached or bool(case.first_result and any(work.glob(case.first_result)))
        if reached or time.monotonic() - started > MOST_SECONDS:
            os.kill(child.pid, signal.SIGKILL)
        time.sleep(0.01)
    figures = f"{ended[2].ru_maxrss * 1024 / GIB:.2f} GiB, {time.monotonic() - started:.1f} s"
    crashed = "goroutine " in (work / "log").read_text()  # which also exits with 2
    return figures if reached or (os.waitstatus_to_exitcode(ended[1]) == case.exit_code and not crashed) else f"failed at {figures}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=Path, help="builds of fullstep, a column each")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cap", type=float, default=6, help="GiB that a process may allocate")
    parser.add_argument("--only", default="", help="the cases with this in their name")
    options = parser.parse_args()
    programs = [program.resolve() for program in options.programs]

    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        (work / "tiny.json").write_text(json.dumps({**TINY, "max_position_embeddings": 256, "eos_token_id": 0}))
        write_rows(work / "few.jsonl", reference, 1000)
        train = ["sft", "--model", "tiny.json", "--data", "few.jsonl", "--max-steps", "1", "--out", "tiny"]
        subprocess.run([programs[0], *train], cwd=work, check=True, capture_output=True)
        print("| | " + " | ".join(map(str, options.programs)) + " |\n|---|" + "---|" * len(programs))
        for case in [*large_files(work, options.rows), *awkward_files(work)]:
            if options.only in case.name:
                print(f"| {case.name} | " + " | ".join(measure(program, case, work, int(options.cap * GIB)) for program in programs) + " |", flush=True)


if __name__ == "__main__":
    main()

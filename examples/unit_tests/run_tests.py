"""A reward for programs: the share of a problem's "tests" that a completion's code passes.

    fullstep grpo --model M --data tasks.jsonl --reward 'python3 run_tests.py' --grader-workers 8 --out runs/code

THIS RUNS CODE THAT A MODEL WROTE, WITH YOUR RIGHTS. A temporary folder and a time limit stop accidents only, and training
rewards whatever gets past them. The sandbox is yours to provide: run this in a container with no network and no secrets.
"""

import json
import re
import subprocess
import sys
import tempfile

SECONDS_PER_TEST = 5
PASSED = "all passed"  # printed after the test, so that code which merely exits with 0 does not pass


def code_of(completion: str) -> str:
    """Takes the first fenced block, or else the whole text."""
    block = re.search(r"```(?:python)?\n(.*?)```", completion, re.DOTALL)
    return block[1] if block else completion


def passes(code: str, test: str) -> bool:
    program = f"{code}\n{test}\nprint({PASSED!r})\n"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        try:
            subprocess.run(
                [sys.executable, "-I", "-"], input=program.encode(), cwd=folder, stdout=output, stderr=subprocess.DEVNULL,
                timeout=SECONDS_PER_TEST, check=True,
            )  # fmt: skip
        except subprocess.SubprocessError:
            return False
        output.seek(max(0, output.tell() - 64))
        return output.read().rstrip().endswith(PASSED.encode())


def main() -> None:
    for line in sys.stdin.buffer:
        row = json.loads(line)
        results = [passes(code_of(row["completion"]), test) for test in row["tests"]]
        print(json.dumps({"reward": sum(results) / len(results), "correct": all(results)}), flush=True)


if __name__ == "__main__":
    main()

"""Runs a reward function that was written for TRL's GRPOTrainer, unchanged, as a command for --reward.

    fullstep grpo … --reward 'python3 adapter.py rewards.py brevity'

It needs only Python's own library, and whatever the function imports.
"""

import argparse
import asyncio
import contextlib
import importlib
import inspect
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Row = dict[str, Any]

# The columns that fullstep adds to a problem's own, and those that TRL passes under other names.
NOT_KEYWORDS = {"prompt", "completion", "completions", "completion_ids", "answer_as_written"}


def load(module: str, name: str) -> Callable[..., Any]:
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve().parent))
        module = Path(module).stem
    function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    return function


def keywords(rows: list[Row]) -> dict[str, Any]:
    """Gives what GRPOTrainer would: a list for each column, and completions as messages if the prompts are."""
    for row in rows:
        if "answer_as_written" in row:
            row["answer"] = row["answer_as_written"]
    prompts = [row.get("prompt") or row.get("question") or row.get("problem") for row in rows]
    completions = [
        [{"role": "assistant", "content": row["completion"]}] if isinstance(prompt, list) else row["completion"]
        for row, prompt in zip(rows, prompts, strict=True)
    ]
    columns = {name for row in rows for name in row} - NOT_KEYWORDS
    return {
        **{name: [row.get(name) for row in rows] for name in columns},
        "prompts": prompts,
        "completions": completions,
        "completion_ids": [row.get("completion_ids") for row in rows],
        "trainer_state": None,
        "log_extra": lambda *_: None,
        "log_metric": lambda *_: None,
    }


def reply(reward: Any, says_correct: bool) -> Any:
    if reward is None or math.isnan(reward):
        return None
    if says_correct:
        return {"reward": float(reward), "correct": float(reward) >= 1}
    return float(reward)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--correct", action="store_true", help="a reward of 1 or more means that the answer is right, for accuracy and labels")
    parser.add_argument("module", help="a .py file, or a module such as trl.rewards")
    parser.add_argument("function")
    flags = parser.parse_args()
    rows = [json.loads(line) for line in sys.stdin.buffer]
    with contextlib.redirect_stdout(sys.stderr):  # standard output is for the replies, and reward functions often print
        rewards = load(flags.module, flags.function)(**keywords(rows))
        if inspect.iscoroutine(rewards):
            rewards = asyncio.run(rewards)
    for reward in rewards:
        print(json.dumps(reply(reward, flags.correct)))


if __name__ == "__main__":
    main()

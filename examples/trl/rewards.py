"""Two reward functions in TRL's form. train_with_trl.py and port.yaml both use them as they are."""

import re
from typing import Any

Conversation = list[dict[str, str]]


def right_sum(completions: list[Conversation], total: list[int], **_: Any) -> list[float]:
    """Gives 1 if the last number in a completion is the problem's total."""
    last_numbers = [re.findall(r"\d+", completion[0]["content"])[-1:] for completion in completions]
    return [float(found == [str(wanted)]) for found, wanted in zip(last_numbers, total, strict=True)]


def brevity(completion_ids: list[list[int]], **_: Any) -> list[float]:
    """Falls from 1 to 0 over 24 tokens."""
    return [1 - len(ids) / 24 for ids in completion_ids]

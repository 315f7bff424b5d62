"""The rewards of check_grpo.py. A problem's kind gives it no signal, or samples that no reward applies to."""

from typing import Any


def even_share(completion_ids: list[list[int]], kind: list[str], **_: Any) -> list[float | None]:
    def reward(ids: list[int], kind: str) -> float | None:
        if kind == "alike":
            return 0.5
        if kind == "unscored" and ids[0] % 2:
            return None
        return sum(token % 2 == 0 for token in ids) / len(ids)

    return list(map(reward, completion_ids, kind))


def odd_length(completion_ids: list[list[int]], kind: list[str], **_: Any) -> list[float | None]:
    return [len(ids) % 2 if own == "usual" else None for ids, own in zip(completion_ids, kind, strict=True)]

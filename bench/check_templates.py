"""Compares our ids and masks with transformers' on every chat template that TRL ships, and fails on a difference that is not intended.

Each template gets a tokenizer of single bytes and of its own control tokens. For each assistant's turn, transformers' context is the
prompt that a model would generate from, and its trained tokens are the rest of the conversation, as in TRL's prompt-completion rows.
"""

import argparse
import collections
import json
import re
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

import trl
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

Row = dict[str, Any]

QUESTION, REPLY = {"role": "user", "content": "What is 6 * 7?"}, {"role": "assistant", "content": "Six sevens.\n\nIt is 42."}
THOUGHT = "Six times seven."
TOOL = {"name": "multiply", "description": "Multiplies.", "parameters": {"type": "object", "properties": {"a": {"type": "number", "description": "A factor."}}}}
ROWS: dict[str, Row] = {
    "plain": {"messages": [QUESTION, REPLY]},
    "system": {"messages": [{"role": "system", "content": "Be brief."}, QUESTION, REPLY]},
    "thought in the content": {"messages": [QUESTION, {"role": "assistant", "content": f"<think>\n{THOUGHT}\n</think>\n\nIt is 42."}]},
    "reasoning_content": {"messages": [QUESTION, {"role": "assistant", "reasoning_content": THOUGHT, "content": "It is 42."}]},
    "thinking off": {"messages": [QUESTION, REPLY], "chat_template_kwargs": {"enable_thinking": False}},
    "tools": {"messages": [QUESTION, REPLY], "tools": [{"type": "function", "function": TOOL}]},
    "several turns": {"messages": [QUESTION, REPLY, {"role": "user", "content": "And twice that?"}, {"role": "assistant", "content": "84."}]},
}
UNPARSED = ("deepseekv4_1_flash", "muse_spark")  # of families that we cannot load
CONTROL_TOKEN = re.compile(r"<[|｜][^<>\s'\"]+>|<[^<>\s'\"]+\|>|\[/?INST\]|<(?:start|end)_of_\w+>|</?assistant>")


def tokenizer_for(template: str) -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<s>", "</s>", *sorted(set(CONTROL_TOKEN.findall(template)))])
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template)


class PinnedClock:
    """Gives templates the date that we always give them."""

    @staticmethod
    def now() -> datetime:
        return datetime(2024, 7, 26)


def theirs(tokenizer: Any, row: Row, turn: int) -> tuple[list[int], list[int]]:
    """Gives the prompt of a turn, and the conversation up to its end."""

    def ids(messages: list[Row], prompt: bool) -> list[int]:
        variables = row.get("chat_template_kwargs", {})
        encoded = tokenizer.apply_chat_template(messages, add_generation_prompt=prompt, tools=row.get("tools"), **variables)
        return list(encoded["input_ids"])

    return ids(row["messages"][:turn], True), ids(row["messages"][: turn + 1], False)


def difference(tokenizer: Any, ours: Row, prompt: list[int], whole: list[int], message: Row) -> str | None:
    """Names the intended difference, or gives None for one that is not."""
    context, trained = ours["input_ids"][: ours["trained_from"]], ours["input_ids"][ours["trained_from"] :]
    prompt_text, whole_text, context_text, trained_text = map(tokenizer.decode, (prompt, whole, context, trained))
    opened = prompt_text.rstrip().endswith("<think>")
    has_thought = THOUGHT in json.dumps(message)
    if context == prompt and ours["input_ids"] == whole:
        return "none"
    if message["content"].split("\n")[-1] not in trained_text or has_thought and THOUGHT not in trained_text:
        return None
    if opened and ("<think>" in trained_text or (context_text[len(prompt_text) :] + trained_text).count("</think>") != 1):
        return None
    if context != prompt:
        closed = opened and context_text.removeprefix(prompt_text).strip() == "</think>"
        return "with thinking off, the thought that the prompt opens is closed" if closed else None
    if has_thought and THOUGHT not in whole_text:
        return "the template drops the thought, and we keep it"
    if whole[: len(prompt)] != prompt:
        return "the template writes a finished turn otherwise than its prompt, and we go on from the prompt"
    if opened and whole_text[len(prompt_text) :].count("</think>") + whole_text[len(prompt_text) :].count("<think>") != 1:
        return "the template doubles the thought's tag or never closes it, and we keep one pair"
    if ours["input_ids"] == [*whole, tokenizer.eos_token_id]:
        return "the template writes no end token, and we add one"
    return None


def check(program: str, path: Path, folder: Path, counts: dict[str, set[str]]) -> list[str]:
    """Gives the differences that are not intended."""
    tokenizer = tokenizer_for(path.read_text("utf-8"))
    tokenizer.save_pretrained(folder)
    LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, bos_token_id=None, eos_token_id=tokenizer.eos_token_id).save_pretrained(folder)
    faults = []
    for name, row in ROWS.items():
        turns = [index for index, message in enumerate(row["messages"]) if message["role"] == "assistant"]
        try:
            wanted = [theirs(tokenizer, row, turn) for turn in turns]
        except Exception:  # whatever the template raises
            counts["transformers refuses the row"].add(path.stem)
            continue
        if row["messages"][-1]["content"].split("\n")[-1] not in tokenizer.decode(wanted[-1][1]):
            counts["the template prints no message whose content is a string"].add(path.stem)
            continue
        command = [program, "inspect", "--ids", "--model", str(folder), "--data", "-"]
        done = subprocess.run(command, input=json.dumps(row), capture_output=True, text=True, check=False)
        if done.returncode and path.stem.startswith(UNPARSED) and "jinja parse" in done.stderr:
            counts["we refuse the template, whose syntax our Jinja lacks"].add(path.stem)
            continue
        if done.returncode:
            faults.append(f"{path.stem}, {name}: {done.stderr.strip()}")
            continue
        for turn, (prompt, whole), ours in zip(turns, wanted, json.loads(done.stdout)["sequences"], strict=True):
            found = difference(tokenizer, ours, prompt, whole, row["messages"][turn])
            if found is None:
                texts = [tokenizer.decode(ids) for ids in (ours["input_ids"], prompt, whole)]
                faults.append("{}, {}:\n  ours   {!r}\n  prompt {!r}\n  whole  {!r}".format(path.stem, name, *texts))
            else:
                counts[found].add(path.stem)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fullstep", default="./fullstep")
    parser.add_argument("--only", default="*", help="a pattern of templates' names")
    flags = parser.parse_args()
    chat_template_utils.datetime = PinnedClock
    paths = sorted((Path(trl.__file__).parent / "chat_templates").glob(f"{flags.only}.jinja"))
    counts: dict[str, set[str]] = collections.defaultdict(set)
    faults = []
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            faults += check(flags.fullstep, path, Path(folder), counts)
    print(f"{len(paths)} templates, with {len(ROWS)} kinds of row each. Differences, and the templates that have them in some row:")
    for name, templates in sorted(counts.items()):
        print(f"  {name}: {len(templates)}" + ("" if name == "none" else f" ({', '.join(sorted(templates))})"))
    if faults or not paths:
        sys.exit("\n".join([*faults, f"{len(faults)} differences are not intended"]))


if __name__ == "__main__":
    main()

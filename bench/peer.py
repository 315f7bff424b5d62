"""Times TRL's DPO or GRPO, transformers' sampling or Math-Verify's grading, and prints JSON in the form of `fullstep bench`.

The peer gets every benefit of the doubt: its first steps, or a first short generation, are not timed.
"""

import argparse
import contextlib
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer

# The same as in train/internal/diag/bench_sample.go.
QUESTION = (
    "A ferry carries 36 cars on each morning crossing and half as many on each evening crossing. "
    "It crosses three times in the morning and twice in the evening, and each car pays 14 dollars. "
    "How much does the ferry take in a week?"
)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


class StepClock(TrainerCallback):
    """Times the steps after the first few, and stops the trainer once they have taken the given seconds, unless that is 0."""

    def __init__(self, untimed: int, enough: float) -> None:
        self.untimed, self.enough = untimed, enough
        self.ends: list[float] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.ends.append(now())
        if len(self.ends) > self.untimed and 0 < self.enough <= self.seconds():
            control.should_training_stop = True

    def seconds(self) -> float:
        return self.ends[-1] - self.ends[self.untimed - 1]


def questions(count: int) -> list[list[dict[str, str]]]:
    return [[{"role": "user", "content": f"{number}. {QUESTION}" if number else QUESTION}] for number in range(count)]


def adapter(flags: argparse.Namespace) -> Any:
    return LoraConfig(r=flags.lora_rank, lora_alpha=2 * flags.lora_rank, target_modules="all-linear") if flags.lora_rank else None


def trained_dtype(flags: argparse.Namespace) -> torch.dtype:
    """Trained weights are float32 on both sides, with bf16 products."""
    return torch.bfloat16 if flags.lora_rank and flags.dtype == "bf16" else torch.float32


def quiet_and_fast(flags: argparse.Namespace, out: str) -> dict[str, Any]:
    """The settings that both trainers get."""
    return {
        "output_dir": out,
        "use_cpu": DEVICE == "cpu",
        "bf16": flags.dtype == "bf16",
        "use_liger_kernel": flags.liger,
        "gradient_checkpointing": False,
        "dataloader_pin_memory": DEVICE == "cuda",
        "save_strategy": "no",
        "logging_strategy": "no",
        "report_to": [],
        "disable_tqdm": True,
    }


def load(name: str, dtype: torch.dtype) -> Any:
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    return model.to(DEVICE)


def dpo(flags: argparse.Namespace) -> tuple[int, float]:
    """Gives the pairs trained on in the timed steps, and their seconds."""
    with open(flags.data, encoding="utf-8") as file:
        rows = [json.loads(line) for line in file if line.strip()][: flags.limit]
    clock = StepClock(3 if flags.seconds else 1, flags.seconds)
    epochs = 1000 if flags.seconds else 1
    with tempfile.TemporaryDirectory() as out:
        DPOTrainer(
            load(flags.model, trained_dtype(flags)),
            ref_model=None if flags.lora_rank else load(flags.model, trained_dtype(flags)),
            processing_class=AutoTokenizer.from_pretrained(flags.model),
            train_dataset=Dataset.from_list(rows),
            peft_config=adapter(flags),
            callbacks=[clock],
            args=DPOConfig(per_device_train_batch_size=flags.batch_size, num_train_epochs=epochs, max_length=None, **quiet_and_fast(flags, out)),
        ).train()
    seen = min(len(clock.ends) * flags.batch_size, epochs * len(rows))
    return seen - clock.untimed * flags.batch_size, clock.seconds()


def grpo(flags: argparse.Namespace) -> tuple[int, float]:
    """Gives the tokens sampled in the timed steps, and the seconds of those whole steps."""
    tokens = []

    def reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
        tokens.append(sum(map(len, completion_ids)))
        return [float(index % 2) for index in range(len(completion_ids))]  # so that every group has a gradient

    clock = StepClock(1, flags.seconds or 1e-9)
    rows = flags.batch_size * flags.samples
    micro_batch = min(rows, flags.micro_batch)
    with tempfile.TemporaryDirectory() as out:
        GRPOTrainer(
            load(flags.model, trained_dtype(flags)),
            reward_funcs=[reward],
            processing_class=AutoTokenizer.from_pretrained(flags.model),
            train_dataset=Dataset.from_list([{"prompt": prompt} for prompt in questions(flags.batch_size)]),
            peft_config=adapter(flags),
            callbacks=[clock],
            args=GRPOConfig(
                per_device_train_batch_size=micro_batch, gradient_accumulation_steps=rows // micro_batch, num_generations=flags.samples,
                max_completion_length=flags.max_new_tokens, max_steps=1000, beta=0, temperature=1, **quiet_and_fast(flags, out),
            ),
        ).train()  # fmt: skip
    return sum(tokens[clock.untimed :]), clock.seconds()


def sample(flags: argparse.Namespace) -> tuple[int, float]:
    """Gives the tokens drawn, and their seconds."""
    tokenizer: Any = AutoTokenizer.from_pretrained(flags.model, padding_side="left")
    model = load(flags.model, torch.bfloat16 if flags.dtype == "bf16" else torch.float32)
    prompts = questions(flags.limit or 1)
    inputs = tokenizer.apply_chat_template(prompts, add_generation_prompt=True, padding=len(prompts) > 1, return_tensors="pt").to(DEVICE)

    def seconds(tokens: int) -> float:
        started = now()
        model.generate(
            **inputs, do_sample=True, temperature=1.0, top_k=0, top_p=1.0,
            num_return_sequences=flags.samples, min_new_tokens=tokens, max_new_tokens=tokens,
        )  # fmt: skip
        return now() - started

    seconds(2)
    rounds = [seconds(flags.max_new_tokens)]
    while sum(rounds) < flags.seconds:
        rounds.append(seconds(flags.max_new_tokens))
    return len(rounds) * len(prompts) * flags.samples * flags.max_new_tokens, sum(rounds)


def label(flags: argparse.Namespace) -> tuple[int, float]:
    """Continues the prefixes that `fullstep bench label` printed, in batches of like length. Gives the tokens before each end, and their seconds."""
    with open(flags.data, encoding="utf-8") as file:
        prefixes = sorted(json.load(file)["prefixes"][: flags.limit], key=len)
    model = load(flags.model, torch.bfloat16 if flags.dtype == "bf16" else torch.float32)
    ends = torch.tensor(model.generation_config.eos_token_id, device=DEVICE).reshape(-1)

    def tokens(batch: list[list[int]], most: int) -> int:
        width = max(map(len, batch))
        ids = torch.tensor([[0] * (width - len(prefix)) + prefix for prefix in batch], device=DEVICE)
        mask = torch.tensor([[0] * (width - len(prefix)) + [1] * len(prefix) for prefix in batch], device=DEVICE)
        drawn = model.generate(
            ids, attention_mask=mask, do_sample=True, temperature=1.0, top_k=0, top_p=1.0,
            num_return_sequences=flags.samples, max_new_tokens=most, pad_token_id=int(ends[0]),
        )[:, width:]  # fmt: skip
        return int((torch.isin(drawn, ends).cumsum(1) == 0).sum())

    tokens(prefixes[:1], 2)
    started = now()
    count = sum(tokens(prefixes[i : i + flags.batch_size], flags.max_new_tokens) for i in range(0, len(prefixes), flags.batch_size))
    return count, now() - started


def grade(flags: argparse.Namespace) -> tuple[int, float]:
    """Checks the cases that `fullstep bench grade` printed. Gives their number, and their seconds."""
    from math_verify import parse, verify  # the kit for a GPU machine lacks it

    with open(flags.data, encoding="utf-8") as file:
        cases = json.load(file)["cases"]
    verify(parse(r"$\frac{1}{2}$"), parse(r"\boxed{0.5}"))
    started = now()
    for gold, solution in cases:
        verify(parse(f"${gold}$"), parse(solution))
    return len(cases), now() - started


def limits(flags: argparse.Namespace) -> dict[str, float]:
    """Gives the best of many large products, and of many passes over memory."""
    size = 8192 if DEVICE == "cuda" else 3072
    matrix = torch.randn(size, size, device=DEVICE).to(torch.bfloat16 if flags.dtype == "bf16" else torch.float32)
    floats = torch.rand(1 << 28, device=DEVICE)

    def best(work: Callable[[], object]) -> float:
        seconds: list[float] = []
        while sum(seconds) < 15:  # long enough to outlast a shared machine's slow spells
            started = now()
            work()
            seconds.append(now() - started)
        return min(seconds)

    return {"gflop_per_second": 2 * size**3 / 1e9 / best(lambda: matrix @ matrix.T), "gb_per_second": floats.nbytes / 1e9 / best(floats.sum)}


def parse_flags(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["dpo", "grpo", "sample", "label", "grade", "limits"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--dtype", choices=["bf16", "f32"], default="bf16")
    parser.add_argument("--data")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--micro-batch", type=int, default=32, help="grpo: samples in one backward pass")
    parser.add_argument("--lora-rank", type=int, default=16)
    parser.add_argument("--samples", type=int, default=16)
    parser.add_argument("--max-new-tokens", type=int, default=96)
    parser.add_argument("--seconds", type=float, default=0, help="dpo, grpo, sample: go on for at least this long")
    parser.add_argument("--liger", action="store_true", help="train with Liger's kernels")
    return parser.parse_args(arguments)


def measure(flags: argparse.Namespace) -> dict[str, float]:
    if flags.work == "limits":
        return limits(flags)
    with contextlib.redirect_stdout(sys.stderr):  # the trainer prints its own summary
        count, seconds = {"dpo": dpo, "grpo": grpo, "sample": sample, "label": label, "grade": grade}[flags.work](flags)
    host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_allocated() if DEVICE == "cuda" else host_bytes
    return {"count": count, "seconds": seconds, "per_second": count and count / seconds, "peak_gib": peak / 2**30}


if __name__ == "__main__":
    print(json.dumps(measure(parse_flags(sys.argv[1:]))))

"""The parts that check results."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

from gpu.kit import ON_GPU, TINY, Kit, figure, read_rows, shape, sized

# The attention kernels are built for each size of head.
HEAD_SIZES = sized((64, 128), (32,))


def trials(kit: Kit) -> None:
    for line in kit.fullstep("doctor").splitlines():
        figure(line)


def trained_model(kit: Kit, head_size: int) -> Path:
    """A model that has half learnt to add. Random weights would not do, since any rounding changes their greedy text."""

    def train(run: Path) -> None:
        start = kit.random_model(f"random-{head_size}", sized(shape(1024, 4 * head_size, 1024, 4, 4, 2), TINY))
        schedule = ("--lora-rank", 0, "--lr", 1e-3, "--batch-size", 32, "--max-steps", sized(500, 3), "--save-steps", 0)
        kit.fullstep("sft", "--model", start, "--data", kit.problems("taught", sized(16000, 96)), "--out", run, *schedule)

    return kit.once(f"trained-{head_size}", train) / "final"


@dataclass
class Results:
    log_probs: torch.Tensor
    gradient_norm: float
    update: torch.Tensor  # of an adapter, by one step
    texts: list[str]


def results_of(kit: Kit, model: Path, name: str, *machine: str) -> Results:
    out = model.parent / name
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    problems = kit.problems("unseen", sized(64, 8))
    pairs = [{"prompt": row["question"], "chosen": row["solution"], "rejected": row["answer"]} for row in read_rows(problems)]
    (out / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)), "utf-8")
    kit.fullstep("logprobs", "--model", model, "--data", out / "pairs.jsonl", *machine, "--per-token", "--out", out / "logprobs.jsonl")
    shared = ("--model", model, "--data", problems, *machine)
    kit.fullstep("sft", *shared, "--lora-rank", 16, "--batch-size", 64, "--max-steps", 1, "--lr-warmup", 0, "--out", out / "step")
    kit.fullstep("solve", *shared, "--max-new-tokens", sized(200, 8), "--out", out / "solved.jsonl")
    adapter = load_file(out / "step" / "final" / "adapter_model.safetensors")
    return Results(
        torch.tensor([value for row in read_rows(out / "logprobs.jsonl") for key in row if key.endswith("token_logps") for value in row[key]]),
        read_rows(out / "step" / "metrics.jsonl")[0]["grad_norm"],
        torch.cat([adapter[key].flatten() for key in sorted(adapter) if "lora_B" in key]),
        [row["completion"] for row in read_rows(out / "solved.jsonl")],
    )


def errors(found: Results, wanted: Results) -> dict[str, float]:
    """AdamW's first step is the sign of the gradient, so the update shows where that is wrong."""
    return {
        "log-probabilities, RMS": (found.log_probs - wanted.log_probs).square().mean().sqrt().item(),
        "gradient norm, relative": abs(found.gradient_norm / wanted.gradient_norm - 1),
        "gradient signs that differ": (found.update.sign() != wanted.update.sign()).float().mean().item(),
        "greedy texts that differ": sum(a != b for a, b in zip(found.texts, wanted.texts, strict=True)) / len(wanted.texts),
    }


def agrees_at(kit: Kit, head_size: int) -> bool:
    """With our kernels, bf16 may stray from f32 twice as far as it does without them, and a little for chance."""
    chance = {"log-probabilities, RMS": 1e-3, "gradient norm, relative": 0.02, "gradient signs that differ": 0.005, "greedy texts that differ": 0.06}
    model = trained_model(kit, head_size)
    machines = [("f32", "--dtype", "f32"), ("plain", "--dtype", "bf16", "--kernels", "off"), ("kernels", "--dtype", "bf16")]
    with ThreadPoolExecutor() as pool:
        exact, plain, ours = pool.map(lambda machine: results_of(kit, model, *machine), machines)
    if ON_GPU and torch.equal(ours.log_probs, plain.log_probs):
        sys.exit("no kernel was in use; see the trials")
    without, with_kernels = errors(plain, exact), errors(ours, exact)
    for name in chance:
        figure(f"heads of {head_size}, bf16 against f32, {name}: {with_kernels[name]:.4f} with our kernels, {without[name]:.4f} without")
    return all(with_kernels[name] <= 2 * without[name] + chance[name] for name in chance)


def agreement(kit: Kit) -> None:
    with ThreadPoolExecutor() as pool:
        if not all(list(pool.map(lambda head_size: agrees_at(kit, head_size), HEAD_SIZES))):
            sys.exit("the kernels stray further from f32 than XLA's own code does")


def recipe(kit: Kit) -> None:
    """The default run, from problems to a report."""
    out = kit.work / "run"
    shutil.rmtree(out, ignore_errors=True)
    model = sized(None, Path(__file__).parents[2] / "train" / "testdata" / "habit-model") or trained_model(kit, HEAD_SIZES[0])
    problems = kit.problems("run", sized(600, 40))
    kit.fullstep("run", "--model", model, "--data", problems, "--out", out, "--warmup", "off", "--max-new-tokens", sized(200, 16), "--rounds", 1)
    for result in json.loads((out / "results.json").read_text("utf-8"))["models"]:
        figure(f"test accuracy after {result['stage']}: {result['test']['accuracy']['value']:.1%} of {result['test']['problems']}")


def parity(kit: Kit) -> None:
    """Holds us to transformers, peft and TRL in f32."""
    model = kit.random_model("parity", sized(shape(1024, 256, 512, 2, 4, 2), TINY))
    command = [sys.executable, Path(__file__).parents[1] / "check_peers.py", "--fullstep", kit.program, "--model", model]
    command += ["--only", "model", "--only", "training"]  # compiling for every family would pass the part's time limit
    environment = {**os.environ, **sized({}, {"FULLSTEP_REHEARSE_GPU": "1"})}
    with subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.PIPE, text=True) as peers:
        for line in peers.stdout or []:
            figure(line.rstrip())
    sys.exit(peers.returncode)

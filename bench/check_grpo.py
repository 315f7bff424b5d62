"""Holds each variant of GRPO to TRL's on the same samples, in float32, and fails at the first disagreement.

fullstep samples from a tiny random model, and TRL replays those samples. Both then make two updates, so that the second has
ratios that are clipped and a KL divergence. Adam's first moment is a weighted sum of the two gradients, and stands for them.
"""

import argparse
import json
import logging
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from check_grpo_rewards import even_share, odd_length
from check_peers import QUESTION, STEPS, read_rows, save_with_tokenizer, sentencepiece_like
from datasets import Dataset
from safetensors.torch import load_file
from tiny_models import load
from trl import GRPOConfig, GRPOTrainer

TOLERANCE = 1e-4
SAMPLES, MAX_TOKENS, RATE, TEMPERATURE = 6, 48, 1e-3, 0.9
HERE = Path(__file__).resolve().parent
CHAT_TEMPLATE = "{% for m in messages %}{{ m.content }}{{ eos_token if m.role == 'assistant' else '\\n' }}{% endfor %}"

# Our flags, and the settings in which TRL then differs from its defaults.
CASES: list[tuple[str, dict[str, Any]]] = [
    ("", {"beta": 0.04, "use_bias_correction_kl": False}),
    ("--beta 0.5 --use-bias-correction-kl --loss-type grpo --scale-rewards batch", {"beta": 0.5, "loss_type": "grpo", "scale_rewards": "batch"}),
    ("--beta 0 --epsilon-high 0.28 --mask-truncated-completions", {"epsilon_high": 0.28, "mask_truncated_completions": True}),
    (
        "--beta 0 --loss-type dr_grpo --scale-rewards none --mask-truncated-completions",
        {"loss_type": "dr_grpo", "scale_rewards": "none", "mask_truncated_completions": True},
    ),
    ("--beta 0 --loss-type grpo --importance-sampling-level sequence", {"loss_type": "grpo", "importance_sampling_level": "sequence"}),
    ("--beta 0 --loss-type cispo --epsilon-high 1.1", {"loss_type": "cispo", "epsilon_high": 1.1}),
    # Leaving one out multiplies every advantage by n / (n − 1).
    ("--beta 0 --leave-one-out --scale-rewards none", {"scale_rewards": "none", "reward_weights": [w * SAMPLES / (SAMPLES - 1) for w in (1, 0.3)]}),
]


def run_ours(program: str, model: Path, problems: list[dict[str, Any]], flags: str, out: Path) -> list[dict[str, Any]]:
    """Gives the rows that the rewards were sent."""
    data, sent = out.with_suffix(".problems.jsonl"), out.with_suffix(".sent.jsonl")
    data.write_text("".join(json.dumps(problem) + "\n" for problem in problems))
    adapter = shlex.join(map(str, [sys.executable, HERE.parent / "examples/trl/adapter.py", HERE / "check_grpo_rewards.py"]))
    command = [
        program, "grpo", "--model", model, "--data", data, "--out", out, "--dtype", "f32", "--lora-rank", 0, "--no-shuffle",
        "--reward", f"tee {shlex.quote(str(sent))} | {adapter} even_share", "--reward", f"{adapter} odd_length", "--reward-weights", "1,0.3",
        "--samples", SAMPLES, "--max-new-tokens", MAX_TOKENS, "--temperature", TEMPERATURE, "--max-steps", 1, "--passes", 2,
        "--lr", RATE, "--lr-schedule", "constant", "--max-grad-norm", 0, *flags.split(),
    ]  # fmt: skip
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return read_rows(sent)


def run_theirs(model: Path, tokenizer: Any, problems: list[dict[str, Any]], samples: list[dict[str, Any]], settings: dict[str, Any], out: Path) -> Any:
    def replay(prompts: list[Any], _trainer: Any) -> dict[str, Any]:
        if prompts != [sample["prompt"] for sample in samples]:
            sys.exit("TRL asks for other prompts than were sampled")
        ids = tokenizer.apply_chat_template(prompts, add_generation_prompt=True)["input_ids"]
        return {"prompt_ids": ids, "completion_ids": [sample["completion_ids"] for sample in samples], "logprobs": None}

    shared = {
        "output_dir": str(out), "per_device_train_batch_size": len(samples), "num_generations": SAMPLES, "max_completion_length": MAX_TOKENS,
        "temperature": TEMPERATURE, "num_iterations": 2, "max_steps": 2, "learning_rate": RATE, "lr_scheduler_type": "constant", "max_grad_norm": 0,
        "reward_weights": [1, 0.3], "shuffle_dataset": False, "bf16": False, "use_cpu": True, "gradient_checkpointing": False,
        "logging_steps": 1, "save_strategy": "no", "report_to": [], "disable_tqdm": True,
    }  # fmt: skip
    trainer = GRPOTrainer(
        load(model), reward_funcs=[even_share, odd_length], args=GRPOConfig(**shared | settings), processing_class=tokenizer,
        train_dataset=Dataset.from_list(problems), rollout_func=replay,
    )  # fmt: skip
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return trainer


def compare(name: str, out: Path, trainer: Any) -> None:
    ours, theirs = read_rows(out / "metrics.jsonl")[0], trainer.state.log_history[:2]
    clipped = ours.get("clip_ratio/region_mean", ours.get("cispo_clip_ratio"))
    if not clipped:
        sys.exit(f"{name}: nothing was clipped, so the clip has not been checked")
    moments = load_file(out / "checkpoint-1" / "optimizer.safetensors")
    pairs = [(moments[f"{weight_name}.exp_avg"], trainer.optimizer.state[weight]["exp_avg"]) for weight_name, weight in trainer.model.named_parameters()]
    our_gradient, their_gradient = (torch.cat([pair[side].flatten() for pair in pairs]) for side in (0, 1))
    differences = {
        "loss": abs(ours["loss"] - (theirs[0]["loss"] + theirs[1]["loss"]) / 2),
        "gradient, relative": ((our_gradient - their_gradient).norm() / their_gradient.norm()).item(),
        "a reward's mean": abs(ours["rewards/odd_length/mean"] - theirs[0]["rewards/odd_length/mean"]),
    }
    if not trainer.args.mask_truncated_completions:  # TRL's entropy leaves out masked samples, and ours counts them
        differences["entropy"] = abs(ours["entropy"] - theirs[0]["entropy"])
    print(f"{name}: loss {ours['loss']:.4f}, {clipped:.0%} clipped; differences:", ", ".join(f"{k} {v:.1e}" for k, v in differences.items()), flush=True)
    if not all(difference <= TOLERANCE for difference in differences.values()):
        sys.exit(f"that is over {TOLERANCE}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fullstep", default="./fullstep")
    program = parser.parse_args().fullstep
    torch.manual_seed(0)
    logging.disable(logging.WARNING)  # TRL warns of the samples that no reward applies to
    transformers.logging.disable_progress_bar()
    tokenizer = sentencepiece_like([QUESTION, *STEPS])
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.pad_token = tokenizer.eos_token
    kinds = ["usual", "usual", "alike", "unscored"]
    with tempfile.TemporaryDirectory() as work:
        model = Path(work) / "model"
        save_with_tokenizer("qwen3-yarn", tokenizer, model)
        for number, (flags, settings) in enumerate(CASES):
            problems = [{"prompt": [{"role": "user", "content": QUESTION[: 9 + 5 * i]}], "kind": kind} for i, kind in enumerate(kinds)]
            if "--leave-one-out" in flags:  # whose n would be another for this problem
                problems.pop()
            out = Path(work) / str(number)
            samples = run_ours(program, model, problems, flags, out)
            if {sample["finish_reason"] for sample in samples} != {"stop", "length"}:
                sys.exit("the check needs both finished and truncated samples")
            compare(f"grpo {flags}".strip(), out, run_theirs(model, tokenizer, problems, samples, settings, out / "trl"))


if __name__ == "__main__":
    main()

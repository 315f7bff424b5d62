"""Holds fullstep to transformers, peft and TRL in float32, and fails at the first disagreement."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from datasets import Dataset
from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForTokenClassification, AutoTokenizer
from trl import DPOConfig, DPOTrainer

TOLERANCE = 1e-3
DPO_STEPS = 20
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

QUESTION = "Ana has 12 pens, sells 5 and finds 2. How many are left?"
STEPS = ["Step 1: She keeps 12 - 5 = 7.", "Step 2: Then she has\n7 + 2 = 9.", "The answer is: 9"]

LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"rope_parameters": LLAMA3_ROPE, "attention_bias": True, "mlp_bias": True},
    "mistral": {"sliding_window": 24},
    "qwen2": {"tie_word_embeddings": True, "use_sliding_window": True, "sliding_window": 24, "max_window_layers": 1},
    "qwen3": {"head_dim": 24},
}


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def report(name: str, difference: float) -> None:
    print(f"{name}: the largest difference is {difference:.1e}", flush=True)
    if not difference <= TOLERANCE:
        sys.exit(f"that is over {TOLERANCE}")


def load(path: object) -> Any:
    return AutoModelForCausalLM.from_pretrained(str(path), dtype=torch.float32)


def save_tiny(kind: Any, family: str, tokenizer: Any, folder: Path) -> Any:
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = kind.from_config(AutoConfig.for_model(family, vocab_size=len(tokenizer), initializer_range=0.2, **sizes, **FAMILIES[family]))
    with torch.no_grad():
        for weight in model.parameters():  # biases start at zero and gains at one, where faults would hide
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder, max_shard_size="1MB")
    tokenizer.save_pretrained(folder)
    return model.eval()


def sentencepiece_like(texts: list[str]) -> Any:
    """Learns a tokenizer of Mistral's kind, in which the tag and each sign are one token with the space before them."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    tokenizer.train_from_iterator(
        [*texts, "\n", *["+ - ки"] * 9], trainers.BpeTrainer(special_tokens=["<unk>", "<s>", "</s>"], vocab_size=120, show_progress=False)
    )
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", unk_token="<unk>")


def card_code(folder: Path) -> dict[str, Any]:
    names: dict[str, Any] = {"folder": str(folder)}
    exec((folder / "README.md").read_text("utf-8").split("```python\n")[1].split("\n```")[0], names)
    return names


class Checker:
    """Runs fullstep on a file of pairs, and the peers on the same."""

    def __init__(self, program: str, work: Path, pairs: Path | None) -> None:
        self.program, self.work, self.pairs = program, work, pairs or work / "pairs.jsonl"
        if pairs is None:
            self.fullstep("bench", "--write-pairs", self.pairs)

    def fullstep(self, *flags: object) -> None:
        done = subprocess.run([self.program, *map(str, flags), "--dtype", "f32"], capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)

    def log_probs(self, name: str, ours: object, theirs: Any) -> None:
        out, worst = self.work / "logprobs.jsonl", 0.0
        self.fullstep("logprobs", "--model", ours, "--data", self.pairs, "--limit", 4, "--per-token", "--out", out)
        theirs.to(DEVICE).eval()
        for row in read_rows(out):
            for side in "chosen", "rejected":
                prompt, response = row[f"{side}_prompt_ids"], row[f"{side}_ids"]
                with torch.no_grad():
                    logits = theirs(torch.tensor([prompt + response], device=DEVICE)).logits[0, len(prompt) - 1 : -1].cpu()
                wanted = logits.log_softmax(-1)[range(len(response)), response]
                worst = max((wanted - torch.tensor(row[f"{side}_token_logps"])).abs().max().item(), worst)
        report(f"a token's log-probability, {name}", worst)

    def family(self, name: str, tokenizer: Any) -> None:
        """Checks a tiny sharded model with every feature that the family has, and then our training of all its weights."""
        folder, run = self.work / name, self.work / f"{name}-dpo"
        model = save_tiny(AutoModelForCausalLM, name, tokenizer, folder)
        self.log_probs(f"tiny {name}", folder, model)
        self.fullstep("dpo", "--model", folder, "--data", self.pairs, "--limit", 2, "--lora-rank", 0, "--lr", 0.01, "--out", run)
        self.log_probs(f"tiny {name} trained by us and loaded by transformers", run, load(run / "final"))

    def step_rewards(self, name: str, folder: Path, wanted: torch.Tensor, *flags: str) -> None:
        rows, out = self.work / "steps.jsonl", self.work / "scored.jsonl"
        rows.write_text(json.dumps({"prompt": QUESTION, "completions": STEPS}), "utf-8")
        self.fullstep("score", "--reward-model", folder, "--data", rows, "--out", out, *flags)
        report(f"a step's reward, {name}", (wanted - torch.tensor(read_rows(out)[0]["step_rewards"])).abs().max().item())

    def classifier(self, family: str, tokenizer: Any) -> None:
        """Lays the steps out as TRL's PRMTrainer did, up to its removal from TRL."""
        folder = self.work / f"{family}-classifier"
        model = save_tiny(AutoModelForTokenClassification, family, tokenizer, folder)
        ids, ends = [tokenizer.bos_token_id, *tokenizer.encode(QUESTION, add_special_tokens=False)], []
        for step in STEPS:
            ids += tokenizer.encode(step, add_special_tokens=False) + tokenizer.encode("\n", add_special_tokens=False)
            ends.append(len(ids) - 1)
        self.step_rewards(f"tiny {family} token classifier", folder, model(torch.tensor([ids])).logits[0, ends].softmax(-1)[:, 1])

    def plus_minus(self, tokenizer: Any) -> None:
        """Reads the signs' logits wherever the tag's id is, as Math-Shepherd's authors do."""
        folder = self.work / "plus-minus"
        model = save_tiny(AutoModelForCausalLM, "mistral", tokenizer, folder)
        ids = torch.tensor([tokenizer.encode(QUESTION + " " + "\n".join(f"{step} ки" for step in STEPS))])
        logits = model(ids).logits[ids == tokenizer.encode("ки")[-1]][:, tokenizer.encode("+ -")[1:]]
        self.step_rewards("tiny mistral of Math-Shepherd's kind", folder, logits.softmax(-1)[:, 0], "--reward-format", "plus-minus")

    def cards(self, base: str) -> None:
        """Runs the code in our model cards."""
        steps = [f"{step}\n" for step in STEPS[:-1]] + STEPS[-1:]
        rows, out = self.work / "labelled.jsonl", self.work / "out.jsonl"
        solution = {"question": QUESTION, "answer": "9", "completion": "".join(steps), "completions": steps, "labels": [True, False, True]}
        rows.write_text(json.dumps(solution), "utf-8")
        right = {"question": QUESTION, "completions": ["It is 9."], "labels": [True]}
        both = self.work / "both-outcomes.jsonl"
        both.write_text(json.dumps({**solution, "labels": [True, False, False]}) + "\n" + json.dumps(right), "utf-8")
        training = ("--model", base, "--max-steps", 3, "--lr", 1e-3, "--system", 'Be "brief".')
        for kind, labelled in ("step", rows), ("implicit", both):
            trained, merged = self.work / kind, self.work / f"merged-{kind}"
            self.fullstep("prm", "--kind", kind, "--data", labelled, "--out", trained, *training)
            self.fullstep("export", "--model", trained, "--out", merged)
            for name, folder in ("loaded by peft", trained / "final"), ("exported and loaded by transformers", merged):
                self.fullstep("score", "--reward-model", folder, "--data", rows, "--out", out)
                theirs = card_code(folder)["step_rewards"](QUESTION, steps)
                report(f"a step's reward, our {kind} reward model {name}", (theirs - torch.tensor(read_rows(out)[0]["step_rewards"])).abs().max().item())
        self.fullstep("sft", "--model", base, "--data", rows, "--max-steps", 12, "--lr", 1e-3, "--out", self.work / "sft")
        self.fullstep("solve", "--model", self.work / "sft", "--data", rows, "--out", out)
        report("a greedy solution, by our card's code", card_code(self.work / "sft" / "final")["solve"](QUESTION) != read_rows(out)[0]["completion"])

    def dpo(self, base: str) -> None:
        start, run, merged = self.work / "adapter", self.work / "dpo", self.work / "merged"
        policy = get_peft_model(load(base), LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"))
        policy.save_pretrained(str(start))
        rate, decay = 1e-4, 0.1
        self.fullstep(
            "dpo", "--model", base, "--adapter", start, "--data", self.pairs, "--limit", DPO_STEPS // 2, "--epochs", 2, "--batch-size", 1,
            "--no-shuffle", "--lr", rate, "--lr-warmup", 0.1, "--weight-decay", decay, "--out", run,
        )  # fmt: skip
        settings = DPOConfig(
            output_dir=str(self.work / "trl"), num_train_epochs=2, per_device_train_batch_size=1, train_sampling_strategy="sequential",
            learning_rate=rate, warmup_steps=DPO_STEPS // 10, weight_decay=decay, max_length=None, bf16=False, use_cpu=DEVICE == "cpu",
            gradient_checkpointing=False, logging_steps=1, save_strategy="no", report_to=[], disable_tqdm=True,
        )  # fmt: skip
        # Our saved tokenizer, since transformers drops a rule of SmolLM2's own; see docs/data.md.
        trainer = DPOTrainer(
            policy, args=settings, processing_class=AutoTokenizer.from_pretrained(run / "final"),
            train_dataset=Dataset.from_list(read_rows(self.pairs)[: DPO_STEPS // 2]),
        )  # fmt: skip
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        ours, theirs = read_rows(run / "metrics.jsonl"), trainer.state.log_history[:DPO_STEPS]
        print("loss:", " ".join(f"{line['loss']:.3f}" for line in ours))
        for metric in "loss", "rewards/margins", "learning_rate":
            report(f"{metric} over {DPO_STEPS} steps beside TRL", max(abs(a[metric] - b[metric]) for a, b in zip(ours, theirs, strict=True)))
        report("grad_norm, relative", max(abs(a["grad_norm"] / b["grad_norm"] - 1) for a, b in zip(ours, theirs, strict=True)))

        policy.save_pretrained(str(self.work / "trained"), selected_adapters=["default"])
        self.log_probs("an adapter that TRL trained, loaded by us", self.work / "trained", policy)
        self.log_probs("our adapter loaded by peft", run, AutoPeftModelForCausalLM.from_pretrained(run / "final", dtype=torch.float32))
        self.fullstep("export", "--model", run, "--out", merged)
        self.log_probs("our export loaded by transformers", run, load(merged))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", type=Path, help="a file of pairs; without one, generated pairs")
    parser.add_argument("--fullstep", default="./fullstep")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    flags = parser.parse_args()
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as work:
        checker = Checker(flags.fullstep, Path(work), flags.pairs)
        checker.log_probs(flags.model, flags.model, load(flags.model))
        for name in FAMILIES:
            checker.family(name, AutoTokenizer.from_pretrained(flags.model))
        learned = sentencepiece_like([QUESTION, *STEPS])
        checker.classifier("llama", AutoTokenizer.from_pretrained(flags.model))
        checker.classifier("mistral", learned)
        checker.plus_minus(learned)
        checker.cards(flags.model)
        checker.dpo(flags.model)


if __name__ == "__main__":
    main()

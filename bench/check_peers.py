"""Holds fullstep to transformers, peft and TRL in float32, and fails at the first disagreement."""

import argparse
import copy
import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from datasets import Dataset
from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model
from tiny_models import FAMILIES, SIZES, load, save_tiny
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer
from trl import DPOConfig, DPOTrainer

PARTS = ["model", "families", "reward-models", "training"]
TOLERANCE = 1e-3
TINY_TOLERANCE = 1e-4
DPO_STEPS = 20
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

QUESTION = "Ana has 12 pens, sells 5 and finds 2. How many are left?"
STEPS = ["Step 1: She keeps 12 - 5 = 7.", "Step 2: Then she has\n7 + 2 = 9.", "The answer is: 9"]


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def report(name: str, difference: float, tolerance: float = TOLERANCE) -> None:
    print(f"{name}: the largest difference is {difference:.1e}", flush=True)
    if not difference <= tolerance:
        sys.exit(f"that is over {tolerance}")


def save_with_tokenizer(family: str, tokenizer: Any, folder: Path, kind: Any = None, **more: Any) -> Any:
    model = save_tiny(family, len(tokenizer), folder, kind, **more)
    tokenizer.save_pretrained(folder)
    return model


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

    def log_probs(self, name: str, ours: object, theirs: Callable[[], Any], tolerance: float = TOLERANCE) -> None:
        """Asks for their model anew for each sequence, since dynamic RoPE remembers the longest."""
        out, worst = self.work / "logprobs.jsonl", 0.0
        self.fullstep("logprobs", "--model", ours, "--data", self.pairs, "--limit", 4, "--per-token", "--out", out)
        for row in read_rows(out):
            for side in "chosen", "rejected":
                prompt, response = row[f"{side}_prompt_ids"], row[f"{side}_ids"]
                with torch.no_grad():
                    logits = theirs().to(DEVICE).eval()(torch.tensor([prompt + response], device=DEVICE)).logits[0, len(prompt) - 1 : -1].cpu()
                wanted = logits.log_softmax(-1)[range(len(response)), response]
                worst = max((wanted - torch.tensor(row[f"{side}_token_logps"])).abs().max().item(), worst)
        report(f"a token's log-probability, {name}", worst, tolerance)

    def family(self, name: str, tokenizer: Any) -> None:
        """Checks a tiny sharded model with every feature that the family has, and then all that we make of it."""
        folder, start = self.work / name, self.work / f"{name}-adapter"
        save_with_tokenizer(name, tokenizer, folder)

        def check(what: str, ours: Path, theirs: Callable[[], Any]) -> None:
            self.log_probs(f"tiny {name}{what}", ours, theirs, TINY_TOLERANCE)

        check("", folder, lambda: load(folder))
        whole, adapter, merged = (self.work / f"{name}-{part}" for part in ("whole", "lora", "merged"))
        for run, rank in (whole, 0), (adapter, 4):
            self.fullstep("dpo", "--model", folder, "--data", self.pairs, "--limit", 2, "--lora-rank", rank, "--lr", 0.01, "--out", run)
        self.fullstep("export", "--model", adapter, "--out", merged)
        check(", all trained by us and loaded by transformers", whole, lambda: load(whole / "final"))
        check(", our adapter loaded by peft", adapter, lambda: AutoPeftModelForCausalLM.from_pretrained(adapter / "final", dtype=torch.float32))
        check(", our export loaded by transformers", adapter, lambda: load(merged))

        as_saved = getattr(transformers, AutoConfig.from_pretrained(folder).architectures[0])  # as TRL loads it, with any vision tower
        theirs = get_peft_model(as_saved.from_pretrained(folder, dtype=torch.float32), LoraConfig(target_modules="all-linear", init_lora_weights=False))
        theirs.save_pretrained(str(start))
        check(", peft's adapter loaded by us", start, lambda: copy.deepcopy(theirs))

    def step_rewards(self, name: str, folder: Path, wanted: torch.Tensor, *flags: str) -> None:
        rows, out = self.work / "steps.jsonl", self.work / "scored.jsonl"
        rows.write_text(json.dumps({"prompt": QUESTION, "completions": STEPS}), "utf-8")
        self.fullstep("score", "--reward-model", folder, "--data", rows, "--out", out, *flags)
        report(f"a step's reward, {name}", (wanted - torch.tensor(read_rows(out)[0]["step_rewards"])).abs().max().item())

    def classifier(self, family: str, tokenizer: Any) -> None:
        """Lays the steps out as TRL's PRMTrainer did, up to its removal from TRL."""
        folder = self.work / f"{family}-classifier"
        model = save_with_tokenizer(family, tokenizer, folder, AutoModelForTokenClassification)
        ids, ends = [tokenizer.bos_token_id, *tokenizer.encode(QUESTION, add_special_tokens=False)], []
        for step in STEPS:
            ids += tokenizer.encode(step, add_special_tokens=False) + tokenizer.encode("\n", add_special_tokens=False)
            ends.append(len(ids) - 1)
        self.step_rewards(f"tiny {family} token classifier", folder, model(torch.tensor([ids])).logits[0, ends].softmax(-1)[:, 1])

    def plus_minus(self, tokenizer: Any) -> None:
        """Reads the signs' logits wherever the tag's id is, as Math-Shepherd's authors do."""
        folder = self.work / "plus-minus"
        model = save_with_tokenizer("mistral-dynamic-rope", tokenizer, folder)
        ids = torch.tensor([tokenizer.encode(QUESTION + " " + "\n".join(f"{step} ки" for step in STEPS))])
        logits = model(ids).logits[ids == tokenizer.encode("ки")[-1]][:, tokenizer.encode("+ -")[1:]]
        self.step_rewards("tiny mistral of Math-Shepherd's kind", folder, logits.softmax(-1)[:, 0], "--reward-format", "plus-minus")

    def rlhflow(self, tokenizer: Any) -> None:
        """Asks once for each step, and reads the logits before the reply "+", as RLHFlow's prm_evaluate.py does."""
        folder = self.work / "rlhflow"
        model = save_with_tokenizer("llama", tokenizer, folder)
        signs = [tokenizer.encode(sign)[-1] for sign in "+-"]
        turns, rewards = [], []
        for step in [f"{QUESTION} {STEPS[0]}", *STEPS[1:]]:
            turns += [{"role": "user", "content": step}, {"role": "assistant", "content": "+"}]
            ids = tokenizer.apply_chat_template(turns, return_tensors="pt")["input_ids"]
            reply = (ids[0] == signs[0]).nonzero().max()
            rewards.append(model(ids).logits[0, reply - 1, signs].softmax(-1)[0])
        self.step_rewards("tiny llama of RLHFlow's kind", folder, torch.stack(rewards), "--reward-format", "plus-minus-chat")

    def with_head(self, tokenizer: Any, architecture: str, head: torch.nn.Module) -> tuple[Path, Any]:
        """Saves a head beside a language model's own tensors, as the publishers' classes do."""
        folder = self.work / architecture
        model = save_with_tokenizer("qwen2", tokenizer, folder, tie_word_embeddings=False)
        for name, module in head.named_children():
            model.add_module(name, module)
        model.save_pretrained(folder)
        config = json.loads((folder / "config.json").read_text("utf-8"))
        (folder / "config.json").write_text(json.dumps({**config, "architectures": [architecture]}), "utf-8")
        return folder, lambda ids: model.model(torch.tensor([ids])).last_hidden_state[0]

    def qwen_prm(self, tokenizer: Any) -> None:
        """Follows the model card of Qwen2.5-Math-PRM-7B."""
        tokenizer.add_tokens(["<extra_0>"], special_tokens=True)
        width = SIZES["hidden_size"]
        score = torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.Linear(width, 2))
        folder, states = self.with_head(tokenizer, "Qwen2ForProcessRewardModel", torch.nn.ModuleDict({"score": score}))
        texts = {"system": r"Please reason step by step, and put your final answer within \boxed{}.", "user": QUESTION}
        texts["assistant"] = "".join(f"{step}<extra_0>" for step in STEPS)
        ids = tokenizer.apply_chat_template([{"role": role, "content": text} for role, text in texts.items()])["input_ids"]
        marked = torch.tensor(ids) == tokenizer.convert_tokens_to_ids("<extra_0>")
        self.step_rewards("tiny qwen2 of Qwen2.5-Math-PRM's kind", folder, score(states(ids)[marked]).softmax(-1)[:, 1])

    def skywork(self, tokenizer: Any) -> None:
        """Follows prepare_input in skywork-o1-prm-inference, which gives each line a reward. A step has its last line's."""
        summary = torch.nn.Linear(SIZES["hidden_size"], 1)
        folder, states = self.with_head(tokenizer, "Qwen2ForPrmModel", torch.nn.ModuleDict({"v_head": torch.nn.ModuleDict({"summary": summary})}))
        ids, ends = tokenizer.encode(f"{tokenizer.bos_token}{QUESTION}\n"), []
        for step in STEPS:
            for line in step.split("\n"):
                ids += tokenizer.encode(line) + tokenizer.encode("\n")[-1:]
            ends.append(len(ids) - 1)
        self.step_rewards("tiny qwen2 of Skywork's kind", folder, summary(states(ids)[ends])[:, 0].sigmoid())

    def outcome(self, family: str, tokenizer: Any, classes: int, padding: str) -> None:
        folder = self.work / f"{family}-outcome"
        pad_token_id = tokenizer.encode(padding)[-1]
        model = save_with_tokenizer(family, tokenizer, folder, AutoModelForSequenceClassification, num_labels=classes, pad_token_id=pad_token_id)
        turns = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": "\n".join(STEPS)}]
        logits = model(**tokenizer.apply_chat_template(turns, return_tensors="pt")).logits[0]
        reward = logits.sigmoid() if classes == 1 else logits.softmax(-1)[1:]
        self.step_rewards(f"tiny {family} sequence classifier", folder, reward.repeat(len(STEPS)))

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
        self.log_probs("an adapter that TRL trained, loaded by us", self.work / "trained", lambda: policy)
        self.log_probs("our adapter loaded by peft", run, lambda: AutoPeftModelForCausalLM.from_pretrained(run / "final", dtype=torch.float32))
        self.fullstep("export", "--model", run, "--out", merged)
        self.log_probs("our export loaded by transformers", run, lambda: load(merged))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", type=Path, help="a file of pairs; without one, generated pairs")
    parser.add_argument("--fullstep", default="./fullstep")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--only", action="append", choices=PARTS, help="check just this part; may be repeated")
    flags = parser.parse_args()
    parts = flags.only or PARTS
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()

    def tokenizer() -> Any:
        return AutoTokenizer.from_pretrained(flags.model)

    with tempfile.TemporaryDirectory() as work:
        checker = Checker(flags.fullstep, Path(work), flags.pairs)
        if "model" in parts:
            checker.log_probs(flags.model, flags.model, functools.cache(lambda: load(flags.model)))
        for name in FAMILIES if "families" in parts else ():
            checker.family(name, tokenizer())
        if "reward-models" in parts:
            learned = sentencepiece_like([QUESTION, *STEPS])
            checker.classifier("llama", tokenizer())
            checker.classifier("mistral-dynamic-rope", learned)
            checker.plus_minus(learned)
            checker.rlhflow(tokenizer())
            checker.qwen_prm(tokenizer())
            checker.skywork(tokenizer())
            checker.outcome("qwen3-yarn", tokenizer(), 1, "?")
            checker.outcome("gemma3", tokenizer(), 2, "\n")
        if "training" in parts:
            checker.cards(flags.model)
            checker.dpo(flags.model)


if __name__ == "__main__":
    main()

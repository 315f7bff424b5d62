"""What the parts share: running fullstep, and the models and data, which are made once."""

import json
import os
import random
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

ON_GPU = torch.cuda.is_available()
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def sized(on_gpu: Any, rehearsed: Any) -> Any:
    return on_gpu if ON_GPU else rehearsed


def shape(vocabulary: int, width: int, mlp_width: int, layers: int, heads: int, key_heads: int) -> dict[str, int]:
    return {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": mlp_width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
    }


QWEN_1_5B = shape(151936, 1536, 8960, 28, 12, 2)
TINY = shape(1024, 64, 96, 2, 2, 1)


def figure(text: str) -> None:
    print("figure", text, flush=True)


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def sum_problem(draw: random.Random) -> dict[str, str]:
    """A running total, which a small model learns within seconds, though not perfectly."""
    terms = [draw.randint(1, 9) for _ in range(draw.randint(4, 12))]
    steps = [f"{sum(terms[:index])} + {terms[index]} = {sum(terms[: index + 1])}." for index in range(1, len(terms))]
    return {"question": f"Add {', '.join(map(str, terms))}.", "answer": str(sum(terms)), "solution": "\n".join([*steps, f"The answer is: {sum(terms)}"])}


@dataclass
class Kit:
    program: Path
    work: Path
    chosen_model: str | None
    only: list[str]

    def fullstep(self, *flags: object, environment: dict[str, str] | None = None) -> str:
        """Gives what it prints. Its messages go to the log."""
        command = [str(self.program), *map(str, flags)]
        print("$", *command, flush=True)
        rehearsal = sized({}, {"FULLSTEP_REHEARSE_GPU": "1"})
        started = time.monotonic()
        done = subprocess.run(command, env={**os.environ, **rehearsal, **(environment or {})}, stdout=subprocess.PIPE, text=True, check=False)
        print(done.stdout, f"({time.monotonic() - started:.1f} s)", flush=True)
        done.check_returncode()
        return done.stdout

    def once(self, name: str, make: Callable[[Path], object]) -> Path:
        """Makes a file or a folder, unless this or another part has."""
        path = self.work / name
        self.work.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not (made := self.work / f"{name}.made").exists():
                make(path)
                made.touch()
        return path

    def pairs(self) -> Path:
        return self.once("pairs.jsonl", lambda path: self.fullstep("bench", "--write-pairs", path, "--pairs", sized(512, 16)))

    def problems(self, name: str, count: int) -> Path:
        draw = random.Random(name)
        return self.once(f"{name}.jsonl", lambda path: path.write_text("".join(json.dumps(sum_problem(draw)) + "\n" for _ in range(count)), "utf-8"))

    def large_model(self) -> str:
        return self.chosen_model or str(self.random_model("large", sized(QWEN_1_5B, TINY)))

    def random_model(self, name: str, sizes: dict[str, int]) -> Path:
        def make(folder: Path) -> None:
            tokenizer = self.tokenizer(sizes["vocab_size"])
            config = AutoConfig.for_model("qwen2", **sizes, tie_word_embeddings=True, eos_token_id=tokenizer.eos_token_id)
            torch.manual_seed(0)
            with torch.device(sized("cuda", "cpu")):
                AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            torch.cuda.empty_cache()

        return self.once(name, make)

    def tokenizer(self, size: int) -> Any:
        """Learns the pairs' words. Made-up ones fill the vocabulary, so that every sampled id can be decoded."""
        learner = Tokenizer(models.BPE())
        learner.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)])
        learner.decoder = decoders.ByteLevel()
        texts = [row[side][0]["content"] for row in read_rows(self.pairs()) for side in ("prompt", "chosen")]
        special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        learner.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False))
        learned = json.loads(learner.to_str())
        words = learned["model"]["vocab"]
        words.update({f"Ġw{index}": index for index in range(len(words), size)})
        filled = Tokenizer.from_str(json.dumps(learned))
        return PreTrainedTokenizerFast(tokenizer_object=filled, bos_token=special[0], pad_token=special[0], eos_token=special[2], chat_template=CHAT_TEMPLATE)

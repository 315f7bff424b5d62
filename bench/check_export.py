"""Holds an export's answer to a plain question, in transformers and in llama.cpp, to that of `fullstep solve`."""

import argparse
import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from check_peers import read_rows, report, save_with_tokenizer
from tiny_models import load
from transformers import AutoTokenizer

QUESTION = 'Ana\'s 12345 "pens" cost 6 €.\n\nHow many are left?'
TOKENS = 16
SYSTEM = 'Be "brief".\n\\ é {{ 1 }}'

# Tiny models by their family in tiny_models.py: what is changed in each, and the most digits in one of its tokenizer's pieces.
TINY: dict[str, tuple[dict[str, Any], str]] = {
    "llama": ({"attention_bias": False, "mlp_bias": False, "tie_word_embeddings": False}, "{1,3}"),
    "qwen2": ({"use_sliding_window": False}, ""),
    "qwen3-yarn": ({"rope_scaling": None}, ""),
}

# By how much llama.cpp's log-probability of a token may differ from that of transformers in f32.
TOLERANCES = {"f32": 2e-3, "f16": 0.05, "q8_0": 0.5}


def write_tiny(family: str, base: str, folder: Path) -> None:
    """Its tokenizer has the base's vocabulary, and splits text as the family's own does."""
    settings, digits = TINY[family]
    save_with_tokenizer(family, AutoTokenizer.from_pretrained(base), folder, **settings)
    pattern = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}" + digits + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    content = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    content["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [split, as_bytes]}
    content["model"]["ignore_merges"] = bool(digits)
    (folder / "tokenizer.json").write_text(json.dumps(content), "utf-8")


def post(address: str, **body: Any) -> Any:
    request = urllib.request.Request(address, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=120) as reply:
        return json.load(reply)


@contextlib.contextmanager
def serving(program: str, model: Path) -> Iterator[str]:
    """Gives the address of llama.cpp's server, on a free port of loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, log = f"http://127.0.0.1:{port}", model.with_suffix(".log")
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    command = [program, "--model", str(model), "--host", "127.0.0.1", "--port", str(port), "--ctx-size", "1024", *exact]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError):
                    post(f"{address}/tokenize", content="")
                    break
                time.sleep(0.1)
            else:
                sys.exit(log.read_text("utf-8")[-2000:])
            yield address
        finally:
            server.terminate()


def require(name: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"{name}: {found!r}, and not {wanted!r}")
    print(f"{name}: the same", flush=True)


def check(flags: argparse.Namespace, name: str, base: object, work: Path, precisions: list[str]) -> None:
    def fullstep(*words: object) -> None:
        done = subprocess.run([flags.fullstep, *map(str, words)], capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)

    problem, run, solved, merged = (work / part for part in ("problem.jsonl", "run", "solved.jsonl", "merged"))
    problem.write_text(json.dumps({"question": QUESTION, "answer": 7, "solution": "Take 5 from 12."}), "utf-8")
    fullstep("sft", "--model", base, "--data", problem, "--system", SYSTEM, "--max-steps", 6, "--lr", 1e-3, "--out", run)
    fullstep("solve", "--model", run, "--data", problem, "--max-new-tokens", TOKENS, "--dtype", "f32", "--out", solved)
    wanted = read_rows(solved)[0]["completion"]

    fullstep("export", "--model", run, "--precision", "f32", "--out", merged)
    messages = [{"role": "user", "content": QUESTION}]
    tokenizer: Any = AutoTokenizer.from_pretrained(merged)
    model = load(merged)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    answer = model.generate(torch.tensor([prompt]), max_new_tokens=TOKENS, do_sample=False)[0, len(prompt) :].tolist()
    require(f"{name}, the answer in transformers", tokenizer.decode(answer, skip_special_tokens=True), wanted)

    for precision in precisions:
        fullstep("export", "--model", run, "--format", "gguf", "--precision", precision, "--out", work / precision)
        with serving(flags.server, work / precision / "model.gguf") as address:
            text = post(f"{address}/apply-template", messages=messages)["prompt"]
            ids = post(f"{address}/tokenize", content=text, add_special=True)["tokens"]
            reply = post(f"{address}/v1/chat/completions", messages=messages, temperature=0, max_tokens=TOKENS, logprobs=True)["choices"][0]
        require(f"{name} in {precision}, the prompt's ids in llama.cpp", ids, prompt)
        if precision != "q8_0":
            require(f"{name} in {precision}, the answer in llama.cpp", reply["message"]["content"], wanted)
        tokens = reply["logprobs"]["content"]
        with torch.no_grad():
            log_probs = model(torch.tensor([prompt + [token["id"] for token in tokens]])).logits[0, len(prompt) - 1 :].log_softmax(-1)
        worst = max(abs(log_probs[i, token["id"]].item() - token["logprob"]) for i, token in enumerate(tokens))
        report(f"{name} in {precision}, a token's log-probability in llama.cpp", worst, TOLERANCES[precision])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="llama.cpp's llama-server")
    parser.add_argument("--fullstep", default="./fullstep")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    flags = parser.parse_args()
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    for family in TINY:
        with tempfile.TemporaryDirectory() as work:
            write_tiny(family, flags.model, Path(work) / "base")
            check(flags, f"tiny {family.partition('-')[0]}", Path(work) / "base", Path(work), ["f32"])
    with tempfile.TemporaryDirectory() as work:
        check(flags, flags.model, flags.model, Path(work), list(TOLERANCES))


if __name__ == "__main__":
    main()

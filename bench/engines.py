"""Times sampling by the CPU engines OpenVINO GenAI and CTranslate2, and prints JSON in the form of `fullstep bench sample`."""

import argparse
import json
import os
import time
from collections.abc import Callable

from peer import questions
from transformers import AutoTokenizer

# Takes the number of samples and of tokens in each, and gives the tokens drawn.
Sampler = Callable[[int, int], int]


def openvino_sampler(gguf: str, prompt: list[int]) -> Sampler:
    os.environ["CI"] = "true"  # which turns its telemetry off
    import numpy
    import openvino
    import openvino_genai

    pipeline = openvino_genai.ContinuousBatchingPipeline(gguf, openvino_genai.SchedulerConfig(), "CPU")

    def sample(samples: int, tokens: int) -> int:
        settings = openvino_genai.GenerationConfig(do_sample=True, max_new_tokens=tokens, ignore_eos=True, num_return_sequences=samples)
        (result,) = pipeline.generate([openvino.Tensor(numpy.array([prompt], dtype=numpy.int64))], [settings])
        return sum(map(len, result.m_generation_ids))

    return sample


def ctranslate2_sampler(folder: str, compute_type: str, prompt: list[str]) -> Sampler:
    import ctranslate2

    generator = ctranslate2.Generator(folder, compute_type=compute_type, intra_threads=len(os.sched_getaffinity(0)))

    def sample(samples: int, tokens: int) -> int:
        (result,) = generator.generate_batch(
            [prompt], min_length=tokens, max_length=tokens, sampling_topk=0, num_hypotheses=samples, include_prompt_in_result=False
        )
        return sum(map(len, result.sequences_ids))

    return sample


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["openvino", "ctranslate2"])
    parser.add_argument("converted", help="a GGUF file for openvino, or ct2-transformers-converter's folder")
    parser.add_argument("--model", required=True, help="for its tokenizer")
    parser.add_argument("--compute-type", default="float32", help="CTranslate2's")
    parser.add_argument("--samples", type=int, default=16)
    parser.add_argument("--max-new-tokens", type=int, default=96)
    flags = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(flags.model)
    prompt = tokenizer.apply_chat_template(questions(1)[0], add_generation_prompt=True)["input_ids"]
    if flags.engine == "openvino":
        sample = openvino_sampler(flags.converted, prompt)
    else:
        sample = ctranslate2_sampler(flags.converted, flags.compute_type, tokenizer.convert_ids_to_tokens(prompt))
    sample(flags.samples, 2)
    started = time.perf_counter()
    count = sample(flags.samples, flags.max_new_tokens)
    print(json.dumps({"count": count, "per_second": count / (time.perf_counter() - started)}))


if __name__ == "__main__":
    main()

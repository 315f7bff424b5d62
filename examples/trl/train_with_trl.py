"""A GRPO script with two rewards, as a TRL user would write it. port.yaml is the same for fullstep.

python3 make_problems.py > problems.jsonl
python3 train_with_trl.py --data problems.jsonl --out runs/trl
"""

import argparse

from datasets import Dataset
from peft import LoraConfig
from rewards import brevity, right_sum
from trl import GRPOConfig, GRPOTrainer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--data", required=True)
parser.add_argument("--out", required=True)
parser.add_argument("--seed", type=int, default=0)
flags = parser.parse_args()

trainer = GRPOTrainer(
    model="HuggingFaceTB/SmolLM2-135M-Instruct",
    reward_funcs=[brevity, right_sum],
    train_dataset=Dataset.from_json(flags.data),
    peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"),
    args=GRPOConfig(
        output_dir=flags.out,
        seed=flags.seed,
        reward_weights=[0.5, 1],
        per_device_train_batch_size=16,
        num_generations=4,
        max_completion_length=24,
        max_steps=24,
        learning_rate=2e-4,
        lr_scheduler_type="constant",
        bf16=False,
        gradient_checkpointing=False,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
    ),
)
trainer.train()
trainer.save_state()

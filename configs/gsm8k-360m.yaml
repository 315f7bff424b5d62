# One round of Full-Step-DPO on a subset of GSM8K that 2 cores can afford. docs/evidence.md has its results.
#   fullstep --config configs/gsm8k-360m.yaml --data gsm8k/train.jsonl --eval-data gsm8k/test.jsonl --out runs/gsm8k
# "stand-in: false" turns off the fallback to reference solutions.
model: HuggingFaceTB/SmolLM2-360M-Instruct
rounds: 1
keep: last
prm: {kind: step}
dpo: {step-weights: scaled}
validation-size: 150
test-size: 400
sft: {limit: 800}
sample: {limit: 256, max-new-tokens: 320, stand-in: false}

# train_with_trl.py for fullstep. In this folder:
#   python3 make_problems.py > problems.jsonl
#   fullstep grpo --config port.yaml --data problems.jsonl --out runs/fullstep
model: HuggingFaceTB/SmolLM2-135M-Instruct
reward:
  - python3 adapter.py rewards.py brevity
  - python3 adapter.py --correct rewards.py right_sum
reward-weights: [0.5, 1]
batch-size: 4 # problems, where TRL counts their 16 samples
samples: 4
max-new-tokens: 24
max-steps: 24
lr: 2e-4
lr-schedule: constant

# TRL's defaults, where ours differ.
temperature: 1
beta: 0
lr-warmup: 0

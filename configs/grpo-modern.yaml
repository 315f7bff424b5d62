# GRPO as DAPO (arXiv 2503.14476) and Dr. GRPO (arXiv 2503.20783) have it. docs/reinforcement.md explains each setting.
#   fullstep grpo --config configs/grpo-modern.yaml --model M --data problems.jsonl --out runs/grpo
temperature: 1
max-new-tokens: 1024
reward: [accuracy, "length:768-1024"] # the second warns the policy of the limit before it is reached
mask-truncated-completions: true
scale-rewards: none
dynamic-sampling: 3
epsilon-high: 0.28
grpo:
  beta: 0
  mini-batches: 2 # with one update a step every ratio is 1, and no clip applies
  lr-schedule: constant

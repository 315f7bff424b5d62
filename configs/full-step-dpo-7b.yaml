# Full-Step-DPO with its authors' training settings. This has NOT been run here.
#   fullstep --config configs/full-step-dpo-7b.yaml --model MODEL --data problems.jsonl --out runs/7b
# It is sized for 8 GPUs of 80 GB. The batch and the number of samples are this project's choices.
# "warmup: off" skips SFT.
recipe: full-step-dpo
paper: true
devices: all
lora-rank: 0
epochs: 1
max-grad-norm: 1
sft: {warmup: "off"}
sample: {samples: 32, max-new-tokens: 1024}
pairs: {top: 4}
dpo: {step-weights: released, lr: 5e-7, batch-size: 64}

# Full-Step-DPO with its authors' training settings. This has NOT been run here.
#   fullstep --config configs/full-step-dpo-7b.yaml --model MODEL --data problems.jsonl --out runs/7b
# It is sized for 8 GPUs of 80 GB. The batch and the number of samples are this project's choices.
# "warmup: off" skips SFT, and "stand-in: false" turns off the fallback to reference solutions.
recipe: full-step-dpo
devices: all
lora-rank: 0
epochs: 1
max-grad-norm: 1
sft: {warmup: "off"}
sample: {samples: 32, max-new-tokens: 1024, stand-in: false}
prm: {head: plain}
pairs: {top: 4}
dpo: {loss: full-step, step-weights: released, beta: 0.05, gamma: 0.5, nll-weight: 0, lr: 5e-7, batch-size: 64}

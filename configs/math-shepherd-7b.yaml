# Math-Shepherd with its paper's labels and KL weight, and TRL's defaults for the rest of PPO. This has NOT been run here.
#   fullstep --config configs/math-shepherd-7b.yaml --model MODEL --data problems.jsonl --out runs/7b
# It trains adapters: all weights, a reference and a reward model do not fit 80 GB together. "passes" is PPO epochs.
recipe: math-shepherd
devices: all
lora-rank: 64
sample: {samples: 16, max-new-tokens: 1024}
label: {method: rollout, samples: 8}
prm: {labels: hard, head: plain}
ppo: {reinforce: ppo, rewards: steps, answer-weight: 0, beta: 0.04, passes: 4, batch-size: 64, samples: 4}

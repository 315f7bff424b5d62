# Overrides smollm2.yaml. Trajectories are long, so there are few questions.
out: runs/demo-pro-step
problems: 400
validation-size: 40
test-size: 100
micro-batch-tokens: 2048
sft:
  limit: 64
  lr: 1e-3
sample:
  limit: 96
  samples: 2
  temperature: 1
index:
  passages: 2
  max-searches: 4
# Such small trees rarely reach an answer, so the paper's outcome filter would drop most of their pairs.
trees:
  limit: 48
  iterations: 6
  branches: 6
  depth: 4
  margin: 0.2
  least-f1: 0
  f1-lead: 0
prm:
  batch-size: 8
  lr: 1e-3
  epochs: 2
dpo:
  batch-size: 8
  lr: 5e-4
  epochs: 2

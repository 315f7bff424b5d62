# Overrides smollm2.yaml. Every step reads its whole trajectory again, so there are few questions.
out: runs/demo-pro-step
problems: 400
validation-size: 40
test-size: 100
micro-batch-tokens: 2048
sft:
  limit: 64
  lr: 1e-3
sample:
  limit: 48
  samples: 2
  temperature: 0.7
  top-p: 0.9
index:
  passages: 2
  max-searches: 4
trees:
  limit: 32
  iterations: 8
  depth: 5
prm:
  batch-size: 8
  lr: 1e-3
  epochs: 2
dpo:
  batch-size: 8
  lr: 1e-4

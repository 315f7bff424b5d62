# Overrides smollm2.yaml. Every sample costs roll-outs, so there are fewer.
out: runs/demo-math-shepherd
sample:
  limit: 240
  samples: 4
label:
  samples: 4
ppo:
  passes: 1
  mini-batches: 2
  max-steps: 24

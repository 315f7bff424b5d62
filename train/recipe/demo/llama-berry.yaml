# Overrides smollm2.yaml.
out: runs/demo-llama-berry
refine:
  max-steps: 50
  batch-size: 16
search:
  limit: 64
  compare: insert

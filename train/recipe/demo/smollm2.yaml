model: HuggingFaceTB/SmolLM2-135M-Instruct
data: ""
out: runs/demo
problems: 1200
largest: 12
validation-size: 200
test-size: 400
sft:
  limit: 96
sample:
  limit: 400
  max-new-tokens: 64
  stand-in: false
label:
  samples: 4
ppo:
  samples: 4
  passes: 2
  epochs: 2

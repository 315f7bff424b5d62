model: HuggingFaceTB/SmolLM2-135M-Instruct
data: ""
out: runs/demo
problems: 1200
largest: 12
validation-size: 100
test-size: 300
sft:
  limit: 96
sample:
  max-new-tokens: 64
  stand-in: false

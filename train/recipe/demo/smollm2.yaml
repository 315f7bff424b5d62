model: HuggingFaceTB/SmolLM2-135M-Instruct
data: ""
out: runs/demo
problems: 1000
largest: 12
validation-size: 128
test-size: 256
sft:
  limit: 160
sample:
  limit: 160
  max-new-tokens: 64

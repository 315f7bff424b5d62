# Few problems come with a reference solution for SFT, and many with only their answer.
data: ""
out: runs/demo-tiny
problems: 16000
largest: 42
prompt-template: "{question}"
validation-size: 1000
test-size: 2000
logging-steps: 10
save-steps: 500
sft:
  limit: 2500
  epochs: 12
sample:
  limit: 10000
  max-new-tokens: 64
  stand-in: false
label:
  samples: 4
ppo:
  passes: 1
  max-steps: 120

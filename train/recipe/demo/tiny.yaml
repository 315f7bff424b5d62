data: ""
out: runs/demo-tiny
problems: 30000
largest: 49
prompt-template: "{question}"
validation-size: 1000
test-size: 2000
logging-steps: 10
save-steps: 500
sft:
  limit: 24000
  epochs: 2
sample:
  limit: 3000
  max-new-tokens: 64

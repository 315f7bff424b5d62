# SFT teaches a tiny model the teacher's skill and its slips. The answers alone must then undo the slips.
data: ""
out: runs/demo-habit
problems: 20000
largest: 9
prompt-template: "{question}"
validation-size: 500
test-size: 1000
logging-steps: 10
save-steps: 500
online:
  lr: 1e-3
dpo:
  lr: 1e-3
prm:
  lr: 3e-4
sft:
  limit: 14000
  max-steps: 2600
  batch-size: 16
  lr: 5e-3
sample:
  limit: 4000
  max-new-tokens: 140
  stand-in: false

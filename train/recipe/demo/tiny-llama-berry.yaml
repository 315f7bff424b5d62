# Overrides tiny.yaml. A model from scratch knows no English, so its prompts are a few marks.
out: runs/demo-tiny-llama-berry
sample:
  limit: 4000
prm:
  compare-prompt: "{question}\n{first}\n?\n{second}"
pairs:
  top: 2
search:
  limit: 500
  critique-prompt: "?"
  rewrite-prompt: "!"

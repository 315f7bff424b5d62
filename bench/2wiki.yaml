# The settings of the 2WikiMultihopQA run in docs/pro-step.md, sized for 2 cores.
validation-size: 20
test-size: 40
micro-batch-tokens: 2048
sft: {limit: 100, lr: 1e-3}
sample: {limit: 24, samples: 2, temperature: 0.7, top-p: 0.9, max-new-tokens: 80}
index: {passage-words: 50, passage-overlap: 10, passages: 2, max-searches: 4}
trees: {limit: 16, iterations: 6, depth: 5}
prm: {kind: generative, batch-size: 8, lr: 1e-3}
dpo: {batch-size: 8, lr: 1e-4}

# LLaMA-Berry's search with its paper's settings. This has NOT been run here.
#   fullstep eval --config configs/llama-berry-7b.yaml --model MODEL --reward-model PAIRWISE_MODEL --data test.jsonl
devices: all
strategy: sr-mcts
max-new-tokens: 1024
search: {nodes: 16, compare: all, max-children: 2, exploration: 1.4, rank-weight: 0.9, backup: 0.1}

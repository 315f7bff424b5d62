# shellcheck shell=bash
# Tasks that a tiny model partly learns in seconds. The scripts that pin a release source this file.

# llama_config HIDDEN_SIZE LAYERS CONTEXT
llama_config() {
	printf '{"model_type": "llama", "vocab_size": 320, "hidden_size": %d, "intermediate_size": %d, "num_hidden_layers": %d, ' "$1" $((2 * $1)) "$2"
	printf '"num_attention_heads": 2, "max_position_embeddings": %d, "tie_word_embeddings": true, "initializer_range": 0.1, "eos_token_id": 0}\n' "$3"
}

# sum_problem A B C
sum_problem() {
	printf '{"question": "%d+%d+%d?", "solution": "Step 1: %d\\nStep 2: %d\\nThe answer is: %d", "answer": %d}\n' "$1" "$2" "$3" $(($1 + $2)) $(($1 + $2 + $3)) $(($1 + $2 + $3)) $(($1 + $2 + $3))
}

# write_tiny_data DIR
write_tiny_data() {
	local i
	llama_config 32 2 128 >"$1/tiny.json"
	llama_config 48 2 512 >"$1/searcher.json"

	for i in {0..63}; do
		if ((i % 8 != i / 8)); then sum_problem $((i / 16)) $((i / 4 % 4)) $((i % 4)); fi
	done >"$1/sums.jsonl"
	for i in {0..63..9}; do
		sum_problem $((i / 16)) $((i / 4 % 4)) $((i % 4))
	done >"$1/held-out.jsonl"

	# Two-hop questions in HotpotQA's layout.
	for i in {0..23}; do
		local x=x$i y=y$((i % 3)) z=z$((i % 3 + 5))
		printf '{"question": "%s?", "answer": "%s", "supporting_facts": [["%s", 0], ["%s", 0]], ' $x $z $x $y
		printf '"context": [["%s", ["by %s"]], ["%s", ["%s %s"]]]}\n' $x $y $y $y $z
	done >"$1/hops.jsonl"

	# For a generative reward model: the second step is good if it is 3.
	for i in {0..19}; do
		printf '{"prompt": "%d?", "completions": ["Step 1: 2", "Step 2: 3"], "labels": [null, true], "rationales": ["", "0 0"]}\n' "$i"
		printf '{"prompt": "%d?", "completions": ["Step 1: 2", "Step 2: %d"], "labels": [null, false], "rationales": ["", "1 1"]}\n' "$i" $((4 + i % 5))
	done >"$1/rationales.jsonl"

	# ProcessBench's layout: the label is the index of the first wrong step, or -1.
	for i in {0..11}; do
		local label=$((i % 3 - 1)) a=$((i / 3))
		printf '{"problem": "%d+1+2?", "steps": ["Step 1: %d", "Step 2: %d"], "label": %d}\n' $a $((a + 1 + (label == 0))) $((a + 3 + (label >= 0))) $label
	done >"$1/first-errors.jsonl"

	# Unlike the built-in grader, it accepts any completion that ends in an even digit.
	cat >"$1/grader.sh" <<-'GRADER'
		sed -E 's/.*"completion":"[^"]*[02468]".*/true/; t; s/.*/false/'
	GRADER
}

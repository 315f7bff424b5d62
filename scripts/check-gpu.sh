#!/usr/bin/env bash
# Everything that needs a GPU: the kernels' trials, the whole recipe, parity, and speed beside TRL.
#
#   scripts/check-gpu.sh FULLSTEP MODEL [PAIRS...]
#
# MODEL may be "random", for random weights of Qwen2.5-0.5B's size where there is no network.
# PARTS picks among "doctor recipe parity bench", and PYTHON is an interpreter that has TRL.
set -euo pipefail
fullstep=$1 model=$2
shift 2
python=${PYTHON:-python3} device=${DEVICE:-cuda} work=${WORK:-runs/check-gpu}
wanted() { [[ " ${PARTS:-doctor recipe parity bench} " == *" $1 "* ]] && echo "== $1"; }

if wanted doctor; then
	"$fullstep" doctor --device "$device"
fi
if wanted recipe; then
	"$fullstep" demo --tiny --device "$device" --out "$work/tiny"
fi
if [ "$model" = random ]; then
	model=$work/random/final
	mkdir -p "$work"
	echo '{"model_type": "llama", "vocab_size": 151936, "hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": '"${LAYERS:-24}"',
		"num_attention_heads": 14, "num_key_value_heads": 2, "tie_word_embeddings": true, "eos_token_id": 0}' >"$work/random.json"
	"$fullstep" bench --write-pairs "$work/pairs.jsonl"
	sed 's/"chosen":/"completion":/' "$work/pairs.jsonl" >"$work/solutions.jsonl" # they teach the tokenizer
	"$fullstep" sft --device "$device" --model "$work/random.json" --data "$work/solutions.jsonl" --out "$work/random" \
		--max-steps 1 --batch-size 1 --lr 1e-6 --save-steps 0
fi
if wanted parity; then
	"$python" bench/check_peers.py --fullstep "$fullstep" --model "$model" "${@:1:1}"
fi
if wanted bench; then
	"$python" bench/compare.py --fullstep "$fullstep" --model "$model" --only lora --only all-weights --only sampling --only labelling "$@"
fi

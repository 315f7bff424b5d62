#!/usr/bin/env bash
# Has a release's build store one of everything, for the tests in compat/ to open with every later build.
#
#   scripts/pin-release.sh BINARY OUT.tar.gz
#
# Beside each folder or output NAME, the archive has NAME.args, the command with an argument on each line,
# and NAME.stdout. Paths are relative and base models have hub names, so that it works wherever it is unpacked.
set -euo pipefail

if [ $# -ne 2 ]; then
	echo "usage: $0 BINARY OUT.tar.gz" >&2
	exit 2
fi
binary=$(realpath "$1")
archive=$(realpath -m "$2")
# shellcheck source=scripts/tiny-data.sh
source "$(dirname "$0")/tiny-data.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir data finished unfinished outputs reward-models scratch
write_tiny_data data
touch -d @0 data/* # as in the archive, since an index knows its documents by their times

export HF_HUB_CACHE=hub HF_HUB_OFFLINE=1 CUDA_VISIBLE_DEVICES='' LC_ALL=C
export XLA_FLAGS=--xla_backend_optimization_level=0
machine=(--dtype f32 --memory 2)

fullstep() {
	if ! "$binary" "$@" "${machine[@]}" 2>scratch/stderr; then
		cat scratch/stderr >&2
		return 1
	fi
}

# record NAME ARGUMENT... runs a command, and keeps it and what it printed.
record() {
	echo "$1" >&2
	printf '%s\n' "${@:2}" "${machine[@]}" >"$1.args"
	fullstep "${@:2}" >"$1.stdout"
}

# interrupt NAME PATTERN ARGUMENT... kills a command as soon as a path matches the pattern.
interrupt() {
	echo "$1" >&2
	printf '%s\n' "${@:3}" --out "$1" "${machine[@]}" >"$1.args"
	"$binary" "${@:3}" --out "$1" "${machine[@]}" >/dev/null 2>scratch/stderr &
	local pid=$!
	until compgen -G "$2" >/dev/null; do
		if ! kill -0 $pid 2>/dev/null; then
			cat scratch/stderr >&2
			echo "$1 ended before it made $2" >&2
			return 1
		fi
		sleep 0.002
	done
	kill -KILL $pid
	wait $pid 2>/dev/null || true
	if [ -f "$1" ] || [ -e "$1/final" ] || [ -e "$(dirname "$2")/final" ]; then
		echo "$1 finished before it could be killed; run this again" >&2
		return 1
	fi
}

# publish FOLDER NAME puts a model in the hub's cache, as fullstep-test/NAME.
publish() {
	local repository=hub/models--fullstep-test--$2 commit=0000000000000000000000000000000000000001
	mkdir -p "$repository/refs" "$repository/snapshots"
	printf %s $commit >"$repository/refs/main"
	cp -r "$1/final" "$repository/snapshots/$commit"
}

# recipe NAME PATH ARGUMENT... stores a finished run, and the same run killed once it has made PATH.
recipe() {
	record "finished/$1" run --recipe "$1" "${@:3}" --out "finished/$1"
	interrupt "unfinished/$1" "unfinished/$1/$2" run --recipe "$1" "${@:3}"
}

tiny=fullstep-test/tiny
searcher=fullstep-test/searcher
sums=data/sums.jsonl
hops=data/hops.jsonl
short=(--max-new-tokens 32)
adapter=(--lora-rank 1 --batch-size 4)
refining=(--critique-prompt '?' --rewrite-prompt '!')
comparing=(--compare-prompt '{question}{first}?{second}')
verdicts=(--verdict-prompt '{question}{steps}')
searching=(--passages 1 --max-searches 3 --max-new-tokens 48)
from_scratch=(--lr 0.01 --batch-size 16 --prompt-template '{question}')

fullstep sft --model data/tiny.json --data $sums --max-steps 90 "${from_scratch[@]}" --out scratch/solver
fullstep sample --model scratch/solver --data $sums --samples 4 "${short[@]}" --out scratch/solutions.jsonl
fullstep sft --learn solve,refine "${refining[@]}" --model scratch/solver --data scratch/solutions.jsonl --lora-rank 0 --max-steps 60 "${from_scratch[@]}" --out scratch/tiny
publish scratch/tiny tiny
fullstep index $hops --out index
fullstep sample --draw facts --index index --passages 1 --data $hops --out scratch/facts.jsonl
fullstep sft --model data/searcher.json --data scratch/facts.jsonl --max-steps 130 "${from_scratch[@]}" --out scratch/searcher
publish scratch/searcher searcher

run=(--model "$tiny" --data "$sums" --samples 4 --sample-limit 12 --validation-size 4 --test-size 4 --max-steps 2 --save-steps 2 "${adapter[@]}")
recipe full-step-dpo dpo/checkpoint-2 "${run[@]}" "${short[@]}" --warmup on --dpo-max-steps 8 --dpo-lr 0.003
recipe math-shepherd ppo/checkpoint-2 "${run[@]}" "${short[@]}" --warmup off --label-samples 2 --ppo-max-steps 4
recipe llama-berry refine/checkpoint-2 "${run[@]}" --max-new-tokens 48 --warmup off --nodes 3 "${refining[@]}" "${comparing[@]}" --refine-max-steps 8 --refine-lr 0.003
recipe pro-step trees/pieces/0-unfinished.json --model $searcher --data $hops "${searching[@]}" "${verdicts[@]}" "${adapter[@]}" --warmup on --sft-lr 1e-5 --sft-limit 4 \
	--samples 3 --temperature 1 --iterations 6 --depth 4 --sample-limit 4 --max-steps 2 --validation-size 2 --test-size 2

interrupt unfinished/grpo unfinished/grpo/checkpoint-2 grpo --model $tiny --data $sums --samples 4 "${short[@]}" "${adapter[@]}" \
	--max-steps 5 --save-steps 2 --eval-data data/held-out.jsonl --eval-steps 2 --keep best
all_weights=(sft --model "$tiny" --data "$sums" --lora-rank 0 --lr 0.003 --max-steps 8 --save-steps 2)
interrupt unfinished/all-weights unfinished/all-weights/checkpoint-2 "${all_weights[@]}"
interrupt unfinished/samples.jsonl 'unfinished/samples.jsonl.partial/pieces/0-*.jsonl' sample --model $tiny --data $sums --limit 5 --samples 256 "${short[@]}"

# Where training samples nothing, resuming must give the metrics of a run that was never interrupted.
fullstep "${all_weights[@]}" --out scratch/all-weights
cp scratch/all-weights/metrics.jsonl unfinished/all-weights.metrics
cp finished/full-step-dpo/dpo/metrics.jsonl unfinished/full-step-dpo.metrics
cp finished/llama-berry/refine/metrics.jsonl unfinished/llama-berry.metrics

head -n 16 scratch/solutions.jsonl >data/solutions.jsonl
fullstep label --method rollout --samples 2 --model $tiny --data scratch/solutions.jsonl "${short[@]}" --out scratch/labelled.jsonl
# A rule that is easy to learn, so that no ranking hangs on rounding: the right solution ends in 3.
for i in {0..39}; do
	printf '{"question": "%d?", "completion": "The answer is: 3", "correct": true}\n' "$i"
	printf '{"question": "%d?", "completion": "The answer is: %d", "correct": false}\n' "$i" $((4 + i % 5))
done >data/threes.jsonl
fullstep pairs --kind pairwise --data data/threes.jsonl --out scratch/comparisons.jsonl
# A high rate, so that the scores are far from those of an adapter that failed to load.
reward_model=(prm --model "$tiny" --lr 0.02 --max-steps 20 "${adapter[@]}")
fullstep "${reward_model[@]}" --data scratch/labelled.jsonl --out reward-models/step >/dev/null
fullstep "${reward_model[@]}" --data data/threes.jsonl --kind outcome --head plain --out reward-models/outcome >/dev/null
fullstep "${reward_model[@]}" --data scratch/labelled.jsonl --folds 2 --out reward-models/folds >/dev/null
fullstep "${reward_model[@]}" --data scratch/comparisons.jsonl --kind pairwise "${comparing[@]}" --lora-rank 4 --batch-size 16 --lr 0.01 --max-steps 100 --out reward-models/pairwise >/dev/null
fullstep "${reward_model[@]}" --data data/rationales.jsonl --kind generative "${verdicts[@]}" --lora-rank 4 --max-steps 80 --out reward-models/generative >/dev/null
find reward-models -name 'checkpoint-*' -prune -exec rm -r {} +

# Nothing below samples, so that every processor gives these rows, apart from rounding.
for kind in step folds; do
	record outputs/$kind-reward-model score --reward-model reward-models/$kind --data data/solutions.jsonl
done
record outputs/outcome-reward-model score --reward-model reward-models/outcome --data data/threes.jsonl --limit 8
record outputs/generative-reward-model score --reward-model reward-models/generative --data data/rationales.jsonl --limit 4
record outputs/pairwise-reward-model solve --reward-model reward-models/pairwise --candidates data/threes.jsonl --limit 4 --trace outputs/pairwise-reward-model.trace
record outputs/index sample --draw facts --index index --passages 2 --data $hops --limit 6
record outputs/trajectories label --judge evidence --data finished/pro-step/sample/rows.jsonl
record outputs/value-trees pairs --kind steps --data finished/pro-step/trees/rows.jsonl
record outputs/trained-adapter logprobs --model finished/full-step-dpo --data finished/full-step-dpo/pairs/rows.jsonl --limit 4

fullstep eval --strategy sr-mcts --nodes 4 --max-new-tokens 48 --model $tiny --reward-model reward-models/pairwise --data data/held-out.jsonl --trace data/trace.jsonl >/dev/null
record finished/summarizer sft --learn summarize --summary-prompt '{question}{solutions}' --summary-size 2 --model $tiny --data data/trace.jsonl --max-steps 1 "${adapter[@]}" --out finished/summarizer

rm -r scratch
find . \( -name '*.html' -o -name README.md \) -delete
if grep -rlF -e "$work" -e "$HOME/" .; then
	echo "those files hold paths of this machine" >&2
	exit 1
fi
tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -- * | gzip -9n >"$archive"
du -h "$archive"

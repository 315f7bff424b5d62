#!/usr/bin/env bash
# Runs the same commands on tiny models with two builds of fullstep, and lists every output that differs by more than rounding.
#
#   scripts/compare-release.sh OLD_BINARY NEW_BINARY [WORKDIR]
#
# A case's files are in WORKDIR/old/CASE and WORKDIR/new/CASE. Both builds read the models and rows that the old one
# made, so one difference does not spread to later cases. The old build's results are reused on the next call.
# ONLY=REGEX compares just the cases whose names match, as in ONLY='^(ppo|grpo)'.
set -euo pipefail

if [ $# -lt 2 ] || [ $# -gt 3 ]; then
	echo "usage: $0 OLD_BINARY NEW_BINARY [WORKDIR]" >&2
	exit 2
fi
scripts=$(dirname "$(realpath "$0")")
old_binary=$(realpath "$1")
new_binary=$(realpath "$2")
work=$(realpath -m "${3:-$(mktemp -d)}")
mkdir -p "$work"/{old,new,data}

export HF_HUB_OFFLINE=1 CUDA_VISIBLE_DEVICES='' LC_ALL=C
export XLA_FLAGS=${XLA_FLAGS---xla_backend_optimization_level=0} # most of the time goes to compiling

# shellcheck source=scripts/tiny-data.sh
source "$scripts/tiny-data.sh"
write_tiny_data "$work/data"

# The key covers the old build, the data and every command so far, since a case may read any earlier one's files.
key=$({ cat "$old_binary" "$work"/data/*; echo "$XLA_FLAGS"; } | sha256sum)
compared=0

# The cases that may differ from 5e8d889, with the reason.
special_tokens="the grader leaves out a special token that is spelled in an answer"
critiques="a critique now quotes the wrong step, so the refiner learns from other examples"
rounding_grows="Adam magnifies rounding past the tolerance"
declare -A intended=(
	[sft-refine]=$critiques
	[run-llama-berry]=$critiques
	[sft-search]=$rounding_grows
	[prm-pairwise]=$rounding_grows
	[solve-vote]=$special_tokens
	[eval-vote]=$special_tokens
	[eval-vote-confidence]=$special_tokens
	[inspect-labels]="it lists the rows that sft would leave out"
	[grpo-passes]="groups with no signal are not run, which changes the rounding"
)
failed=()

# run_side SIDE BINARY CASE ARGUMENT...
run_side() {
	local dir=$work/$1/$3 binary=$2
	shift 3
	rm -rf "$dir"
	mkdir "$dir"
	if [[ $1 == run || $1 == demo ]]; then # a folder that 5e8d889 began keeps that release's recipes
		mkdir "$dir/out"
		echo '{"format": 1, "fixed": {"verb": "run"}}' >"$dir/out/stage.json"
	fi
	if [[ $1 == export && $binary == "$new_binary" ]]; then # 5e8d889 left the chat template as it was
		set -- "$@" --no-built-in-prompt
	fi
	# --memory is fixed because batch sizes, and so rounding, otherwise follow what is free.
	(cd "$dir" && "$binary" "$@" --dtype f32 --memory 2 >stdout 2>stderr </dev/null)
}

# outputs DIR lists the files that must agree. The others hold prose, settings, clock times or a search engine's segments.
outputs() {
	(cd "$1" && find . -type f \
		! -name README.md ! -name config.yaml ! -name stage.json ! -name '*.html' ! -name '*tfevents*' \
		! -name '*.checksum' ! -name 'grader-*' ! -name completions.jsonl ! -name model.safetensors.index.json ! -name changes.jsonl ! -path '*/changes/*' ! -name stderr ! -name key ! -name '.lock' ! -name '*.bolt' ! -name '*.zap')
}

# comparable FILE prints the part of a file that must agree.
comparable() {
	case $1 in
	*/results.json) python3 -c '
import json, sys
results = json.load(open(sys.argv[1]))
results.pop("notes", None)
results.pop("final", None)
results.pop("summary", None)
print(json.dumps(results, indent=1))' "$1" ;;
	*/metrics.jsonl) sed -E 's/"(entropy|eval_entropy|eval_completions\/[a-z_]+)":[^,]*,//g' "$1" ;; # which 5e8d889 did not log
	*/fullstep.json) grep -vE '"(thinking|conversational)"' "$1" ;;
	*/index.json) grep -v '"origin"' "$1" ;; # a hash of the documents' modification times
	*/stdout) if [ "$(head -c 1 "$1")" = "{" ]; then sed '/"first_error_by_largest_drop": {/,/}/d' "$1" | without_new_fields; else figures "$1"; fi ;;
	*.jsonl) without_new_fields <"$1" ;;
	*) cat "$1" ;;
	esac
}

# without_new_fields removes from JSON what 5e8d889 did not report of a search.
without_new_fields() {
	sed -zE 's/,\s*"(mended|broken)": ?[0-9]+//g; s/,\s*"gain_over_best_of_n": \{[^}]*\}//'
}

# figures FILE keeps the numbers and quoted text of a report, whose wording is free to change.
figures() {
	grep -vE '^(note:|result:|The model is|Try it:|Export it:) ' "$1" | grep -oE '"([^"\\]|\\.)*"|[0-9]+(\.[0-9]+)?' || true
}

# differences CASE prints how the two sides' outputs differ.
differences() {
	local old=$work/old/$1 new=$work/new/$1 file kind difference
	{ outputs "$old"; outputs "$new"; } | sort -u | while read -r file; do
		if [ ! -f "$new/$file" ]; then
			echo "    missing: $file"
		elif [ ! -f "$old/$file" ]; then
			echo "    extra: $file"
		elif ! cmp -s "$old/$file" "$new/$file"; then
			kind=$([[ $file == *.safetensors ]] && echo safetensors || echo text)
			difference=$(python3 "$scripts/within_rounding.py" "$kind" <(comparable "$old/$file") <(comparable "$new/$file") || echo "it could not be compared")
			if [ -n "$difference" ]; then
				echo "    differs: $file: $difference"
			fi
		fi
	done
}

# check CASE ARGUMENT... runs one command with both builds.
check() {
	local name=$1 started=$SECONDS problems
	key=$(echo "$key $*" | sha256sum)
	if [ "$(cat "$work/old/$name/key" 2>/dev/null)" != "$key" ]; then
		if ! run_side old "$old_binary" "$@"; then
			echo "FAIL $name: the old build failed: $(tail -n 3 "$work/old/$name/stderr")"
			failed+=("$name")
			return
		fi
		echo "$key" >"$work/old/$name/key"
	fi
	if ! [[ $name =~ ${ONLY:-.} ]]; then
		return
	fi
	compared=$((compared + 1))
	if run_side new "$new_binary" "$@"; then
		problems=$(differences "$name")
	else
		problems="    the new build failed: $(tail -n 3 "$work/new/$name/stderr")"
	fi
	if [ -z "$problems" ]; then
		echo "ok   $name ($((SECONDS - started)) s)"
	elif [[ -v "intended[$name]" && $problems != *"the new build failed"* ]]; then
		printf 'note %s: %s\n%s\n' "$name" "${intended[$name]}" "$problems"
	else
		printf 'FAIL %s\n%s\n' "$name" "$problems"
		failed+=("$name")
	fi
}

# mixed CASE FILE stops the comparison if a model is too weak or too strong to exercise the cases that read its samples.
mixed() {
	local rows=$work/old/$1/$2
	if ! grep -q '"correct":true' "$rows" || ! grep -q '"correct":false' "$rows"; then
		echo "$rows needs both right and wrong samples; change how long its model is trained" >&2
		exit 1
	fi
}

# Paths are relative to a case's folder, and so the same on both sides.
data=../../data
from=../../old
sums=$data/sums.jsonl
hops=$data/hops.jsonl
base=$from/sft-scratch/out
solutions=$from/sample/rows.jsonl
labelled=$from/label-rollout-soft/rows.jsonl
scored=$from/score-step/rows.jsonl
pairs=$from/pairs/rows.jsonl
prm=$from/prm-step/out
pairwise=$from/prm-pairwise/out
refiner=$from/sft-refine/out
short=(--max-new-tokens 32)
brief=(--max-steps 3 --batch-size 4 --lora-rank 4 --lr 0.003 --out out)
refining=(--critique-prompt '?' --rewrite-prompt '!' --summary-prompt '{question}{solutions}' --summary-size 2)
comparing=(--compare-prompt '{question}{first}?{second}')
verdicts=(--verdict-prompt '{question}{steps}')

check sft-scratch sft --model $data/tiny.json --data $sums --max-steps 90 --batch-size 16 --lr 0.01 --prompt-template '{question}' --out out
check sft-lora sft --model $base --data $sums --eval-data $data/held-out.jsonl --eval-steps 1 --keep best --save-steps 2 "${brief[@]}"
check export export --model $from/sft-lora/out --out out

check sample sample --model $base --data $sums --samples 4 "${short[@]}" --out rows.jsonl
mixed sample rows.jsonl
check sample-first sample --model $base --data $sums --limit 24 --samples 6 --first-samples 3 --top-k 8 --top-p 0.95 --seed 3 "${short[@]}"
check sample-stand-in sample --model $from/sft-lora/out --data $sums --samples 2 --stand-in --shard 1/2 "${short[@]}"
check sample-grader sample --model $base --data $sums --limit 16 --samples 4 --grader "sh $data/grader.sh" "${short[@]}"
check grade grade --data $solutions
check grade-grader grade --data $solutions --grader "sh $data/grader.sh"

check label-outcome label --data $solutions
check label-rollout-soft label --method rollout --labels soft --model $base --data $solutions --samples 4 "${short[@]}" --out rows.jsonl
check label-rollout-hard label --method rollout --model $base --data $solutions --limit 48 --samples 4 "${short[@]}"
check label-bisect label --method bisect --model $base --data $solutions --limit 48 --samples 4 "${short[@]}"

check prm-step prm --model $base --data $labelled --epochs 2 --lr 0.003 --out out
check prm-outcome prm --kind outcome --model $base --data $labelled "${brief[@]}"
check prm-folds prm --folds 2 --head plain --labels hard --model $base --data $labelled "${brief[@]}"
check prm-generative prm --kind generative "${verdicts[@]}" --model $base --data $data/rationales.jsonl --lora-rank 0 --lr 0.01 --max-steps 60 --out out
for kind in step outcome folds; do
	check score-$kind score --reward-model $from/prm-$kind/out --data $solutions --out rows.jsonl
done
check score-generative score --reward-model $from/prm-generative/out --data $solutions --limit 16

check pairs pairs --data $scored --out rows.jsonl
check pairs-hard pairs --data $scored --select hard --top 1
check pairs-late pairs --data $scored --select late --top 1
check pairs-unscored pairs --data $solutions
check pairs-step-dpo pairs --kind step-dpo --data $labelled --out rows.jsonl
check pairs-pairwise pairs --kind pairwise --data $solutions --out rows.jsonl
check prm-pairwise prm --kind pairwise "${comparing[@]}" --model $base --data $from/pairs-pairwise/rows.jsonl --lora-rank 0 --max-steps 20 --lr 0.003 --out out
check logprobs logprobs --model $base --data $pairs --per-token --out rows.jsonl
check inspect-pairs inspect --model $base --data $pairs
check inspect-labels inspect --model $base --data $labelled

for loss in dpo ipo hinge sigmoid-norm; do
	check dpo-$loss dpo --loss $loss --model $base --data $pairs "${brief[@]}"
done
check dpo-step dpo --loss step --model $base --data $from/pairs-step-dpo/rows.jsonl "${brief[@]}"
check dpo-full-step dpo --loss full-step --nll-weight 1 --model $base --data $pairs "${brief[@]}"
check dpo-softmax dpo --loss full-step --step-weights softmax --gamma 2 --model $base --data $pairs "${brief[@]}"
check dpo-released dpo --loss full-step --step-weights released --model $base --data $pairs "${brief[@]}"
check dpo-reference-rows dpo --reference rows --label-smoothing 0.1 --model $base --data $from/logprobs/rows.jsonl "${brief[@]}"

for verb in grpo ppo; do
	policy=(--model "$base" --data "$sums" --samples 4 "${short[@]}")
	check $verb $verb "${policy[@]}" --eval-data $data/held-out.jsonl --eval-steps 2 --keep best --save-steps 2 "${brief[@]}"
	check $verb-passes $verb "${policy[@]}" --passes 2 --mini-batches 2 --beta 0 --grader "sh $data/grader.sh" "${brief[@]}"
	check $verb-outcome $verb "${policy[@]}" --reward-model $from/prm-outcome/out --rewards outcome "${brief[@]}"
	check $verb-steps $verb "${policy[@]}" --reward-model $prm --rewards steps --passes 2 --mini-batches 2 "${brief[@]}"
	check $verb-lowest $verb "${policy[@]}" --reward-model $prm --rewards lowest --answer-weight 1 --eval-data $data/held-out.jsonl "${brief[@]}"
done

check sft-refine sft --learn solve,refine "${refining[@]}" --model $base --data $solutions --lora-rank 0 --max-steps 80 --batch-size 16 --lr 0.01 --out out
for verb in solve eval; do
	problems=(--data "$data/held-out.jsonl" --samples 4 --out rows.jsonl)
	rewriting=(--model "$refiner" --nodes 4 --max-new-tokens 64 --trace trace.jsonl)
	check $verb-greedy $verb --strategy greedy --model $base "${problems[@]}" "${short[@]}"
	check $verb-vote $verb --strategy vote --model $base "${problems[@]}" "${short[@]}"
	check $verb-best-of-n $verb --strategy best-of-n --aggregate product --model $base --reward-model $prm "${problems[@]}" "${short[@]}"
	check $verb-weighted-vote $verb --strategy weighted-vote --model $base --reward-model $prm "${problems[@]}" "${short[@]}"
	check $verb-beam $verb --strategy beam --model $base --reward-model $prm "${problems[@]}" "${short[@]}"
	check $verb-borda $verb --strategy borda --model $base --reward-model $pairwise "${problems[@]}" "${short[@]}"
	check $verb-self-refine $verb --strategy self-refine "${rewriting[@]}" --reward-model $pairwise --compare insert "${problems[@]}"
	check $verb-sr-mcts $verb --strategy sr-mcts "${rewriting[@]}" --reward-model $pairwise "${problems[@]}"
	check $verb-candidates $verb --candidates $scored --out rows.jsonl
done
check solve-candidates-borda solve --candidates $solutions --limit 8 --reward-model $pairwise --compare insert
check solve-step-rewards-tree solve --strategy sr-mcts "${rewriting[@]}" --reward-model $prm --token-budget 300 "${problems[@]}"
check solve-self-score solve --strategy sr-mcts "${rewriting[@]}" --score-prompt '#' "${problems[@]}"
check eval-vote-confidence eval --strategy vote --vote-confidence 0.9 --model $base "${problems[@]}" --samples 16 --against $from/eval-greedy/rows.jsonl "${short[@]}"
check eval-grader eval --strategy vote --grader "sh $data/grader.sh" --model $base "${problems[@]}" "${short[@]}"
check eval-first-errors eval --reward-model $prm --data $data/first-errors.jsonl
check sft-summarize sft --learn summarize --model $refiner --data $from/eval-sr-mcts/trace.jsonl --lora-rank 0 --max-steps 10 --lr 0.003 --out out
check eval-summarize eval --strategy sr-mcts --summarize "${rewriting[@]}" --model $from/sft-summarize/out --reward-model $pairwise "${problems[@]}"

searcher=$from/sft-search/out
search_prm=$from/prm-trajectories/out
searching=(--passages 1 --max-searches 3 --max-new-tokens 48)
retrieving=(--index "$from/index/out" "${searching[@]}")
check index index $hops --out out
check sample-facts sample --draw facts --data $hops "${retrieving[@]}" --out rows.jsonl
check sft-search sft --model $data/searcher.json --data $from/sample-facts/rows.jsonl --max-steps 130 --batch-size 18 --lr 0.01 --prompt-template '{question}' --out out
check inspect-trajectories inspect --model $searcher --data $from/sample-facts/rows.jsonl
check sample-trajectories sample --model $searcher --data $hops --samples 3 --temperature 1 "${retrieving[@]}" --out rows.jsonl
mixed sample-trajectories rows.jsonl
check label-evidence label --judge evidence --data $from/sample-trajectories/rows.jsonl --out rows.jsonl
check prm-trajectories prm --kind generative "${verdicts[@]}" --model $searcher --data $from/label-evidence/rows.jsonl "${brief[@]}"
check sample-trees sample --draw trees --model $searcher --reward-model $search_prm --data $hops --limit 4 --temperature 1 --iterations 8 --depth 4 "${retrieving[@]}" --out rows.jsonl
check pairs-steps pairs --kind steps --data $from/sample-trees/rows.jsonl
check ask ask --model $searcher "${retrieving[@]}" 'x1?' 'x5?'
check ask-vote ask --strategy vote --model $searcher --data $hops --limit 6 --samples 3 "${retrieving[@]}"
check ask-best-of-n ask --strategy best-of-n --model $searcher --reward-model $search_prm --data $hops --limit 2 --samples 3 "${retrieving[@]}"
check eval-index eval --model $searcher --data $hops "${retrieving[@]}" --out rows.jsonl
check eval-index-weighted-vote eval --no-baselines --model $searcher --reward-model $search_prm --data $hops --limit 3 --samples 3 "${retrieving[@]}" --out rows.jsonl

recipe=(--data "$sums" --lora-rank 4 --samples 4 --batch-size 4 --max-steps 3 --out out)
check run-full-step-dpo run --model $base --warmup on "${recipe[@]}" "${short[@]}"
check run-dpo-rounds run --model $base --warmup auto --loss dpo --rounds 2 "${recipe[@]}" "${short[@]}"
check run-math-shepherd run --recipe math-shepherd --model $base --warmup off --label-samples 2 "${recipe[@]}" "${short[@]}"
check run-grpo-bisect-rounds run --recipe math-shepherd --reinforce grpo --label-method bisect --rounds 2 --model $base --warmup off --label-samples 2 "${recipe[@]}" "${short[@]}"
check run-llama-berry run --recipe llama-berry --model $refiner --warmup off --nodes 3 --max-new-tokens 48 "${refining[@]}" "${comparing[@]}" "${recipe[@]}"
check run-pro-step run --recipe pro-step --model $searcher --data $hops "${searching[@]}" "${verdicts[@]}" --warmup on --sft-lr 1e-5 --lora-rank 4 \
	--samples 3 --temperature 1 --iterations 8 --depth 4 --sample-limit 6 --max-steps 2 --validation-size 4 --test-size 4 --out out
check run-demo demo --tiny --problems 40 --validation-size 4 --test-size 4 --max-steps 2 --batch-size 4 --samples 2 --stand-in --max-new-tokens 8 --out out

if [ ${#failed[@]} -gt 0 ]; then
	echo "${#failed[@]} cases failed: ${failed[*]}"
	echo "their files are in $work/old and $work/new"
	exit 1
fi
echo "all $compared cases agree or differ as noted, in $SECONDS s"

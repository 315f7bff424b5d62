package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"fullstep/checkpoints"
)

const tinyConfig = `{"model_type": "llama", "vocab_size": 320, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2,
	"num_attention_heads": 2, "max_position_embeddings": 128, "tie_word_embeddings": true, "initializer_range": 0.1, "eos_token_id": 0}`

// The tiny model's context has no room for long completions, or for the default prompts' English.
const (
	shortCompletions   = "--max-new-tokens 32"
	shortRefinePrompts = "--critique-prompt ? --rewrite-prompt ! --summary-prompt {question}{solutions} --summary-size 2"
	shortComparePrompt = "--compare-prompt {question}{first}?{second}"
)

// fixture returns a function that gives the path of a file or folder which all the tests share, and none may change.
// The first test to ask builds it, and the others wait for that.
func fixture(name string, build func(t testing.TB, path string)) func(testing.TB) string {
	var once sync.Once
	var built bool
	return func(t testing.TB) string {
		t.Helper()
		path := filepath.Join(fixturesDir, name)
		once.Do(func() {
			build(t, path)
			built = true
		})
		require.True(t, built, "the fixture %s failed in the first test that asked for it", name)
		return path
	}
}

// sumProblems are 64 small sums, each with a reference solution of two steps.
var sumProblems = fixture("sums.jsonl", func(t testing.TB, path string) {
	const row = `{"question": "%d+%d+%d?", "solution": "Step 1: %d\nStep 2: %d\nThe answer is: %[5]d", "answer": %d, "index": %d}` + "\n"
	var rows string
	for i := range 64 {
		a := i / 16
		b := i / 4 % 4
		c := i % 4
		rows += fmt.Sprintf(row, a, b, c, a+b, a+b+c, a+b+c, i)
	}
	writeAt(t, path, rows)
})

// tinyModel has had enough SFT to get some of the sums right.
var tinyModel = fixture("base", func(t testing.TB, path string) {
	succeed(t, "sft --model", write(t, "tiny.json", tinyConfig), "--data", sumProblems(t), "--out", path,
		"--max-steps 90 --batch-size 16 --lr 0.01 --prompt-template {question}")
	require.DirExists(t, filepath.Join(path, "final"))
})

// sampledSolutions are four of the tiny model's solutions to each sum.
var sampledSolutions = fixture("solutions", func(t testing.TB, path string) {
	succeed(t, "sample --model", tinyModel(t), "--data", sumProblems(t), "--samples 4", shortCompletions, "--out", path)
})

// labelledSolutions are the sampled solutions, with soft step labels from roll-outs.
var labelledSolutions = fixture("labelled", func(t testing.TB, path string) {
	succeed(t, "label --method rollout --labels soft --model", tinyModel(t), "--data", sampledSolutions(t), shortCompletions, "--out", path)
})

// processRewardModel is trained on the labelled solutions.
var processRewardModel = fixture("prm", func(t testing.TB, path string) {
	succeed(t, "prm --model", tinyModel(t), "--data", labelledSolutions(t), "--epochs 2 --lr 0.003 --out", path)
	require.DirExists(t, filepath.Join(path, "final"))
})

// refinerModel is the tiny model, trained to critique and rewrite solutions.
var refinerModel = fixture("refiner", func(t testing.TB, path string) {
	succeed(t, "sft --learn solve,refine --model", tinyModel(t), "--data", sampledSolutions(t), shortRefinePrompts,
		"--lora-rank 0 --max-steps 80 --batch-size 16 --lr 0.01 --out", path)
	require.DirExists(t, filepath.Join(path, "final"))
})

// pairwiseComparisons each have two solutions, of which the better is the one that ends in 3.
var pairwiseComparisons = fixture("comparisons", func(t testing.TB, path string) {
	var rows []string
	for i := range 60 {
		rows = append(rows,
			fmt.Sprintf(`{"question": "%d?", "completion": "The answer is: 3", "correct": true}`, i),
			fmt.Sprintf(`{"question": "%d?", "completion": "The answer is: %d", "correct": false}`, i, 4+i%5))
	}
	succeed(t, "pairs --kind pairwise --data", write(t, "graded.jsonl", rows...), "--out", path)
})

// pairwiseRewardModel is trained on the pairwise comparisons.
var pairwiseRewardModel = fixture("pairwise-prm", func(t testing.TB, path string) {
	succeed(t, "prm --kind pairwise --model", tinyModel(t), "--data", pairwiseComparisons(t), shortComparePrompt,
		"--lora-rank 0 --epochs 10 --lr 0.005 --out", path)
	require.DirExists(t, filepath.Join(path, "final"))
})

// twoHopQuestions are 24 questions in HotpotQA's form.
var twoHopQuestions = fixture("hops.jsonl", func(t testing.TB, path string) {
	const row = `{"question": "x%d?", "answer": "z%[3]d", "supporting_facts": [["x%[1]d", 0], ["y%[2]d", 0]], ` +
		`"context": [["x%[1]d", ["by y%[2]d"]], ["y%[2]d", ["y%[2]d z%[3]d"]]]}` + "\n"
	var rows string
	for i := range 24 {
		rows += fmt.Sprintf(row, i, i%3, i%3+5)
	}
	writeAt(t, path, rows)
})

// twoHopIndex holds the two-hop questions' paragraphs.
var twoHopIndex = fixture("index", func(t testing.TB, path string) {
	succeed(t, "index", twoHopQuestions(t), "--out", path)
})

// retrievalModel is a tiny model that has begun to learn to search that index.
var retrievalModel = fixture("agent", func(t testing.TB, path string) {
	trajectories := filepath.Join(fixturesDir, "trajectories")
	succeed(t, "sample --draw facts --passages 1 --index", twoHopIndex(t), "--data", twoHopQuestions(t), "--out", trajectories)
	config := strings.NewReplacer(
		`"max_position_embeddings": 128`, `"max_position_embeddings": 512`,
		`"hidden_size": 32`, `"hidden_size": 48`,
	).Replace(tinyConfig)
	succeed(t, "sft --model", write(t, "tiny.json", config), "--data", trajectories, "--out", path,
		"--max-steps 130 --batch-size 18 --lr 0.01 --prompt-template {question}")
	require.DirExists(t, filepath.Join(path, "final"))
})

// copyOfTinyModel is a folder of the tiny model's files that a test may change.
func copyOfTinyModel(t testing.TB) string {
	dir := tempPath(t, "model")
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(tinyModel(t), "final"))))
	return dir
}

// tokenClassifier saves the tiny model as transformers saves a token classifier.
// Every class has the same weights, so the logits differ only by these biases.
func tokenClassifier(t testing.TB, biases ...float64) string {
	const hiddenSize = 32
	var entries []checkpoints.Entry
	add := func(name string, tensor checkpoints.Tensor) {
		load := func() (checkpoints.Tensor, error) { return tensor, nil }
		entries = append(entries, checkpoints.Entry{Name: name, DType: tensor.DType, Shape: tensor.Shape, Load: load})
	}
	weights, err := checkpoints.Open(filepath.Join(tinyModel(t), "final"))
	require.NoError(t, err)
	for _, name := range weights.Names() {
		tensor, err := weights.Read(name)
		require.NoError(t, err)
		add(name, tensor)
	}
	require.NoError(t, weights.Close())
	classes := len(biases)
	add("score.weight", checkpoints.FromFloats(checkpoints.F32, slices.Repeat([]float64{0.5}, classes*hiddenSize), classes, hiddenSize))
	add("score.bias", checkpoints.FromFloats(checkpoints.F32, biases, classes))

	dir := copyOfTinyModel(t)
	require.NoError(t, checkpoints.Write(filepath.Join(dir, "model.safetensors"), entries))
	config := strings.Replace(tinyConfig, `"tie_word_embeddings": true`, `"architectures": ["LlamaForTokenClassification"]`, 1)
	writeAt(t, filepath.Join(dir, "config.json"), config)
	return dir
}

// sumPairs has 11 preference pairs of uneven lengths, so batches of 5 end with one that leaves most workers nothing.
func sumPairs(t testing.TB) string {
	const row = `{"prompt": "%d+1+1?", "chosen": "Step 1: %d\nStep 2: %d", "rejected": "Step 1: %s"}`
	var rows []string
	for i := range 11 {
		rows = append(rows, fmt.Sprintf(row, i/2, i/2+1, i/2+2, strings.Repeat("7", 1+i)))
	}
	return write(t, "pairs.jsonl", rows...)
}

// recipeFlags run one round of a recipe on the sums in a few seconds.
func recipeFlags(t testing.TB, out string) []any {
	return []any{adaptiveFlags(t, out), "--rounds 1 --keep last"}
}

// adaptiveFlags leave the rounds and the result to the recipe.
func adaptiveFlags(t testing.TB, out string) []any {
	return []any{"--model", tinyModel(t), "--data", sumProblems(t), "--out", out,
		"--warmup on --lora-rank 4 --samples 6 --max-new-tokens 32 --batch-size 4 --max-steps 12 --save-steps 3"}
}

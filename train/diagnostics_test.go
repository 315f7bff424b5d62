package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBenchMeasuresEachKindOfWork(t *testing.T) {
	t.Parallel()
	model := tinyModel(t)
	assert.Contains(t, stdoutOf(t, "bench --model", model, "--limit 3 --max-length 2000"), `"count": 3,`)
	assert.Contains(t, stdoutOf(t, "bench sample --model", model, "--samples 3 --max-new-tokens 5 --kernels off"), `"count": 15,`)
	pair := write(t, "pairs.jsonl", `{"question": "1+1+1?", "chosen": "a\nb\n3", "rejected": "a\n4"}`)
	labelling := summary[struct{ Prefixes [][]int }](t, "bench label --model", model, "--data", pair)
	assert.Len(t, labelling.Prefixes, 2)
	assert.Contains(t, stdoutOf(t, "bench grade --limit 3"), `"count": 6,`)
}

func TestDoctorFindsTheKernelsRight(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `tree-attention .* right,|kernels +none`, stdoutOf(t, "doctor"))
}

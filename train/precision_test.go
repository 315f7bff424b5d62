package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/cpu"
)

func TestARunInInt16SaysSoAndDoesNotGoOnInF32(t *testing.T) {
	if !cpu.X86.HasAVX2 {
		t.Skip("this processor has no kernels")
	}
	out := tempPath(t, "run")
	sft := []any{"sft --max-steps 1 --model", tinyModel(t), "--data", sumProblems(t), "--out", out}
	assert.Contains(t, succeed(t, append(sft, "--dtype int16")...).stderr.String(), "int16 matmuls")
	assert.Contains(t, read(t, out, "config.yaml"), "dtype: int16")
	assert.Contains(t, refuse(t, append(sft, "--dtype f32")...), `--dtype was "int16" and is now "f32"`)
	assert.Contains(t, refuse(t, append(sft, "--dtype bf16")...), `--dtype was "int16" and is now "bf16"`)
	succeed(t, "export --dtype int16 --model", out, "--out", tempPath(t, "exported"))
	assert.Contains(t, succeed(t, append(sft, "--dtype int16 --kernels off")...).stderr.String(), "f32 matmuls, no kernels")
}

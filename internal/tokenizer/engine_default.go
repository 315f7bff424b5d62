//go:build !hftokenizers

package tokenizer

var newEngine = newNativeEngine

// Engine names the tokenizer in this build.
const Engine = "Go, for the BPE kinds"

//go:build !hftokenizers

package tokenizer

var newEngine = newNativeEngine

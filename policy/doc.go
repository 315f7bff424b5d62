// Package policy opens a language model by name, and generates text with it.
//
// A [Source] names a model: on the hub, in a folder, or as the result of a run. Resolving it gives a
// [Checkpoint]: the configuration, the tokenizer and the prompt that the model was trained with. Weights
// are loaded only when something needs them, so finished work is reused without that.
//
// A [Policy] is a checkpoint with a [Generator], which is the local [Model] or an OpenAI-compatible
// server. Everything that samples goes through that one interface, so a test can put a fake in its place.
//
//	machine := policy.DefaultMachine()
//	defer machine.Close()
//	p, err := policy.Open(ctx, machine, policy.Source{Model: "HuggingFaceTB/SmolLM2-135M-Instruct"}, policy.Serving{})
//	…
//	defer p.Close()
//	groups, err := p.Sample(ctx, problems, policy.DefaultDecoding(), seed)
//
// Here and in the other packages, a settings struct is also the command's flags: the field MaxNewTokens
// is --max-new-tokens, and errors call it that. Its Default function gives the command's defaults.
package policy

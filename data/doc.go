// Package data turns a user's files into token ids. It knows nothing of tensors.
//
// There are three layers, and each can be used without the next.
//
// A [Row] is one JSON object with its place in a file. It keeps every column in order, so a verb
// can add one with [Row.With] and hand the rest on untouched. [ReadRows] and [WriteRows] move rows.
// An [Input] names a file or a hub data set, and [Read] parses all of it before any work starts.
//
// A record is what a row means: a [Problem], a [Solution] or a [Pair], each made of a [Prompt] and
// responses. The parsers accept TRL's columns and those of the common data sets, and their errors
// name the file and line. A [Response] is a list of steps that rejoin to its exact text;
// a [StepRule] cuts text that does not come with its own. [Standardize] gives the rows of published
// data sets these columns.
//
// A [Sample] is the record that flows from sampling to the loss: a solution, to which a verifier adds a
// [Verdict], a labeller its steps' labels and a reward model their rewards. [Sample.VerifiedRow] writes
// one as its problem's row, and [ParseSample] reads the solution back. [Prompt.ID] names a problem,
// the same in every file and release.
//
// An [Encoder] turns a prompt and a response into a [Sequence]: the ids, where the trained ones
// start, and where each step ends. Training, scoring and search all use it, so they agree on what a
// step is, and nothing looks for a marker in the ids afterwards.
//
//	IDs   prompt … prefix │ step 0 … │ step 1 … end token, template's tail │
//	                    Start   StepEnds[0]     └──────── Closing ────────┘ StepEnds[1]
package data

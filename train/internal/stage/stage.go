// Package stage has the verbs that turn files into files. Each is a struct of flags, whose Run method
// reads the input, calls the library and writes the result, resumably. The command parses flags into one
// and runs it; a recipe fills several and chains them.
//
// The methods themselves are in the packages policy, prm, solve and rag. The training verbs are the
// structs of packages trainer and rl.
package stage

import (
	"encoding/json"
	"io"

	"fullstep/policy"
)

// Batching bounds the memory of a verb that only runs a model forward.
type Batching struct {
	MicroBatchTokens int `free:"" min:"0" placeholder:"N" help:"Distinct tokens computed at once (default: what suits the device)."`
}

// How much work is done between saves.
const (
	rowsPerPiece    = 1024 // that a model only reads
	queriesPerPiece = 128  // to a teacher
	roundsPerPiece  = 16   // a search samples a little in each round, so its pieces have this many times fewer samples
)

// samplesPerPiece is many batches long, because a piece's last samples leave rows idle.
func samplesPerPiece(p *policy.Policy) int {
	if local := p.Local(); local != nil && local.Device.IsGPU() {
		return 4096 * len(local.Device.All())
	}
	return 1024
}

// PrintJSON writes a verb's summary.
func PrintJSON(stdout io.Writer, summary any) error {
	encoder := json.NewEncoder(stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(summary)
}

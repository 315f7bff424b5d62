// Command loss is fullstep with one more preference loss: SimPO (arXiv 2405.14734), which needs no reference model.
//
//	go run ./examples/loss dpo --loss simpo --beta 2 --model HuggingFaceTB/SmolLM2-135M-Instruct --data pairs.jsonl --out runs/simpo
package main

import (
	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/loss"
	"fullstep/train/cli"
)

// targetMargin is SimPO's γ: by how much the chosen side is to win.
const targetMargin = 0.5

// simPO is −log σ(β·(mean log π(chosen) − mean log π(rejected)) − γ). It is a graph of log-probabilities
// with one value for each pair; the trainer differentiates it, and takes the gradient on through the model.
var simPO = loss.Preference{
	Name:          "simpo",
	Help:          "length-normalised, with a target margin and no reference",
	ReferenceFree: true,
	Value: func(chosen, rejected loss.Response, beta float64) *graph.Node {
		lead := graph.Sub(loss.MeanNLL(rejected), loss.MeanNLL(chosen))
		return graph.Softplus(graph.AddScalar(graph.MulScalar(lead, -beta), targetMargin))
	},
}

func main() { cli.Main(cli.Loss(simPO)) }

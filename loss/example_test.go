package loss_test

import (
	"context"
	"fmt"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/loss"
)

// Training starts with the policy equal to the reference. There DPO is log 2, and its gradient
// is −β/2 on each chosen token and +β/2 on each rejected one.
func ExampleDPO() {
	d, err := device.Open(context.Background(), "cpu", device.F32)
	if err != nil {
		panic(err)
	}
	defer d.Close()

	// One pair of responses, of two tokens each.
	inputs := []*device.Buffer{d.Floats([]float64{-1, -2}, 1, 2), d.Floats([]float64{-3, -1}, 1, 2)}
	defer device.Free(inputs...)
	results := d.Run(device.Name{Program: "dpo"}, inputs, func(in []*graph.Node) []*graph.Node {
		response := func(logProbs *graph.Node) loss.Response {
			return loss.Response{LogProbs: logProbs, Reference: graph.StopGradient(logProbs), Mask: graph.OnesLike(logProbs)}
		}
		const beta = 0.1
		value := graph.ReduceAllSum(loss.DPO(response(in[0]), response(in[1]), beta))
		gradients := graph.Gradient(value, in[0], in[1])
		return []*graph.Node{value, gradients[0], gradients[1]}
	})
	defer device.Free(results...)

	fmt.Printf("loss %.3f, chosen %.2f, rejected %.2f\n", results[0].Floats()[0], results[1].Floats(), results[2].Floats())
	// Output: loss 0.693, chosen [-0.05 -0.05], rejected [0.05 0.05]
}

func ExampleStepWeights() {
	fmt.Printf("%.2f\n", loss.StepWeights([]float64{0.9, 0.8, 0.1}, -2)) // a wrong solution is blamed most where its reward fell
	// Output: [0.42 0.51 2.07]
}

// With outcome rewards, every token of a sample has the same advantage: its reward, normalized within the group.
func ExampleGroupAdvantages() {
	row := data.Sequence{IDs: []int32{1, 2, 3}, Start: 1, StepEnds: []int{3}} // a prompt of one token, and a response of two
	group := []loss.Episode{
		{Row: row, Rewards: []float64{1}},
		{Row: row, Rewards: []float64{0}},
		{Row: row, Rewards: []float64{0}},
	}
	fmt.Printf("%.2f\n", loss.GroupAdvantages(group))
	// Output: [[1.15 1.15] [-0.58 -0.58] [-0.58 -0.58]]
}

package kernels

import (
	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
)

// Past is tokens that an earlier pass has read, from which a tree's roots may go on. They are a forest too.
type Past[T any] struct {
	Keys, Values T // [k, h, d]
	Depths, Ends T // [k]
	Anchors      T // [t]: each of the tree's tokens' nearest ancestor here, or −1
}

// TreeAttentionAfter is [TreeAttention] for tokens that also see their ancestors in past. It has no backward pass.
func TreeAttentionAfter(past Past[*Node], tree Tree, query, key, value *Node) *Node {
	if hasEvenRows(query) && onCPU(query, treeAttentionName) {
		attended, _ := cpuTreeAttention(tree, query, key, value, Narrow(past.Keys), Narrow(past.Values), past.Ends, past.Anchors)
		return attended
	}
	ofQuery := func(x *Node) *Node { return Reshape(x, 1, -1, 1, 1) }
	ofKey := func(x *Node) *Node { return Reshape(x, 1, 1, 1, -1) }
	// A query sees the keys that are ancestors of one node, or that node itself.
	scores := func(keys, depths, ends, nodes *Node) *Node {
		index := Iota(ends.Graph(), ends.Shape(), 0)
		visible := And(LessOrEqual(ofKey(index), ofQuery(nodes)), LessThan(ofQuery(nodes), ofKey(ends)))
		if tree.Window > 0 {
			visible = And(visible, LessThan(ofQuery(tree.Depths), AddScalar(ofKey(depths), tree.Window)))
		}
		return applyMask(MulScalar(device.Product("thgd,khd->htgk", query, keys), scoreScale(keys)), visible)
	}
	pastScores := scores(past.Keys, past.Depths, past.Ends, past.Anchors)
	ownScores := scores(key, tree.Depths, tree.Ends, Iota(tree.Ends.Graph(), tree.Ends.Shape(), 0))
	weights := Softmax(Concatenate([]*Node{pastScores, ownScores}, -1), -1)
	values := Concatenate([]*Node{device.Narrow(past.Values), device.Narrow(value)}, 0)
	return device.Narrow(Transpose(device.Product("htgk,khd->htgd", weights, values), 0, 1))
}

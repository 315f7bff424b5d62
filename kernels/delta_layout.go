package kernels

import (
	"math/bits"
	"slices"

	"fullstep/data"
	"fullstep/device"
)

const chunkLength = 64

// Chunks cuts a tree into n unbranched pieces of up to 64 nodes. A piece ends wherever the tree branches,
// so every piece starts from the state at the end of another.
type Chunks[T any] struct {
	Nodes   T // [n, 64], padded with −1
	Parents T // [n]: one more than the chunk that each follows, or 0 at a root
	Places  T // [t]: each node's index in Nodes, or −1 for the tree's padding
}

// NeedsChunks is false if the device has a kernel, which walks the tree itself.
func NeedsChunks(d *device.Device) bool { return d.Kernels()[deltaNetName] == "" }

// ChunkCount rounds up the number of chunks in a tree padded to tokens, so that few programs are compiled.
func ChunkCount(needed, tokens int) int {
	full := tokens / chunkLength
	spare := max(needed-full, full/4, 4)
	return full + 1<<bits.Len(uint(spare-1))
}

// UploadChunks cuts a tree that is padded to tokens. A chunk also ends at each of stateNodes.
func UploadChunks(d *device.Device, tree data.Tree, tokens int, stateNodes []int32) Chunks[*device.Buffer] {
	var nodes, parents []int32
	places := slices.Repeat([]int32{-1}, tokens)
	endsChunk := make([]bool, len(tree.Tokens))
	for _, node := range stateNodes {
		if node >= 0 {
			endsChunk[node] = true
		}
	}
	padTo := func(chunks int) { nodes = append(nodes, slices.Repeat([]int32{-1}, chunks*chunkLength-len(nodes))...) }
	for node, parent := range tree.Parents() {
		onlyChild := parent >= 0 && int(parent) == node-1 && tree.Ends[node] == tree.Ends[parent]
		if !onlyChild || endsChunk[parent] || len(nodes)%chunkLength == 0 {
			padTo(len(parents))
			follows := int32(0)
			if parent >= 0 {
				follows = 1 + places[parent]/chunkLength
			}
			parents = append(parents, follows)
		}
		places[node] = int32(len(nodes))
		nodes = append(nodes, int32(node))
	}
	count := ChunkCount(len(parents), tokens)
	padTo(count)
	parents = append(parents, make([]int32, count-len(parents))...)
	return Chunks[*device.Buffer]{d.Ints(nodes, count, chunkLength), d.Ints(parents, count), d.Ints(places, tokens)}
}

package model

import (
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
)

// cache is the KV cache. It has two buffers a layer, keys and values, each [slots, h, columns, d].
//
// A prompt is stored once, however many samples read it. Generated tokens go in a ring buffer:
// at each step all rows write the same column, which is one small update in place, and a row sees
// as many columns back as it has tokens. RoPE is already applied to the keys, so their order does not matter.
type cache struct {
	device        *device.Device
	prompts       []*device.Buffer // a slot for each prompt
	own           []*device.Buffer // a slot for each row, with the tokens that it has generated
	promptColumns int
	columns       int
	cursor        int // the column of own that the next step writes
}

func (m *Model) newCache(slots, promptColumns, rows, columns int) cache {
	c := cache{device: m.device, promptColumns: promptColumns, columns: columns}
	for range 2 * len(m.layers) {
		c.prompts = append(c.prompts, m.device.Zeros(m.device.Operand(), slots, m.Config.KeyValueHeads, promptColumns, m.Config.HeadWidth))
		c.own = append(c.own, m.device.Zeros(m.device.Operand(), rows, m.Config.KeyValueHeads, columns, m.Config.HeadWidth))
	}
	return c
}

func (c *cache) free() { device.Free(slices.Concat(c.prompts, c.own)...) }

// grow unrolls the ring, oldest column first, into a longer one.
func (c *cache) grow(columns int) {
	order := make([]int32, columns)
	for column := range order {
		order[column] = int32((c.cursor + column) % c.columns)
	}
	c.take(c.own, 2, order)
	c.cursor = c.columns // the first of the new columns
	c.columns = columns
}

// take replaces each buffer with the given entries of one of its axes.
func (c *cache) take(buffers []*device.Buffer, axis int, indexes []int32) {
	picks := c.device.Ints(indexes, len(indexes), 1)
	defer device.Free(picks)
	for i, old := range buffers {
		buffers[i] = c.device.Run(device.Name{Program: "cache_take", Settings: axis}, []*device.Buffer{old, picks}, func(in []*Node) []*Node {
			return []*Node{Transpose(Gather(Transpose(in[0], 0, axis), in[1]), 0, axis)}
		})[0]
		device.Free(old)
	}
}

// prefill reads the prompts in the given slots into the cache, a tree of them at a time. Nothing is kept
// for a backward pass, so the trees can be larger than training's.
func (s *sampler) prefill(slots []int) {
	cached := func(slot int) []int32 { return s.slots[slot].cached() }
	slices.SortStableFunc(slots, func(a, b int) int { return slices.Compare(cached(a), cached(b)) })
	for len(slots) > 0 {
		rows := [][]int32{cached(slots[0])}
		tokens := len(rows[0])
		for len(rows) < len(slots) {
			next := cached(slots[len(rows)])
			tokens += len(next) - data.SharedLength(rows[len(rows)-1], next)
			if tokens > 2*MicroBatchTokens(s.device) {
				break
			}
			rows = append(rows, next)
		}
		s.prefillTree(slots[:len(rows)], rows)
		slots = slots[len(rows):]
	}
}

func (s *sampler) prefillTree(slots []int, rows [][]int32) {
	p := s.newPass(rows)
	defer p.scope.Free()
	columns := s.cache.promptColumns
	nodes := slices.Repeat([]int32{-1}, len(s.slots)*columns) // which node each column takes; -1 leaves it alone
	for r, slot := range slots {
		copy(nodes[slot*columns:], p.tree.Paths[r])
	}
	sources := p.scope.Keep(s.device.Ints(nodes, len(s.slots), columns))
	p.forward(false, func(index int, saved activations[*device.Buffer]) {
		s.device.Update(device.Name{Program: "cache_prompts"}, s.cache.prompts[2*index:2*index+2], []*device.Buffer{saved.key, saved.value, sources},
			func(stores, in []*Node) []*Node {
				nodes := in[2]
				written := InsertAxes(GreaterOrEqual(nodes, ZerosLike(nodes)), 1, -1)
				for i, store := range stores {
					fresh := Transpose(Gather(in[i], InsertAxes(MaxScalar(nodes, 0), -1)), 1, 2)
					stores[i] = Where(BroadcastToDims(written, store.Shape().Dimensions...), fresh, store)
				}
				return nil
			})
	})
}

package model

import (
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/data"
	"fullstep/device"
	"fullstep/kernels"
)

// cache is the KV cache. It has two buffers a layer, keys and values, each [slots, h, columns, d].
//
// A prompt is stored once, however many samples read it. Generated tokens go in a ring buffer:
// at each step all rows write the same column, which is one small update in place, and a row sees
// as many columns back as it has tokens. RoPE is already applied to the keys, so their order does not matter.
//
// A DeltaNet layer's two buffers are its convolution's window and its state. A sample starts with a copy of its prompt's.
type cache struct {
	device        *device.Device
	layers        []layerKind
	prompts       []*device.Buffer // a slot for each prompt
	own           []*device.Buffer // a slot for each row, with the tokens that it has generated
	promptColumns int
	columns       int
	cursor        int // the column of own that the next step writes
	freePages     int // that save may still use
}

func (m *Model) newCache(slots, promptColumns, rows, columns int) cache {
	d, a := m.device, m.Config.described
	buffers := func(kind layerKind, slots, columns int) []*device.Buffer {
		if kind.deltaNet {
			s := a.deltaNet
			return []*device.Buffer{d.Zeros(d.Float(), slots, s.Taps, s.channels()), d.Zeros(d.Float(), slots, s.ValueHeads, s.KeyWidth, s.ValueWidth)}
		}
		shape := []int{slots, m.Config.KeyValueHeads, columns, m.Config.HeadWidth}
		return []*device.Buffer{d.Zeros(d.CacheType(), shape...), d.Zeros(d.CacheType(), shape...)}
	}
	c := cache{device: d, layers: a.layers, promptColumns: promptColumns, columns: columns}
	for _, kind := range a.layers {
		c.prompts = append(c.prompts, buffers(kind, slots, promptColumns)...)
		c.own = append(c.own, buffers(kind, rows, columns)...)
	}
	return c
}

// bytesPerRow counts a row as if it shared its prompt with no other.
func (m *Model) bytesPerRow(columns int) (bytes int64) {
	c, d := m.Config, m.device
	for _, kind := range c.described.layers {
		if kind.deltaNet {
			s := c.described.deltaNet
			bytes += int64(2 * (s.Taps*s.channels() + s.KeyWidth*s.values()) * d.Float().Size())
		} else {
			bytes += int64(2*c.KeyValueHeads*c.HeadWidth*d.CacheType().Size()) * int64(columns)
		}
	}
	return bytes
}

func (c *cache) free() { device.Free(slices.Concat(c.prompts, c.own)...) }

// grow unrolls the ring, oldest column first, into a longer one.
func (c *cache) grow(columns int) {
	order := make([]int32, columns)
	for column := range order {
		order[column] = int32((c.cursor + column) % c.columns)
	}
	for index, kind := range c.layers {
		if !kind.deltaNet {
			c.take(c.own[2*index:2*index+2], 2, order)
		}
	}
	c.cursor = c.columns // the first of the new columns
	c.columns = columns
}

// fork gives a row the windows and states of a prompt.
func (c *cache) fork(slot, row int) {
	var from, to []*device.Buffer
	for index, kind := range c.layers {
		if kind.deltaNet {
			from = append(from, c.prompts[2*index:2*index+2]...)
			to = append(to, c.own[2*index:2*index+2]...)
		}
	}
	if from == nil {
		return
	}
	places := []*device.Buffer{c.device.Ints([]int32{int32(slot)}), c.device.Ints([]int32{int32(row)})}
	defer device.Free(places...)
	c.device.Update(device.Name{Program: "cache_fork"}, to, slices.Concat(places, from), func(own, in []*Node) []*Node {
		slot, row := in[0], in[1]
		for i, prompts := range in[2:] {
			rest := slices.Repeat([]*Node{ZerosLike(slot)}, prompts.Rank()-1)
			one := DynamicSlice(prompts, append([]*Node{slot}, rest...), append([]int{1}, prompts.Shape().Dimensions[1:]...))
			own[i] = DynamicUpdateSlice(own[i], one, append([]*Node{row}, rest...))
		}
		return nil
	})
}

// take replaces each buffer with the given entries of one of its axes.
func (c *cache) take(buffers []*device.Buffer, axis int, indexes []int32) {
	picks := c.device.Ints(indexes, len(indexes))
	defer device.Free(picks)
	for i, old := range buffers {
		buffers[i] = c.device.Run(device.Name{Program: "cache_take", Settings: axis}, []*device.Buffer{old, picks}, func(in []*Node) []*Node {
			return []*Node{kernels.Take(in[0], axis, in[1])}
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
	tree, lengths := s.Config.described.rotaries.byLength().newTree(rows, 1)
	columns := s.cache.promptColumns
	nodes := slices.Repeat([]int32{-1}, len(s.slots)*columns) // which node each column takes; -1 leaves it alone
	ends := slices.Repeat([]int32{-1}, len(s.slots))          // each prompt's last node, if it has any
	isFresh := make([]int32, len(s.slots))
	for r, slot := range slots {
		path := tree.Paths[r]
		copy(nodes[slot*columns:], path)
		if len(path) > 0 {
			ends[slot] = path[len(path)-1]
		}
		isFresh[slot] = 1
	}
	p := s.passOver(tree, lengths, ends)
	defer p.scope.Free()
	sources := p.scope.Keep(s.device.Ints(nodes, len(s.slots), columns))
	fresh := p.scope.Keep(s.device.Ints(isFresh, len(s.slots)))
	p.infer(s.prefixes, func(index int, saved activations[*device.Buffer]) {
		stores := s.cache.prompts[2*index : 2*index+2]
		if s.cache.layers[index].deltaNet {
			s.device.Update(device.Name{Program: "cache_states"}, stores, []*device.Buffer{saved.delta.windows, saved.delta.states, fresh}, storeStates)
		} else {
			s.device.Update(device.Name{Program: "cache_prompts"}, stores, []*device.Buffer{saved.key, saved.value, sources}, storeKeysAndValues)
		}
	})
}

func storeKeysAndValues(stores, in []*Node) []*Node {
	for i, store := range stores {
		stores[i] = kernels.SetColumns(store, in[2], in[i])
	}
	return nil
}

func storeStates(stores, in []*Node) []*Node {
	isFresh := GreaterThan(in[2], ZerosLike(in[2]))
	for i, store := range stores {
		stores[i] = Where(isFresh, in[i], store)
	}
	return nil
}

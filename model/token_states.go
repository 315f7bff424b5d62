package model

// What a prefix cache holds of a token, and its way to and from the device.

import (
	"slices"
	"sync"

	"fullstep/checkpoints"
	"fullstep/device"
)

// statePart is where an array's row lies in a token's state. That holds the last hidden state, and then every layer's key and value.
type statePart struct {
	start, bytes int
	dimensions   []int
	narrow       bool // in the operand type
}

func (s statePart) end() int { return s.start + s.bytes }

func (m *Model) keyPart(layer int) statePart {
	c := m.Config
	bytes := c.KeyValueHeads * c.HeadWidth * m.device.Operand().Size()
	return statePart{start: m.hiddenPart().end() + 2*layer*bytes, bytes: bytes, dimensions: []int{c.KeyValueHeads, c.HeadWidth}, narrow: true}
}

func (m *Model) valuePart(layer int) statePart {
	part := m.keyPart(layer)
	part.start = part.end()
	return part
}

func (m *Model) hiddenPart() statePart {
	hiddenSize := m.Config.Width
	return statePart{bytes: hiddenSize * m.device.Float().Size(), dimensions: []int{hiddenSize}}
}

// tokenStates is the states of a tree's nodes.
type tokenStates struct {
	device         *device.Device
	byNode         [][]byte // nil for a missing node that the cache will not keep
	known, missing []int32
	copies         *hostCopies
}

// hostCopies is the last array that came from the device, and the last that went to it.
type hostCopies struct{ fetched, staged []byte }

// spareCopies lets passes use the same memory again, since as garbage it would double the heap.
var spareCopies = sync.Pool{New: func() any { return new(hostCopies) }}

func (s *tokenStates) free() { spareCopies.Put(s.copies) }

// newStates takes what the cache has found, and makes room for what it wants.
func (m *Model) newStates(found [][]byte, wanted []bool) *tokenStates {
	s := &tokenStates{device: m.device, byNode: found, copies: spareCopies.Get().(*hostCopies)}
	for node, state := range found {
		if state != nil {
			s.known = append(s.known, int32(node))
			continue
		}
		s.missing = append(s.missing, int32(node))
		if wanted[node] {
			s.byNode[node] = make([]byte, m.valuePart(len(m.layers)-1).end())
		}
	}
	return s
}

// fetch copies an array with a row for each missing node into their states. It is nil if there are none.
func (s *tokenStates) fetch(part statePart, fresh *device.Buffer) {
	if fresh == nil {
		return
	}
	s.copies.fetched = resized(s.copies.fetched, int(fresh.Shape().Memory()))
	fresh.CopyTo(s.copies.fetched)
	for i, node := range s.missing {
		if state := s.byNode[node]; state != nil {
			copy(state[part.start:part.end()], s.copies.fetched[i*part.bytes:])
		}
	}
}

// complete is fetch, and also gives the array for all the nodes. It is padded to size rows, which nothing reads.
func (s *tokenStates) complete(part statePart, fresh *device.Buffer, size int) *device.Buffer {
	s.fetch(part, fresh)
	s.copies.staged = resized(s.copies.staged, size*part.bytes)
	for _, node := range s.known {
		copy(s.copies.staged[int(node)*part.bytes:], s.byNode[node][part.start:part.end()])
	}
	for i, node := range s.missing {
		copy(s.copies.staged[int(node)*part.bytes:], s.copies.fetched[i*part.bytes:(i+1)*part.bytes])
	}
	return s.uploadStaged(part, size)
}

// uploadKnown gives the array for the known nodes, padded likewise.
func (s *tokenStates) uploadKnown(part statePart, size int) *device.Buffer {
	s.copies.staged = resized(s.copies.staged, size*part.bytes)
	for i, node := range s.known {
		copy(s.copies.staged[i*part.bytes:], s.byNode[node][part.start:part.end()])
	}
	return s.uploadStaged(part, size)
}

func (s *tokenStates) uploadStaged(part statePart, size int) *device.Buffer {
	tensor := checkpoints.Tensor{DType: checkpoints.F32, Shape: append([]int{size}, part.dimensions...), Data: s.copies.staged}
	if part.narrow && s.device.Precision() == device.BF16 {
		tensor.DType = checkpoints.BF16
		return s.device.Upload(tensor, s.device.Operand())
	}
	return s.device.Upload(tensor, s.device.Float())
}

func resized(memory []byte, size int) []byte { return slices.Grow(memory[:0], size)[:size] }

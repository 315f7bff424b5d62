package model

// What a prefix cache holds of a token, and its way to and from the device.

import (
	"slices"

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

	fetched, staged []byte // used again and again, since as garbage they would double the heap
}

// newStates takes what the cache has found, and makes room for what it wants.
func (m *Model) newStates(found [][]byte, wanted []bool) *tokenStates {
	s := &tokenStates{device: m.device, byNode: found}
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
	s.fetched = resized(s.fetched, int(fresh.Shape().Memory()))
	fresh.CopyTo(s.fetched)
	for i, node := range s.missing {
		if state := s.byNode[node]; state != nil {
			copy(state[part.start:part.end()], s.fetched[i*part.bytes:])
		}
	}
}

// complete is fetch, and also gives the array for all the nodes. It is padded to size rows, which nothing reads.
func (s *tokenStates) complete(part statePart, fresh *device.Buffer, size int) *device.Buffer {
	s.fetch(part, fresh)
	s.staged = resized(s.staged, size*part.bytes)
	for _, node := range s.known {
		copy(s.staged[int(node)*part.bytes:], s.byNode[node][part.start:part.end()])
	}
	for i, node := range s.missing {
		copy(s.staged[int(node)*part.bytes:], s.fetched[i*part.bytes:(i+1)*part.bytes])
	}
	return s.uploadStaged(part, size)
}

// uploadKnown gives the array for the known nodes, padded likewise.
func (s *tokenStates) uploadKnown(part statePart, size int) *device.Buffer {
	s.staged = resized(s.staged, size*part.bytes)
	for i, node := range s.known {
		copy(s.staged[i*part.bytes:], s.byNode[node][part.start:part.end()])
	}
	return s.uploadStaged(part, size)
}

func (s *tokenStates) uploadStaged(part statePart, size int) *device.Buffer {
	tensor := checkpoints.Tensor{DType: checkpoints.F32, Shape: append([]int{size}, part.dimensions...), Data: s.staged}
	if part.narrow && s.device.Precision() == device.BF16 {
		tensor.DType = checkpoints.BF16
		return s.device.Upload(tensor, s.device.Operand())
	}
	return s.device.Upload(tensor, s.device.Float())
}

func resized(memory []byte, size int) []byte { return slices.Grow(memory[:0], size)[:size] }

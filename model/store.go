package model

import (
	"slices"

	"fullstep/checkpoints"
	"fullstep/internal/input"
)

// store is a weights file that knows which of its tensors have been taken. A nil store is empty.
// Its methods panic on bad input, like the device code that they are used beside.
type store struct {
	*checkpoints.Reader
	path string
	used map[string]bool
}

func openStore(path string) *store {
	reader, err := checkpoints.Open(path)
	if err != nil {
		panic(err)
	}
	return &store{reader, path, map[string]bool{}}
}

func (s *store) has(name string) bool {
	if s == nil {
		return false
	}
	_, found := s.Shape(name)
	return found
}

func (s *store) read(name string, shape ...int) checkpoints.Tensor {
	found, ok := s.Shape(name)
	if !ok {
		panic(input.Errorf("%s lacks the tensor %q; check that it is a causal language model, and that its files belong together", s.path, name))
	}
	if !slices.Equal(found, shape) {
		panic(input.Errorf("%s: %q has shape %v where the configuration asks for %v; check that the weights, the adapter and config.json belong together",
			s.path, name, found, shape))
	}
	tensor, err := s.Read(name)
	if err != nil {
		panic(err)
	}
	s.used[name] = true
	return tensor
}

// besideText describes the tensors that text does not pass through. Each opens the file again when it is needed.
func (s *store) besideText() (entries []checkpoints.Entry) {
	if s == nil {
		return nil
	}
	for _, name := range s.Names() {
		if !besideText.MatchString(name) {
			continue
		}
		shape, _ := s.Shape(name)
		entries = append(entries, checkpoints.Entry{Name: name, DType: checkpoints.F32, Shape: shape, Load: func() (checkpoints.Tensor, error) {
			reader, err := checkpoints.Open(s.path)
			if err != nil {
				return checkpoints.Tensor{}, err
			}
			defer func() { _ = reader.Close() }() // only read from
			tensor, err := reader.Read(name)
			if err != nil {
				return tensor, err
			}
			return tensor.To(checkpoints.F32), nil
		}})
	}
	return entries
}

func (s *store) copyTo(path string) error {
	var entries []checkpoints.Entry
	for _, name := range s.Names() {
		shape, _ := s.Shape(name)
		tensor := s.read(name, shape...)
		entries = append(entries, checkpoints.Entry{Name: name, DType: tensor.DType, Shape: shape, Load: func() (checkpoints.Tensor, error) { return tensor, nil }})
	}
	return checkpoints.Write(path, entries)
}

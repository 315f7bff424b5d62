package model

// Copying a row's tokens out of the KV cache, and later into another row.

import (
	"slices"

	. "github.com/gomlx/gomlx/pkg/core/graph"

	"fullstep/device"
	"fullstep/kernels"
)

// pageTokens is how many tokens one program copies, so that every length needs the same two programs.
// The columns of a CPU's cache are a multiple of it; see bucket.
const pageTokens = 32

// savedRow is a copy of a row's generated keys and values.
type savedRow struct {
	pages   [][]*device.Buffer // each has a matrix [h·pageTokens, d] for each buffer of the cache
	readers int                // restores still to come
}

// save copies a row's newest tokens, to be restored that many times. It gives nil if there is no room.
func (c *cache) save(row, tokens, readers int) *savedRow {
	pages := (tokens + pageTokens - 1) / pageTokens
	if pages > c.freePages {
		return nil
	}
	saved := &savedRow{readers: readers}
	c.freePages -= pages
	for page := range pages {
		places := c.places(row, page)
		copies := c.device.Run(device.Name{Program: "cache_save"}, append(slices.Clone(c.own), places), func(in []*Node) (copies []*Node) {
			for _, own := range in[:len(in)-1] {
				copies = append(copies, kernels.Take(Reshape(own, -1, own.Shape().Dim(-1)), 0, in[len(in)-1]))
			}
			return copies
		})
		saved.pages = append(saved.pages, copies)
		device.Free(places)
	}
	return saved
}

// restore makes the saved tokens a row's newest. The last reader frees them.
func (c *cache) restore(row int, saved *savedRow) {
	for page, copies := range saved.pages {
		places := c.places(row, page)
		c.device.Update(device.Name{Program: "cache_restore"}, c.own, append(slices.Clone(copies), places), func(own, in []*Node) []*Node {
			for i, buffer := range own {
				own[i] = kernels.SetRows(buffer, in[len(own)], in[i])
			}
			return nil
		})
		device.Free(places)
	}
	saved.readers--
	if saved.readers == 0 {
		saved.free()
		c.freePages += len(saved.pages)
	}
}

func (s *savedRow) free() { device.Free(slices.Concat(s.pages...)...) }

// places gives the cache indexes of one page of a row's tokens, from the newest back. The last page may go on past
// the row's oldest token, into columns that it does not see.
func (c *cache) places(row, page int) *device.Buffer {
	heads := c.own[0].Shape().Dim(1)
	var places []int32
	for head := range heads {
		for i := range pageTokens {
			age := page*pageTokens + i
			column := (c.cursor - 1 - age + c.columns) % c.columns
			places = append(places, int32((row*heads+head)*c.columns+column))
		}
	}
	return c.device.Ints(places, len(places))
}

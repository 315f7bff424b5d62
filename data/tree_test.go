package data_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
)

// fewIDs draws from so small a vocabulary that rows often share prefixes.
func fewIDs(random *rand.Rand, most int) (ids []int32) {
	for range 1 + random.IntN(most) {
		ids = append(ids, random.Int32N(3))
	}
	return ids
}

func TestATreeHasOneNodeForEachDistinctPrefix(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var rows [][]int32
		for range 1 + random.IntN(8) {
			rows = append(rows, fewIDs(random, 7))
		}
		tree, prefixOf := data.NewTree(rows), map[int32][]int32{}
		distinct := map[string]bool{}
		for r, row := range rows {
			for depth, node := range tree.Paths[r] {
				require.Equal(t, row[depth], tree.Tokens[node])
				require.EqualValues(t, depth, tree.Depths[node])
				prefixOf[node], distinct[fmt.Sprint(row[:depth+1])] = row[:depth+1], true
			}
		}
		require.Len(t, tree.Tokens, len(distinct))
		for i, descendant := range prefixOf {
			for j, ancestor := range prefixOf {
				isPrefix := len(ancestor) <= len(descendant) && slices.Equal(ancestor, descendant[:len(ancestor)])
				require.Equal(t, isPrefix, j <= i && i < tree.Ends[j])
			}
		}
	}
}

func TestPackingKeepsEveryExampleOnceAndWithinTheBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		var examples []data.Example
		for range 1 + random.IntN(30) {
			prompt := fewIDs(random, 2)
			side := func() data.Sequence {
				return data.Sequence{IDs: slices.Concat(prompt, fewIDs(random, 9)), Start: len(prompt)}
			}
			examples = append(examples, data.Example{side(), side()})
		}
		budget := 5 + random.IntN(40)
		batches := data.Pack(examples, budget)
		for i, index := range slices.Sorted(slices.Values(slices.Concat(batches...))) {
			require.Equal(t, i, index)
		}
		require.Len(t, slices.Concat(batches...), len(examples))
		for _, batch := range batches {
			var rows [][]int32
			for _, i := range batch {
				rows = append(rows, examples[i][0].IDs, examples[i][1].IDs)
			}
			assert.True(t, len(batch) == 1 || len(data.NewTree(rows).Tokens) <= budget)
		}
	}
}

func TestPackingKeepsAPromptsExamplesTogether(t *testing.T) {
	example := func(ids ...int32) data.Example { return data.Example{{IDs: ids, Start: 3}} }
	examples := []data.Example{example(1, 1, 1, 5), example(2, 2, 2, 5), example(1, 1, 1, 6), example(2, 2, 2, 6)}
	assert.Equal(t, [][]int{{0, 2}, {1, 3}}, data.Pack(examples, 8))
}

func TestDealingGivesEveryExampleOnceAndEvenShares(t *testing.T) {
	example := func(prompt, id int32, length int) data.Example {
		return data.Example{{IDs: append([]int32{prompt}, slices.Repeat([]int32{id}, length)...), Start: 1}}
	}
	assert.Equal(t, [][]int{{1}, {0, 2}}, data.Deal([]data.Example{example(1, 0, 4), example(2, 0, 9), example(1, 1, 4)}, 2), "a prompt's examples stay together")
	assert.Equal(t, [][]int{{0}, {1}, nil}, data.Deal([]data.Example{example(1, 0, 4), example(1, 1, 4)}, 3), "unless others would have nothing")

	random := rand.New(rand.NewPCG(3, 3))
	for range 100 {
		var examples []data.Example
		var all []int
		for i := range 1 + random.IntN(20) {
			examples = append(examples, example(random.Int32N(6), int32(i), 1+random.IntN(9)))
			all = append(all, i)
		}
		assert.Equal(t, all, slices.Sorted(slices.Values(slices.Concat(data.Deal(examples, 1+random.IntN(5))...))))
	}
}

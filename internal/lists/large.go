package lists

import (
	"cmp"
	"context"
	"crypto/sha256"
	"runtime"
	"sync"
)

// For lists of millions, whose elements are made one at a time and not kept.

// InParallel calls f for the indexes below count on several goroutines, and gives take the results in order.
// It holds few of them at once, and its failure is that of the lowest index.
func InParallel[T any](ctx context.Context, count int, f func(index int) (T, error), take func(index int, result T) error) error {
	const chunk, mostWorkers = 512, 4 // tokenizing a long text takes much memory
	workers := min(mostWorkers, runtime.GOMAXPROCS(0))
	results := make([]T, min(chunk, count))
	failures := make([]error, len(results))
	for start := 0; start < count; start += chunk {
		size := min(chunk, count-start)
		var group sync.WaitGroup
		for worker := range workers {
			group.Go(func() {
				for i := worker; i < size && ctx.Err() == nil; i += workers {
					results[i], failures[i] = f(start + i)
				}
			})
		}
		group.Wait()
		for i := range size {
			if err := cmp.Or(context.Cause(ctx), failures[i]); err != nil {
				return err
			}
			if err := take(start+i, results[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// Grouping is GroupBy for elements that come one at a time. It keeps their indexes, and no key.
type Grouping struct {
	Groups [][]int

	count   int
	groupOf map[[16]byte]int
}

// Add takes the next element's key, and reports whether it is a new one.
func (g *Grouping) Add(key string) (isNew bool) {
	if g.groupOf == nil {
		g.groupOf = map[[16]byte]int{}
	}
	sum := sha256.Sum256([]byte(key))
	hash := [16]byte(sum[:])
	group, seen := g.groupOf[hash]
	if !seen {
		group = len(g.Groups)
		g.groupOf[hash] = group
		g.Groups = append(g.Groups, nil)
	}
	g.Groups[group] = append(g.Groups[group], g.count)
	g.count++
	return !seen
}

package tokenizer

import (
	"container/heap"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	noID = -1

	// These two hold the cache to some tens of megabytes.
	mostCachedWords   = 1 << 18
	longestCachedWord = 64
)

type pair struct{ left, right int32 }

type rule struct{ rank, merged int32 }

// bpe encodes one word: it starts from bytes or characters and joins neighbours, lowest rank first.
type bpe struct {
	model     *model
	byteLevel bool
	byteIDs   [256]int32
	unknown   int32
	rules     map[pair]rule

	lock  sync.RWMutex
	cache map[string][]Token
}

func newBPE(m *model, byteLevel bool) (*bpe, error) {
	b := &bpe{model: m, byteLevel: byteLevel, rules: make(map[pair]rule, len(m.Merges)), cache: map[string][]Token{}}
	b.unknown = b.id(m.Unknown)
	for value := range b.byteIDs {
		switch {
		case byteLevel:
			b.byteIDs[value] = b.id(string(runeOfByte[value]))
		case m.ByteFallback:
			b.byteIDs[value] = b.id(fallbackToken(byte(value)))
		default:
			b.byteIDs[value] = noID
		}
	}
	for rank, parts := range m.Merges {
		left, right, merged := b.id(parts[0]), b.id(parts[1]), b.id(parts[0]+parts[1])
		if min(left, right, merged) == noID {
			return nil, fmt.Errorf("the merge of %q and %q is not in the vocabulary; download the file again", parts[0], parts[1])
		}
		b.rules[pair{left, right}] = rule{int32(rank), merged}
	}
	m.Merges = nil
	return b, nil
}

func fallbackToken(value byte) string { return fmt.Sprintf("<0x%02X>", value) }

func (b *bpe) id(token string) int32 {
	if id, known := b.model.Vocabulary[token]; known {
		return id
	}
	return noID
}

// encode returns tokens that the caller must not change.
func (b *bpe) encode(word string) []Token {
	b.lock.RLock()
	tokens, cached := b.cache[word]
	b.lock.RUnlock()
	if cached {
		return tokens
	}
	tokens = b.encodeAfresh(word)
	if len(word) <= longestCachedWord {
		b.lock.Lock()
		if len(b.cache) >= mostCachedWords {
			clear(b.cache)
		}
		b.cache[strings.Clone(word)] = tokens
		b.lock.Unlock()
	}
	return tokens
}

func (b *bpe) encodeAfresh(word string) []Token {
	if b.model.IgnoreMerges {
		spelled := word
		if b.byteLevel {
			spelled = spellBytes(word)
		}
		if id := b.id(spelled); id != noID {
			return []Token{{id, len(word)}}
		}
	}
	return b.join(b.smallestTokens(word))
}

// smallestTokens drops what the vocabulary cannot spell, unless it has a token for the unknown.
func (b *bpe) smallestTokens(word string) []Token {
	tokens := make([]Token, 0, len(word))
	for start, end := 0, 0; start < len(word); start = end {
		end = start + 1
		if !b.byteLevel {
			_, width := utf8.DecodeRuneInString(word[start:])
			end = start + width
			if id := b.id(word[start:end]); id != noID {
				tokens = append(tokens, Token{id, end})
				continue
			}
		}
		before := len(tokens)
		for i := start; i < end && b.byteIDs[word[i]] != noID; i++ {
			tokens = append(tokens, Token{b.byteIDs[word[i]], i + 1})
		}
		if len(tokens)-before == end-start {
			continue
		}
		tokens = tokens[:before]
		if b.model.FuseUnknown && before > 0 && tokens[before-1].ID == b.unknown {
			tokens[before-1].End = end
		} else if b.unknown != noID {
			tokens = append(tokens, Token{b.unknown, end})
		}
	}
	return tokens
}

// join merges in place over a linked list, so that a long word costs n log n.
func (b *bpe) join(tokens []Token) []Token {
	type link struct{ previous, next int }
	type candidate struct {
		rule
		left int
	}
	links := make([]link, len(tokens))
	candidates := &queue[candidate]{before: func(x, y candidate) bool {
		return x.rank < y.rank || x.rank == y.rank && x.left < y.left
	}}
	ruleAt := func(left int) (rule, bool) {
		if left < 0 || links[left].next == len(tokens) {
			return rule{}, false
		}
		found, exists := b.rules[pair{tokens[left].ID, tokens[links[left].next].ID}]
		return found, exists
	}
	offer := func(left int) {
		if found, exists := ruleAt(left); exists {
			heap.Push(candidates, candidate{found, left})
		}
	}
	for i := range tokens {
		links[i] = link{i - 1, i + 1}
		offer(i)
	}
	for candidates.Len() > 0 {
		best := heap.Pop(candidates).(candidate)
		if current, exists := ruleAt(best.left); !exists || current != best.rule {
			continue // an earlier merge took one of its two sides
		}
		right := links[best.left].next
		tokens[best.left] = Token{best.merged, tokens[right].End}
		tokens[right].ID = noID
		links[best.left].next = links[right].next
		if next := links[right].next; next < len(tokens) {
			links[next].previous = best.left
		}
		offer(links[best.left].previous)
		offer(best.left)
	}
	var joined []Token
	for i := 0; i < len(tokens); i = links[i].next {
		joined = append(joined, tokens[i])
	}
	return joined
}

// queue is a priority queue for container/heap.
type queue[T any] struct {
	items  []T
	before func(a, b T) bool
}

func (q *queue[T]) Len() int           { return len(q.items) }
func (q *queue[T]) Less(i, j int) bool { return q.before(q.items[i], q.items[j]) }
func (q *queue[T]) Swap(i, j int)      { q.items[i], q.items[j] = q.items[j], q.items[i] }
func (q *queue[T]) Push(item any)      { q.items = append(q.items, item.(T)) }

func (q *queue[T]) Pop() any {
	last := q.items[len(q.items)-1]
	q.items = q.items[:len(q.items)-1]
	return last
}

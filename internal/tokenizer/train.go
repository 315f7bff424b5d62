package tokenizer

import (
	"container/heap"
	"encoding/json"
	"fmt"
	"slices"
)

// Train learns a byte-level BPE and returns its tokenizer.json. The special tokens take the first
// ids, then come the 256 bytes, then merges until there are size ids or no pair occurs twice.
// Digits stay single, which helps a small model with arithmetic. The order of texts does not matter.
func Train(texts []string, size int, special []string) ([]byte, error) {
	if least := len(special) + 256; size < least {
		return nil, fmt.Errorf("a vocabulary of %d cannot hold the 256 bytes and %d special tokens; ask for %d or more", size, len(special), least)
	}
	byteLevel := &component{Type: "ByteLevel", AddPrefixSpace: new(false), TrimOffsets: new(false), UseRegex: new(true)}
	learned := file{
		Version: "1.0",
		PreTokenizer: &component{Type: "Sequence", PreTokenizers: []*component{
			{Type: "Digits", IndividualDigits: new(true)}, byteLevel,
		}},
		Decoder: byteLevel,
		Model:   model{Type: "BPE", Vocabulary: vocabulary{}, Merges: []merge{}},
	}
	var spellings []string
	add := func(token string) int32 {
		if _, known := learned.Model.Vocabulary[token]; !known {
			learned.Model.Vocabulary[token] = int32(len(spellings))
			spellings = append(spellings, token)
		}
		return learned.Model.Vocabulary[token]
	}
	for _, token := range special {
		learned.AddedTokens = append(learned.AddedTokens, addedToken{ID: add(token), Content: token, Special: true})
	}
	for _, r := range runeOfByte {
		add(string(r))
	}
	words := newCorpus(texts, int32(len(special)))
	for len(spellings) < size {
		best, found := words.commonestPair()
		if !found {
			break
		}
		left, right := spellings[best.left], spellings[best.right]
		learned.Model.Merges = append(learned.Model.Merges, merge{left, right})
		words.join(best, add(left+right))
	}
	return json.Marshal(learned)
}

type countedWord struct {
	ids   []int32
	count int
}

type countedPair struct {
	pair
	count int
}

// corpus keeps the count of every neighbouring pair, so that a merge revisits only its own words.
type corpus struct {
	counts  map[pair]int
	holders map[pair][]*countedWord // may list a word twice, or one that has lost the pair
	changed map[pair]bool
	ranking queue[countedPair] // holds outdated counts too, which commonestPair skips
}

func newCorpus(texts []string, firstByteID int32) *corpus {
	splitters := []splitter{digitSplitter(true), scanner(gpt2Word)}
	wordCounts := map[string]int{}
	for _, text := range texts {
		for _, word := range splitWords(splitters, text) {
			wordCounts[word]++
		}
	}
	c := &corpus{counts: map[pair]int{}, holders: map[pair][]*countedWord{}, changed: map[pair]bool{}}
	c.ranking.before = func(a, b countedPair) bool {
		if a.count != b.count {
			return a.count > b.count
		}
		return a.left < b.left || a.left == b.left && a.right < b.right
	}
	for text, count := range wordCounts {
		word := &countedWord{count: count}
		for i := range len(text) {
			word.ids = append(word.ids, firstByteID+int32(text[i]))
		}
		c.tally(word, +1)
	}
	return c
}

func (c *corpus) tally(word *countedWord, sign int) {
	for i := 1; i < len(word.ids); i++ {
		neighbours := pair{word.ids[i-1], word.ids[i]}
		c.counts[neighbours] += sign * word.count
		c.changed[neighbours] = true
		if sign > 0 {
			c.holders[neighbours] = append(c.holders[neighbours], word)
		}
	}
}

func (c *corpus) commonestPair() (pair, bool) {
	for neighbours := range c.changed {
		if count := c.counts[neighbours]; count >= 2 {
			heap.Push(&c.ranking, countedPair{neighbours, count})
		}
	}
	c.changed = map[pair]bool{}
	for c.ranking.Len() > 0 {
		if best := heap.Pop(&c.ranking).(countedPair); best.count == c.counts[best.pair] {
			return best.pair, true
		}
	}
	return pair{}, false
}

func (c *corpus) join(neighbours pair, merged int32) {
	for _, word := range c.holders[neighbours] {
		joined := slices.Clone(word.ids)
		for i := 0; i+1 < len(joined); i++ {
			if (pair{joined[i], joined[i+1]}) == neighbours {
				joined = slices.Replace(joined, i, i+2, merged)
			}
		}
		if len(joined) < len(word.ids) {
			c.tally(word, -1)
			word.ids = joined
			c.tally(word, +1)
		}
	}
	delete(c.holders, neighbours)
}

// Package rag answers questions by searching for passages, a step at a time, as PRO-Step (arXiv 2609.01658)
// does. It has the index, the think, search, answer trajectory, and what a data set's supporting facts
// say of one. It sees a model only as a function that continues text.
//
// [Build] makes a BM25 index of documents, and [Open] reads it. That or a [Remote] server is the
// [Retriever] of an [Agent], whose Advance adds one [Step] to every unfinished [Trajectory].
// [Question.Judge] labels those steps by a question's supporting facts.
package rag

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

// Passage is what a search finds.
type Passage struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	Text  string `json:"text"`
}

// Retriever finds at most count passages for each query, best first.
type Retriever interface {
	Retrieve(ctx context.Context, queries []string, count int) ([][]Passage, error)
}

// Cutting is the chunking of documents: a passage's length, and its overlap with the next, in words.
type Cutting struct{ Words, Overlap int }

// In scripts without spaces a character counts as a word. An endless word counts as many.
var word = regexp.MustCompile(`[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[^\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,64}`)

// contentID depends on nothing but the passage, so it survives any change to the rest of a corpus.
func (p Passage) contentID() string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(p.Title+"\x00"+p.Text)))
}

// cut divides a text into overlapping passages, each with its title. The pieces of id x are x#1, x#2 and so on.
func (c Cutting) cut(whole Passage) (pieces []Passage) {
	whole.Text = strings.TrimSpace(whole.Text)
	if whole.ID == "" {
		whole.ID = whole.contentID()
	}
	if len(whole.Text) <= c.Words {
		return []Passage{whole}
	}
	words := word.FindAllStringIndex(whole.Text, -1)
	if len(words) <= c.Words {
		return []Passage{whole}
	}
	for start, end := 0, 0; end < len(words); start += c.Words - c.Overlap {
		end = min(start+c.Words, len(words))
		pieces = append(pieces, Passage{fmt.Sprintf("%s#%d", whole.ID, len(pieces)+1), whole.Title, whole.Text[words[start][0]:words[end-1][1]]})
	}
	return pieces
}

// record is a passage under the names that corpora and servers use. Search-R1's and FlashRAG's
// "contents" is a line with the title, perhaps in quotes, and then the text.
type record struct {
	ID                             identifier
	OtherID                        identifier `json:"_id"`
	Title, Text, Contents, Content string
}

// identifier is a string or a number.
type identifier string

func (i *identifier) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, (*string)(i))
	}
	if string(text) != "null" {
		*i = identifier(text)
	}
	return nil
}

func (r record) passage() Passage {
	p := Passage{string(cmp.Or(r.ID, r.OtherID)), r.Title, cmp.Or(r.Text, r.Content, r.Contents)}
	if title, text, found := strings.Cut(r.Contents, "\n"); found && r.Text+r.Content == "" {
		title = strings.Trim(title, "\"\r")
		if r.Title == "" || r.Title == title {
			p.Title, p.Text = title, text
		}
	}
	return p
}

package rag

import (
	"context"
	"fmt"

	"fullstep/data"
	"fullstep/policy"
)

// WriteQuestions has a teacher write a multi-hop question from each of the numbered passages and one
// that is related to it. It returns as many rows as numbers, with an empty one for each passage that gave none.
func WriteQuestions(ctx context.Context, teacher *policy.Teacher, index *Index, numbers []int, seed uint64) ([]data.Row, error) {
	var links []Link
	var queries []policy.Query
	for _, number := range numbers {
		first, err := index.Passage(number)
		if err != nil {
			return nil, err
		}
		link, found, err := LinkFrom(ctx, index, first)
		if err != nil {
			return nil, fmt.Errorf("searching for passage %s: %w", first.ID, err)
		}
		if found {
			links = append(links, link)
			queries = append(queries, policy.Query{Text: link.Brief()})
		}
	}
	rows := make([]data.Row, len(numbers))
	err := teacher.Ask(ctx, queries, seed, func(i int, reply string) bool {
		question, answer, facts, usable := links[i].Read(reply)
		if usable {
			rows[i] = data.NewRow().With("question", question).With("answer", answer).With("supporting", facts).With("written_by", "model")
		}
		return usable
	})
	return rows, err
}

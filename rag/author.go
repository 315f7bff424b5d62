package rag

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"fullstep/grade"
)

// Link is two passages that one question could need both of.
type Link [2]Passage

// LinkFrom finds a passage under another title that is about the given one's subjects. It prefers one
// whose title the given one names, which makes a bridge.
func LinkFrom(ctx context.Context, r Retriever, first Passage) (_ Link, found bool, err error) {
	const neighbours = 20
	hits, err := r.Retrieve(ctx, []string{first.Text}, neighbours)
	if err != nil {
		return Link{}, false, err
	}
	others := slices.DeleteFunc(hits[0], func(p Passage) bool { return p.Title == first.Title && p.Title != "" || p.Text == first.Text })
	if len(others) == 0 {
		return Link{}, false, nil
	}
	named := slices.IndexFunc(others, func(p Passage) bool { return grade.Mentions(first.Text, p.Title[strings.LastIndex(p.Title, ">")+1:]) })
	return Link{first, others[max(0, named)]}, true, nil
}

// Brief is the prompt that asks an LLM to write a two-hop question about the passages.
func (l Link) Brief() string {
	return fmt.Sprintf(`Here are two passages.

Passage 1 (%s): %s

Passage 2 (%s): %s

Write one question that cannot be answered without both: passage 1 leads to the subject of passage 2, which has the answer. `+
		`The question must make sense to someone who has not seen them, and must not name that subject or contain the answer. `+
		`The answer is a few words copied from passage 2. Reply in exactly this form:

Question: …
Answer: …
Search 1: a query that would find passage 1
Fact 1: what passage 1 adds, in one sentence
Search 2: a query that would find passage 2
Fact 2: what passage 2 adds, in one sentence`, Inert(l[0].Title), Inert(l[0].Text), Inert(l[1].Title), Inert(l[1].Text))
}

var labelledLine = regexp.MustCompile(`(?im)^[ \t*#-]*(question|answer|search [12]|fact [12])[*]*:[* \t]*(.*\S)`)

// Read parses the LLM's reply to Brief. It is ok if it has a question whose answer is in the passages and not in the question.
func (l Link) Read(reply string) (question, answer string, facts []Fact, ok bool) {
	lines := map[string]string{}
	for _, match := range labelledLine.FindAllStringSubmatch(reply, -1) {
		lines[strings.ToLower(match[1])] = match[2]
	}
	question = lines["question"]
	answer = strings.Trim(lines["answer"], `*".`)
	for i, p := range l {
		facts = append(facts, Fact{p.Title, p.Text, lines[fmt.Sprint("search ", i+1)], lines[fmt.Sprint("fact ", i+1)]})
	}
	answerable := grade.Mentions(l[0].Text+" "+l[1].Title+" "+l[1].Text, answer)
	ok = len(grade.Words(question)) > 2 && answerable && !grade.Mentions(question, answer)
	return question, answer, facts, ok
}

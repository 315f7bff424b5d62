package rag

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/grade"
)

// Question is a problem whose answer is in words.
type Question struct {
	data.Problem
	Golds []string // the answer and its aliases; none where it is not known
	Facts []Fact   // in the order in which they can be found; none where the row has none
}

// Fact is one passage's part in an answer.
type Fact struct {
	Title   string `json:"title"`
	Text    string `json:"text"`              // the sentence or paragraph that has it; "" if any under the title will do
	Query   string `json:"query,omitempty"`   // what would find it, if not the title
	Finding string `json:"finding,omitempty"` // what it adds, if that is shorter than Text
}

// paragraph is a passage that came with a question.
type paragraph struct {
	Passage
	sentences  []string
	supporting bool
	number     int
}

// HasParagraphs reports whether a row brings its own passages.
func HasParagraphs(row data.Row) bool {
	var text string
	return !row.Has("text") && (row.Has("paragraphs") || row.Has("context") && row.Get("context", &text) != nil)
}

// titled is HotpotQA's lists of [title, value], or the hub's form of them, {"title": […], other: […]}.
type titled[T any] []struct {
	title string
	value T
}

func (t *titled[T]) UnmarshalJSON(text []byte) error {
	var pairs [][2]json.RawMessage
	if text[0] == '{' {
		var columns struct {
			Title, Sentences, Content []json.RawMessage
			SentID                    []json.RawMessage `json:"sent_id"`
		}
		err := json.Unmarshal(text, &columns)
		values := slices.Concat(columns.Sentences, columns.Content, columns.SentID)
		if err != nil || len(values) != len(columns.Title) {
			return errors.New("the lists differ in length")
		}
		for i := range values {
			pairs = append(pairs, [2]json.RawMessage{columns.Title[i], values[i]})
		}
	} else if err := json.Unmarshal(text, &pairs); err != nil {
		return err
	}
	*t = make(titled[T], len(pairs))
	for i, pair := range pairs {
		if err := errors.Join(json.Unmarshal(pair[0], &(*t)[i].title), json.Unmarshal(pair[1], &(*t)[i].value)); err != nil {
			return err
		}
	}
	return nil
}

func paragraphsOf(row data.Row) (paragraphs []paragraph, err error) {
	if !HasParagraphs(row) {
		return nil, nil
	}
	if row.Has("paragraphs") {
		var listed []struct {
			Idx        int
			Title      string
			Text       string `json:"paragraph_text"`
			Supporting bool   `json:"is_supporting"`
		}
		err = row.GetAs("paragraphs", &listed, `a list of {"title", "paragraph_text"}, as in MuSiQue`)
		for _, p := range listed {
			paragraphs = append(paragraphs, paragraph{Passage: Passage{Title: p.Title, Text: p.Text}, supporting: p.Supporting, number: p.Idx})
		}
		return paragraphs, err
	}
	var listed titled[[]string]
	err = row.GetAs("context", &listed, "a list of [title, sentences], as in HotpotQA")
	for _, p := range listed {
		paragraphs = append(paragraphs, paragraph{Passage: Passage{Title: p.title, Text: strings.Join(strings.Fields(strings.Join(p.value, " ")), " ")}, sentences: p.value})
	}
	return paragraphs, err
}

// ParseQuestion reads a question of HotpotQA, 2WikiMultihopQA or MuSiQue, or any problem. A row of
// another source may list its Facts as "supporting".
func ParseQuestion(row data.Row) (q Question, err error) {
	if q.Problem, err = data.ParseQuestion(row); err != nil {
		return q, err
	}
	if row.Has("answer_aliases") && q.Answer != "" {
		if err := row.GetAs("answer_aliases", &q.Golds, "a list of strings"); err != nil {
			return q, err
		}
	}
	if q.Answer != "" {
		q.Golds = append(q.Golds, q.Answer)
	}
	paragraphs, err := paragraphsOf(row)
	switch {
	case err != nil:
	case row.Has("supporting"):
		err = row.GetAs("supporting", &q.Facts, `a list of {"title", "text"}`)
	case row.Has("supporting_facts"):
		err = q.readSentences(paragraphs)
	default:
		err = q.readDecomposition(paragraphs)
	}
	if len(q.Facts) == 0 {
		q.Facts = nil
	}
	return q, err
}

// readSentences takes HotpotQA's supporting facts, and 2WikiMultihopQA's triples where there is one for each.
func (q *Question) readSentences(paragraphs []paragraph) error {
	var places titled[int]
	if err := q.Row.GetAs("supporting_facts", &places, "a list of [title, sentence number]"); err != nil {
		return err
	}
	var triples [][3]string
	if q.Row.Get("evidences", &triples) != nil || len(triples) != len(places) {
		triples = nil
	}
	for i, place := range places {
		fact := Fact{Title: place.title}
		for _, p := range paragraphs {
			if p.Title == place.title && place.value >= 0 && place.value < len(p.sentences) {
				fact.Text = strings.TrimSpace(p.sentences[place.value])
			}
		}
		if triples != nil {
			subject, relation, object := triples[i][0], triples[i][1], triples[i][2]
			fact.Query = subject
			fact.Finding = fmt.Sprintf("%s, %s: %s.", subject, relation, object)
		}
		q.Facts = append(q.Facts, fact)
	}
	if triples == nil { // HotpotQA's are in no order, so those that the question names go first
		named := func(f Fact) int {
			if name, _, _ := strings.Cut(f.Title, " ("); grade.Mentions(q.Prompt.String(), name) {
				return 0
			}
			return 1
		}
		slices.SortStableFunc(q.Facts, func(a, b Fact) int { return named(a) - named(b) })
	}
	return nil
}

// readDecomposition takes MuSiQue's sub-questions, in which #1 stands for the first one's answer.
func (q *Question) readDecomposition(paragraphs []paragraph) error {
	var hops []struct {
		Question, Answer string
		Paragraph        *int `json:"paragraph_support_idx"`
	}
	if q.Row.Has("question_decomposition") {
		if err := q.Row.GetAs("question_decomposition", &hops, `a list of {"question", "answer", "paragraph_support_idx"}`); err != nil {
			return err
		}
	}
	answers := []string{" >> ", " "}
	for n, hop := range hops {
		query := strings.NewReplacer(answers...).Replace(hop.Question)
		answers = append(answers, fmt.Sprintf("#%d", n+1), hop.Answer)
		if at := slices.IndexFunc(paragraphs, func(p paragraph) bool { return hop.Paragraph != nil && p.number == *hop.Paragraph }); at >= 0 {
			q.Facts = append(q.Facts, Fact{
				Title:   paragraphs[at].Title,
				Text:    around(paragraphs[at].Text, hop.Answer),
				Query:   query,
				Finding: strings.TrimRight(query, " ?") + ": " + hop.Answer + ".",
			})
		}
	}
	for _, p := range paragraphs {
		if p.supporting && hops == nil {
			q.Facts = append(q.Facts, Fact{Title: p.Title, Text: p.Text})
		}
	}
	return nil
}

// around narrows a paragraph to the words near an answer, since only the passage with those has the fact.
func around(text, answer string) string {
	const reach = 6 // words
	before, after, found := strings.Cut(text, answer)
	if !found {
		return text
	}
	left, right := strings.SplitAfter(before, " "), strings.SplitAfter(after, " ")
	return strings.TrimSpace(strings.Join(left[max(0, len(left)-reach):], "") + answer + strings.Join(right[:min(reach, len(right))], ""))
}

func (f Fact) query() string { return cmp.Or(f.Query, f.Title, f.Text) }

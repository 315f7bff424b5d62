package data

import (
	"encoding/json"
	"slices"
	"strings"

	"fullstep/internal/boxed"
)

// The layouts of problems that people train on.

// withAnswer finds the gold answer of a problem that has no "answer": verl's and DAPO's, OlympiadBench's, ARC's, AQuA's,
// or the box of MATH's and NuminaMath's "solution".
func withAnswer(row Row) Row {
	if row.lists("answer") {
		return row
	}
	var text string
	var answer json.RawMessage
	switch {
	case row.nested("reward_model.ground_truth") != nil:
		answer = row.nested("reward_model.ground_truth")
	case row.nested("final_answer.0") != nil && row.firstOf("completion", "completions") == "": // beside those it is a model's answer, which solve wrote
		answer = row.embeddedJSON("final_answer")
	case row.nested("final_answer.0") != nil && row.raw("final_answer")[0] == '[':
		answer = row.raw("final_answer")
	case row.Has("answerKey"):
		answer = row.raw("answerKey")
	case row.Has("options") && row.Get("correct", &text) == nil:
		return row.renamed("correct", "answer")
	case row.Get("solution", &text) == nil && row.firstOf("completion", "completions", "chosen") == "":
		if content := boxedAnswer(text); content != "" { // or else it is null, and a proof among problems is left out and counted
			answer, _ = marshal(content) // a string cannot fail
		}
	default:
		return row
	}
	row.derived |= derivedAnswer
	return row.With("answer", answer)
}

func boxedAnswer(solution string) string {
	return boxed.Last(solution, func(a, b string) bool { return a == b }).Content
}

// withBody puts ASDiv's "body" before the question, unless it is there already.
func withBody(row Row) Row {
	var body, question string
	const longest = 2000 // a longer one is a page or a post, and no part of a word problem
	if row.Get("body", &body) != nil || row.Get("question", &question) != nil || len(body) > longest || strings.Contains(question, strings.TrimSpace(body)) {
		return row
	}
	return row.With("question", strings.TrimSpace(body)+" "+question)
}

// withVerdictOfLabel reads the "label" of TRL's unpaired rows as "correct". Beside an "answer" it may mean anything.
func withVerdictOfLabel(row Row) Row {
	isFalse := slices.Contains([]string{"false", `"false"`}, strings.ToLower(string(row.raw("label"))))
	isTrue := slices.Contains([]string{"true", `"true"`}, strings.ToLower(string(row.raw("label"))))
	if row.lists("correct") || row.lists("answer") || row.firstOf("completion", "messages") == "" || !isFalse && !isTrue {
		return row
	}
	if isTrue { // a false one changes what is trained on, so earlier work on the file must not resume
		row.derived |= derivedCorrect
	}
	return row.With("correct", isTrue)
}

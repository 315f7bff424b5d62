package data

import (
	"errors"
	"regexp"
	"strings"
)

// ErrUnaligned marks a row of Math-Shepherd's that cannot be read. The published file has some, so
// they are to be left out and counted.
var ErrUnaligned = errors.New(`"input" is not a problem and steps from "Step 1:" on, each ending in ` + StepTag + ` where "label" has + or -`)

var firstStep = regexp.MustCompile(`(?is)^(.+)(step 1:.*)$`)

// Standardize gives a row of a published data set or of another trainer the columns that the parsers read.
// Any other row keeps its own, in our letter case. A PRM800K row may give several rows, or none.
func Standardize(row Row) (_ []Row, err error) {
	if row.Has("Body") && row.Has("Question") && row.firstOf(promptColumns...) == "" {
		row, err = fromSVAMP(row)
		return []Row{row}, err
	}
	if row, err = WithPlainNames(row); err != nil {
		return nil, err
	}
	label := row.raw("label")
	hasPrompt := row.firstOf(promptColumns...) != "" || row.Has("messages")
	switch {
	case !hasPrompt && row.Has("instruction") && (!row.Has("chosen") || row.raw("chosen")[0] != '['):
		row, err = fromAlpaca(row)
	case !hasPrompt && row.Has("conversations"):
		row, err = fromShareGPT(row)
	case row.Has("golden_answers") && !row.lists("answer"):
		row, err = fromFlashRAG(row)
	case label == nil || row.firstOf("completion", "completions", "messages", "chosen") != "":
		// The layouts below have a "label" and no response under one of our names.
	case label[0] == '{' && row.Has("question") && row.raw("question")[0] == '{':
		return fromPRM800K(row)
	case label[0] == '"' && row.Has("input") && row.firstOf(promptColumns...) == "":
		row, err = fromMathShepherd(row)
	case row.Has("steps") && row.raw("steps")[0] == '[':
		row, err = fromProcessBench(row)
	}
	if err != nil {
		return nil, err
	}
	row = withVerdictOfLabel(row)
	if row.firstOf(promptColumns...) == "" || wasSampledHere(row) {
		return []Row{row}, nil
	}
	row = withAnswer(row)
	if row.lists("answer") && !row.Has("chosen") { // any other row's prompt may be text that has been through a template
		row = withOptions(withBody(row))
	}
	return []Row{row}, nil
}

// wasSampledHere is true for a row that has the prompt that its response was given.
func wasSampledHere(row Row) bool {
	return row.Has("problem_id") && row.firstOf("completion", "chosen", "first", "candidates") != ""
}

func fromSVAMP(row Row) (Row, error) {
	var body, question string
	if err := row.GetAs("Body", &body, "a string"); err != nil {
		return row, err
	}
	err := row.GetAs("Question", &question, "a string")
	row = row.With("question", strings.TrimSpace(body)+" "+question)
	if row.lists("Answer") && !row.lists("answer") {
		row = row.With("answer", row.raw("Answer"))
	}
	return row, err
}

func fromFlashRAG(row Row) (Row, error) {
	var answers []string
	err := row.GetAs("golden_answers", &answers, "a list of strings")
	if err != nil || len(answers) == 0 {
		return row.With("answer", nil), err
	}
	return row.With("answer", answers[0]).With("answer_aliases", answers[1:]), nil
}

// withSteps sets a row's solution. A nil label is a step without one.
func withSteps(row Row, steps []string, labels []*bool) Row {
	return row.With("completion", strings.Join(steps, "")).With("completions", steps).With("labels", labels)
}

// fromProcessBench labels the steps up to the first wrong one, whose index is "label", or -1.
func fromProcessBench(row Row) (Row, error) {
	var steps []string
	var firstError int
	if err := row.GetAs("steps", &steps, "a list of strings"); err != nil {
		return row, err
	}
	if err := row.GetAs("label", &firstError, "the index of the first wrong step, or -1"); err != nil {
		return row, err
	}
	if firstError < -1 || firstError >= len(steps) {
		return row, row.Errorf(`"label" is %d but there are %d steps; make it the index of the first wrong step, from 0, or -1 for none`, firstError, len(steps))
	}
	if outcome := row.raw("final_answer_correct"); outcome != nil {
		row = row.With("correct", outcome)
	}
	labels := make([]*bool, len(steps))
	for i := range steps {
		if firstError < 0 || i <= firstError {
			labels[i] = new(i != firstError)
		}
		if i < len(steps)-1 {
			steps[i] += "\n\n"
		}
	}
	return withSteps(row, steps, labels), nil
}

// StepTag is what follows each step in Math-Shepherd's rows, and where its model is read.
const StepTag = "ки"

// fromMathShepherd reads "input", whose steps end in StepTag, and "label", the same text with + or -
// for each tag. It walks the two together, since those signs occur in the arithmetic too.
func fromMathShepherd(row Row) (Row, error) {
	var tagged, signed string
	if err := row.GetAs("input", &tagged, "a string"); err != nil {
		return row, err
	}
	if err := row.GetAs("label", &signed, "a string"); err != nil {
		return row, err
	}
	var steps []string
	var labels []*bool
	tagged = strings.TrimSpace(tagged)
	signed = strings.TrimSpace(signed)
	for tagged != "" || signed != "" || steps == nil {
		same := 0
		for same < min(len(tagged), len(signed)) && tagged[same] == signed[same] {
			same++
		}
		if !strings.HasPrefix(tagged[same:], StepTag) || same == len(signed) || signed[same] != '+' && signed[same] != '-' {
			return row, row.Errorf("%w", ErrUnaligned)
		}
		rest := tagged[same+len(StepTag):]
		separator := rest[:len(rest)-len(strings.TrimLeft(rest, " \r\n"))]
		steps = append(steps, strings.TrimRight(tagged[:same], " ")+separator)
		labels = append(labels, new(signed[same] == '+'))
		tagged = rest[len(separator):]
		signed = strings.TrimLeft(signed[same+1:], " \r\n")
	}
	parts := firstStep.FindStringSubmatch(steps[0])
	if parts == nil {
		return row, row.Errorf("%w", ErrUnaligned)
	}
	row = row.With("question", strings.TrimSpace(parts[1]))
	steps[0] = parts[2]
	return withSteps(row, steps, labels), nil
}

// ratedStep is one way to go on, as PRM800K's labellers rated it: 1, 0 for neutral, or -1.
type ratedStep struct {
	Text    string
	Rating  *int
	Flagged bool
}

func (s ratedStep) label() *bool {
	if s.Rating == nil || s.Flagged {
		return nil
	}
	return new(*s.Rating >= 0) // a neutral step is no error
}

// fromPRM800K gives a row for the path that the labeller followed, and one for each other rated
// step. Those repeat the path before them without its labels, so that no label counts twice.
func fromPRM800K(row Row) (rows []Row, err error) {
	var question struct {
		Problem string
		Answer  *string `json:"ground_truth_answer"`
	}
	var label struct {
		Steps []struct {
			Completions []ratedStep
			Human       *ratedStep `json:"human_completion"`
			Chosen      *int       `json:"chosen_completion"`
		}
	}
	if err := row.GetAs("question", &question, `an object with the "problem", as in PRM800K`); err != nil {
		return nil, err
	}
	if err := row.GetAs("label", &label, `an object with rated "steps", as in PRM800K`); err != nil {
		return nil, err
	}
	row = row.Without("label").With("question", question.Problem).With("answer", question.Answer)
	add := func(texts []string, labels []*bool) {
		steps := make([]string, len(texts))
		reason := "length"
		for i, text := range texts {
			steps[i] = text + "\n\n"
		}
		if last := len(texts) - 1; strings.Contains(texts[last], "# Answer") {
			steps[last] = texts[last]
			reason = "stop"
		}
		rows = append(rows, withSteps(row, steps, labels).With("finish_reason", reason))
	}
	var path []string
	var pathLabels []*bool
	for n, step := range label.Steps {
		var taken *ratedStep
		if step.Human != nil {
			taken = &ratedStep{Text: step.Human.Text, Rating: new(1)}
		}
		if step.Chosen != nil {
			if *step.Chosen < 0 || *step.Chosen >= len(step.Completions) {
				return nil, row.Errorf(`step %d has %d completions but "chosen_completion" is %d; mend or remove the row`, n+1, len(step.Completions), *step.Chosen)
			}
			taken = &step.Completions[*step.Chosen]
		} else if taken == nil && len(step.Completions) > 0 {
			taken = &step.Completions[0] // the last step: the one that the solution itself went on with
		}
		for i := range step.Completions {
			if other := &step.Completions[i]; other != taken && other.label() != nil {
				add(append(path, other.Text), append(make([]*bool, len(path)), other.label()))
			}
		}
		if taken == nil {
			break
		}
		path = append(path, taken.Text)
		pathLabels = append(pathLabels, taken.label())
	}
	if path != nil {
		add(path, pathLabels)
	}
	return rows, nil
}

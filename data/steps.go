package data

import (
	"regexp"
	"slices"
	"strings"

	"fullstep/internal/input"
	"fullstep/internal/lists"
)

var (
	// Both allow the Markdown that models put around them: "### Step 2:", "**Final Answer:**".
	stepMarker      = regexp.MustCompile(`(?i)^[ \t#*_>-]*step ?\d+[*_]*[:：]`)
	finalAnswerLine = regexp.MustCompile(`(?i)^(?:[ \t#*_]*(?:the (?:final )?answer is\b|(?:final )?answer[*_]*:)|#### *[-$]*\d[\d,./]*\s*$)`)
	// Within a line a marker must open a sentence, which "as in Step 1: …" does not.
	inlineStepMarker = regexp.MustCompile(`[^\s\d][\d ]*[.!?] +(Step \d+:)`)
	environmentStart = regexp.MustCompile(`^\\begin\{[^{}\s]+\}`)
)

// StepRule says where a solution is cut into steps.
type StepRule string

// The rules. The zero value is AutoSteps.
const (
	AutoSteps      StepRule = "auto" // at "Step n:" markers, or without those at blank lines, or without those at every line
	ParagraphSteps StepRule = "paragraphs"
	LineSteps      StepRule = "lines"
)

// Check refuses a rule that is none of these.
func (r StepRule) Check() error {
	if !slices.Contains([]StepRule{"", AutoSteps, ParagraphSteps, LineSteps}, r) {
		return input.Errorf("--steps is %q; use one of auto, paragraphs, lines", r)
	}
	return nil
}

// RuleOf finds the rule that cuts the most responses as they are cut. A tie goes to
// ParagraphSteps, and then to LineSteps.
func RuleOf(responses []Response) StepRule {
	best := AutoSteps
	most := -1
	for _, rule := range []StepRule{ParagraphSteps, LineSteps, AutoSteps} {
		matches := 0
		for _, response := range responses {
			if slices.Equal(rule.Split(response.Text()), response.Steps) {
				matches++
			}
		}
		if matches > most {
			best = rule
			most = matches
		}
	}
	return best
}

// SplitSteps is AutoSteps.Split.
func SplitSteps(text string) []string { return AutoSteps.Split(text) }

// Split cuts a solution. A final-answer line is a step of its own. No cut falls inside a display
// formula, a LaTeX environment or a code fence. The steps rejoin to text, and none is only white
// space unless the whole text is.
func (r StepRule) Split(text string) []string { return r.split(text, false) }

// FirstStep takes the first step of a text that is still being written, once the next has begun.
// AutoSteps cannot know yet that no blank line will come, so here it never cuts at a mere line.
func (r StepRule) FirstStep(text string) (step string, over bool) {
	if steps := r.split(text, true); len(steps) > 1 {
		return steps[0], true
	}
	return "", false
}

// split cuts a text. growing says that the model is still generating it.
func (r StepRule) split(text string, growing bool) []string {
	if text == "" {
		return nil
	}
	blocks := unbreakableBlocks(text, growing)
	var markers, paragraphs, lines, answers []int
	afterBlank := false
	afterAnswer := false
	end := 0
	for line := range strings.Lines(text) {
		start := end
		end += len(line)
		trimmed := strings.TrimSpace(line)
		if trimmed == "" {
			afterBlank = true
			continue
		}
		if !blocks.contain(start) {
			isAnswer := finalAnswerLine.MatchString(line)
			if stepMarker.MatchString(line) {
				markers = append(markers, start)
			}
			if afterBlank && len(lines) > 0 {
				paragraphs = append(paragraphs, start)
			}
			if isAnswer || afterAnswer {
				answers = append(answers, start)
			}
			lines = append(lines, start)
			// After a bare "Final answer:" the answer itself is still to come.
			afterAnswer = isAnswer && !strings.HasSuffix(strings.TrimRight(trimmed, "*_"), ":")
		}
		afterBlank = false
		if strings.Contains(trimmed[1:], "Step ") {
			for _, match := range inlineStepMarker.FindAllStringSubmatchIndex(line, -1) {
				if !blocks.contain(start + match[2]) {
					markers = append(markers, start+match[2])
				}
			}
		}
	}
	switch {
	case r == LineSteps:
		return cutAt(text, lines)
	case markers != nil && r != ParagraphSteps:
		return cutAt(text, slices.Concat(markers, answers, inThought(text, paragraphs)))
	case paragraphs != nil || r == ParagraphSteps || growing:
		return cutAt(text, append(paragraphs, answers...))
	}
	return cutAt(text, lines)
}

// inThought keeps the cuts up to the start of the reply, which leave something between them besides a thought's tags.
func inThought(text string, cuts []int) []int {
	length := thoughtLength(text)
	firstWord := len(emptyThought.FindString(text))
	return lists.Filter(cuts, func(cut int) bool {
		return cut > firstWord && cut <= length && !strings.HasPrefix(text[cut:], thoughtEnd)
	})
}

var emptyThought = regexp.MustCompile(`^\s*(?:` + thoughtStart + `)?\s*(?:` + thoughtEnd + `)?\s*`)

// cutAt skips any cut that would end a step of only white space.
func cutAt(text string, cuts []int) []string {
	slices.Sort(cuts)
	var steps []string
	start := 0
	for _, cut := range cuts {
		if strings.TrimSpace(text[start:cut]) != "" {
			steps = append(steps, text[start:cut])
			start = cut
		}
	}
	return append(steps, text[start:])
}

type block struct{ start, end int }

// blockList is in order and without overlaps.
type blockList []block

func (blocks blockList) contain(offset int) bool {
	after, _ := slices.BinarySearchFunc(blocks, offset, func(b block, offset int) int { return b.start - offset })
	return after > 0 && offset < blocks[after-1].end
}

// unbreakableBlocks finds the formulas and fences. One that is never closed runs to the end, as in a
// truncated solution. The exception is a lone $$ in a text that is not growing, which is more often a typo.
func unbreakableBlocks(text string, growing bool) blockList {
	var blocks blockList
	for i := 0; i < len(text); {
		rest := text[i:]
		length := 0
		switch {
		case strings.HasPrefix(rest, "```"), strings.HasPrefix(rest, "~~~") && (i == 0 || text[i-1] == '\n'):
			fence := rest[:len(rest)-len(strings.TrimLeft(rest, rest[:1]))]
			length = blockLength(rest, fence, fence)
		case strings.HasPrefix(rest, "$$") && (growing || strings.Contains(rest[2:], "$$")):
			length = blockLength(rest, "$$", "$$")
		case strings.HasPrefix(rest, `\[`):
			length = blockLength(rest, `\[`, `\]`)
		case strings.HasPrefix(rest, `\begin{`) && environmentStart.MatchString(rest):
			opening := environmentStart.FindString(rest)
			length = blockLength(rest, opening, `\end`+strings.TrimPrefix(opening, `\begin`))
		case strings.HasPrefix(rest, `\\`), strings.HasPrefix(rest, `\$`):
			i++ // so that \\[2pt] and \$$ open nothing
		}
		if length > 0 {
			blocks = append(blocks, block{i, i + length})
		}
		i += max(length, 1)
	}
	return blocks
}

// blockLength measures the block that text starts with. An environment may nest in its own kind.
func blockLength(text, opening, closing string) int {
	depth := 1
	for i := len(opening); i < len(text); i++ {
		if strings.HasPrefix(text[i:], closing) {
			depth--
			if depth == 0 {
				return i + len(closing)
			}
		} else if opening != `\[` && strings.HasPrefix(text[i:], opening) {
			depth++
		}
	}
	return len(text)
}

package notation

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	end     tokenKind = iota
	numeral           // digits, without separators
	letter            // a variable or a constant
	word              // prose
	command           // a LaTeX command or a function's name, without the backslash
	mark              // an operator or a bracket
)

type token struct {
	kind   tokenKind
	text   string
	spaced bool // whether blank space came before it
}

type lexer struct {
	rest     string
	tokens   []token
	spaced   bool
	brackets int // how many are open; inside them a comma separates values
	braces   int
	proseAt  int // the depth of braces at which \text{ began, or 0
}

func lex(text string) []token {
	// Text that has been through JSON twice has every backslash doubled.
	if doubled := strings.Count(text, `\\`); doubled > 0 && 2*doubled == strings.Count(text, `\`) {
		text = strings.ReplaceAll(text, `\\`, `\`)
	}
	l := lexer{rest: plainForms.Replace(text), spaced: true}
	for l.rest != "" {
		l.next()
	}
	for n := len(l.tokens); n > 0 && l.tokens[n-1].kind == mark && strings.Contains(".,;", l.tokens[n-1].text); n-- {
		l.tokens = l.tokens[:n-1]
	}
	return l.tokens
}

// Spelling is an answer without its layout, for comparing answers that cannot be parsed.
func Spelling(text string) string {
	var parts []string
	for _, t := range lex(text) {
		if t.kind == word {
			t.text = strings.ToLower(t.text)
		}
		parts = append(parts, t.text)
	}
	return strings.Join(parts, " ")
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind, text, l.spaced})
	l.spaced = false
}

func (l *lexer) last() token {
	if len(l.tokens) == 0 {
		return token{}
	}
	return l.tokens[len(l.tokens)-1]
}

func (l *lexer) take(count int) string {
	taken := l.rest[:count]
	l.rest = l.rest[count:]
	return taken
}

func (l *lexer) takeWhile(test func(byte) bool) string {
	count := 0
	for count < len(l.rest) && test(l.rest[count]) {
		count++
	}
	return l.take(count)
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func (l *lexer) next() {
	switch c := l.rest[0]; {
	case isDigit(c), c == '.' && len(l.rest) > 1 && isDigit(l.rest[1]), strings.HasPrefix(l.rest, `.\overline`):
		l.number()
	case isLetter(c):
		l.letters(l.takeWhile(isLetter))
	case c == '\\' && len(l.rest) > 1:
		l.take(1)
		l.escape()
	case c >= utf8.RuneSelf && chineseWord.MatchString(l.rest):
		l.emit(word, l.take(len(chineseWord.FindString(l.rest))))
	default:
		r, size := utf8.DecodeRuneInString(l.rest)
		text := l.take(size)
		if unicode.IsSpace(r) || r == '~' {
			l.spaced = true
		} else if !unicode.Is(unicode.Sc, r) { // a currency sign, or the $ around mathematics
			l.mark(text)
		}
	}
}

func (l *lexer) mark(text string) {
	switch text {
	case "(", "[", `\{`, "⟨":
		l.brackets++
	case ")", "]", `\}`, "⟩":
		l.brackets--
	case "{":
		l.braces++
	case "}":
		closesProse := l.proseAt > 0 && l.braces == l.proseAt
		l.braces--
		if closesProse {
			l.proseAt = 0
			return
		}
	}
	l.emit(mark, text)
}

var (
	groupedDigits = regexp.MustCompile(`^[1-9]\d{0,2}(?:(?:,\\! ?| ?\{, ?\}|\\,| )\d{3})+`)
	commaDigits   = regexp.MustCompile(`^[1-9]\d{0,2}(?:,\d{3})+`)
	exponentPart  = regexp.MustCompile(`^[eE][-+]?\d+`)
	anotherLetter = regexp.MustCompile(`^ *[a-zA-Z]\b`)
	chineseWord   = regexp.MustCompile(`^(?:[万亿]|\p{Han}+)`)
	timeOfDay     = regexp.MustCompile(`^\.[mM]\b\.?`)
)

func (l *lexer) number() {
	grouped := groupedDigits.FindString(l.rest)
	if last := l.last(); grouped == "" && l.brackets <= 0 && (last.text != "," || l.spaced) {
		grouped = commaDigits.FindString(l.rest)
	}
	var text string
	// In 1,2345 and in 1,234,56 the commas do not group thousands.
	if after := strings.TrimPrefix(l.rest[len(grouped):], ","); grouped != "" && (after == "" || !isDigit(after[0])) {
		text = strings.Map(func(r rune) rune {
			if unicode.IsDigit(r) {
				return r
			}
			return -1
		}, l.take(len(grouped)))
	} else {
		text = l.takeWhile(isDigit)
	}
	if len(l.rest) > 1 && l.rest[0] == '.' && (isDigit(l.rest[1]) || strings.HasPrefix(l.rest[1:], `\overline`)) {
		text += l.take(1) + l.takeWhile(isDigit)
	} else if strings.HasPrefix(l.rest, "./") { // a float as programs write it: 1./3
		l.take(1)
	}
	// Nobody writes 0.2 as 2e-1, which is more likely Euler's number.
	if exponent := exponentPart.FindString(l.rest); exponent != "" && (exponent != "e-1" && exponent != "e+1" || strings.Contains(text, ".")) {
		text += strings.ToLower(l.take(len(exponent)))
	}
	l.emit(numeral, text)
}

func (l *lexer) letters(run string) {
	last := l.last()
	lower := strings.ToLower(run)
	if suffix := timeOfDay.FindString(l.rest); suffix != "" && (lower == "a" || lower == "p") {
		l.take(len(suffix))
		l.emit(word, lower+"m")
		return
	}
	name := run
	if standard, ok := commands[run]; ok {
		name = standard
	}
	afterAmount := last.kind == numeral || last.kind == mark && last.text == "}"
	inUnit := last.kind == word || last.text == "/" && len(l.tokens) > 1 && l.tokens[len(l.tokens)-2].kind == word
	switch {
	case lower == "and" || lower == "or":
		l.emit(mark, lower)
	case run == "U" && (last.text == ")" || last.text == "]"):
		l.emit(mark, "∪")
	case name == "sec" && afterAmount && strings.Trim(l.rest, " .}$") == "":
		l.emit(word, "s")
	case !inUnit && (functions[name] || name == "sqrt"):
		l.emit(command, name)
	case !inUnit && greek[name]:
		l.emit(letter, name)
	case l.proseAt > 0 && run != "e" && run != "i", inUnit,
		IsWord(run) && (l.spaced || len(run) > 3 || last.kind == mark),
		afterAmount && (len(run) > 1 && run != "mg" && unitName(run) != "" || lower == "th" || lower == "st" || lower == "nd" || lower == "rd"),
		afterAmount && l.spaced && (run == "of" || run == "sq" || run == "mg"),
		// A lone letter is a unit only after the answer's one number, as in "5 m".
		len(l.tokens) == 1 && afterAmount && l.spaced && strings.Contains("m g L", run) && !anotherLetter.MatchString(l.rest),
		len(l.tokens) == 0 && lower == "no":
		l.emit(word, run)
	default:
		for i := range run {
			l.emit(letter, run[i:i+1])
		}
	}
}

// escape reads what follows a backslash.
func (l *lexer) escape() {
	var name string
	if strings.HasPrefix(l.rest, "quad") { // often run into what follows by the removal of spaces
		name = l.take(len("quad"))
	} else {
		name = l.takeWhile(isLetter)
	}
	if standard, ok := commands[name]; ok {
		name = standard
	}
	switch {
	case name == "":
		l.escapedMark(l.take(1))
	case prose[name]:
		if rest, ok := strings.CutPrefix(strings.TrimLeft(l.rest, " "), "{"); ok && l.proseAt == 0 {
			l.rest = rest
			l.spaced = true
			l.braces++
			l.proseAt = l.braces
		}
	case layout[name]:
		l.spaced = l.spaced || strings.HasSuffix(name, "quad")
		if name == "left" || name == "right" {
			l.rest = strings.TrimPrefix(l.rest, ".")
		}
	case name == "begin" || name == "end" || name == "mathbb":
		argument, rest, _ := strings.Cut(l.rest, "}")
		l.rest = rest
		l.emit(command, name+" "+strings.Trim(argument, "{ "))
	case signs[name] != "":
		l.mark(signs[name])
	case greek[name]:
		l.emit(letter, name)
	default:
		l.emit(command, name)
	}
}

func (l *lexer) escapedMark(text string) {
	switch text {
	case "{", "}", `\`:
		l.mark(`\` + text)
	case ",", ";", ":", " ", "\n":
		l.spaced = true
	case "!", "$", "(", ")", "[", "]":
	default:
		l.mark(text)
	}
}

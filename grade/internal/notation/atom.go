package notation

import (
	"strconv"
	"strings"
)

func (p *parser) atom() *Node {
	switch next := p.advance(); next.kind {
	case numeral:
		return p.numeral(next.text)
	case letter:
		return p.symbol(next.text)
	case word:
		return p.words(next.text)
	case command:
		return p.command(next.text)
	case mark:
		return p.bracketed(next.text)
	}
	return p.fail()
}

func isWhole(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func (p *parser) numeral(text string) *Node {
	switch next := p.peek(0); {
	case next.kind == command && next.text == "overline" && strings.Contains(text, "."):
		p.advance()
		return p.repeating(text, p.argument())
	case !isWhole(text):
	case p.accept("_"):
		return &Node{Kind: Quantity, Text: "base " + p.subscript(), Args: []*Node{number(text)}}
	case next.kind == command && next.text == "frac":
		p.advance()
		return mixed(text, Call("/", p.argument(), p.argument()))
	case next.kind == numeral && p.peek(1).text == "/" && p.peek(2).kind == numeral:
		fraction := Call("/", number(next.text), number(p.peek(2).text))
		p.tokens = p.tokens[3:]
		return mixed(text, fraction)
	}
	return number(text)
}

// mixed reads 2½ as a sum when the fraction is a proper one of whole numbers, and else as a product.
func mixed(whole string, fraction *Node) *Node {
	numerator, numeratorErr := strconv.Atoi(fraction.Args[0].Text)
	denominator, denominatorErr := strconv.Atoi(fraction.Args[1].Text)
	if numeratorErr == nil && denominatorErr == nil && numerator < denominator {
		return Call("+", number(whole), fraction)
	}
	return Call("*", number(whole), fraction)
}

// repeating turns 0.1\overline{6} into 0.1 + 6/90.
func (p *parser) repeating(start string, period *Node) *Node {
	if period.Kind != Number || !isWhole(period.Text) {
		return p.fail()
	}
	_, decimals, _ := strings.Cut(start, ".")
	denominator := strings.Repeat("9", len(period.Text)) + strings.Repeat("0", len(decimals))
	return Call("+", number(start+"0"), Call("/", period, number(denominator)))
}

func (p *parser) symbol(name string) *Node {
	if p.accept("_") {
		name += "_" + p.subscript()
	}
	for p.accept("'") {
		name += "'"
	}
	symbol := &Node{Kind: Symbol, Text: name}
	if arguments := p.definedFunction(name); arguments != nil {
		return Call(name+"()", arguments...)
	}
	// Brackets multiply, except after a letter that usually names a function or around a lone number: I(0).
	atNumber := symbol.IsVariable() && p.peek(1).kind == numeral && p.peek(2).text == ")"
	if !p.at("(") || !atNumber && !strings.Contains("f g h P", strings.TrimRight(name, "'")) {
		return symbol
	}
	argument := p.nested(p.atom)
	if name[0] != 'f' && (argument.Is(Apply, "+") || argument.Is(Apply, "-")) { // as in g(h+1)
		return Call("*", symbol, argument)
	}
	return Call(name+"()", argument)
}

// definedFunction reads the (12, 5) of "N(12, 5) = …": other letters or numbers in brackets, before an equals sign.
func (p *parser) definedFunction(name string) (arguments []*Node) {
	for i := 0; p.peek(i).text == "(" && i == 0 || p.peek(i).text == "," && i > 0; i += 2 {
		switch argument := p.peek(i + 1); {
		case argument.kind == numeral:
			arguments = append(arguments, number(argument.text))
		case argument.kind == letter && argument.text != name:
			arguments = append(arguments, &Node{Kind: Symbol, Text: argument.text})
		default:
			return nil
		}
		if p.peek(i+2).text == ")" && p.peek(i+3).text == "=" {
			p.tokens = p.tokens[i+3:]
			return arguments
		}
	}
	return nil
}

// subscript reads a label, which is compared as text.
func (p *parser) subscript() (label string) {
	if !p.accept("{") {
		return p.advance().text
	}
	open := 1
	for len(p.tokens) > 0 {
		if p.at("{") {
			open++
		} else if p.at("}") {
			open--
		}
		if open == 0 {
			break
		}
		label += p.advance().text
	}
	p.expect("}")
	return label
}

func (p *parser) words(first string) *Node {
	if len(first) == 1 && p.peek(0).kind != word {
		return p.symbol(first)
	}
	text := first
	for p.peek(0).kind == word {
		text += " " + p.advance().text
	}
	return &Node{Kind: Words, Text: strings.ToLower(text)}
}

// argument reads what a LaTeX command takes: a group, or one character, as in \frac12.
func (p *parser) argument() *Node {
	switch next := p.peek(0); {
	case next.kind == numeral && len(next.text) > 1:
		p.tokens[0].text = next.text[1:]
		return number(next.text[:1])
	case next.kind == numeral:
		return number(p.advance().text)
	case next.kind == letter:
		return &Node{Kind: Symbol, Text: p.advance().text}
	}
	return p.nested(p.atom)
}

func (p *parser) command(name string) *Node {
	switch {
	case name == "frac":
		return Call("/", p.argument(), p.argument())
	case name == "binom":
		return Call("binom", p.argument(), p.argument())
	case name == "sqrt":
		index := number("2")
		if p.accept("[") {
			index = p.sum()
			p.expect("]")
		}
		if p.peek(0).kind == numeral { // √12 is the root of twelve
			return Call("root", number(p.advance().text), index)
		}
		return Call("root", p.argument(), index)
	case name == "dot", name == "ddot", name == "hat", name == "bar", name == "overline", name == "tilde":
		if accented := p.argument(); accented.Kind == Symbol {
			return p.symbol(accented.Text + " " + name)
		}
	case name == "emptyset":
		return &Node{Kind: Set}
	case name == "mathbb R":
		infinity := &Node{Kind: Symbol, Text: "infty"}
		return &Node{Kind: Tuple, Text: "()", Args: []*Node{Call("-", number("0"), infinity), infinity}}
	case functions[name]:
		return p.function(name)
	case name == "begin pmatrix", name == "begin bmatrix", name == "begin matrix", name == "begin array":
		return p.matrix(strings.TrimPrefix(name, "begin "))
	}
	return p.fail()
}

func (p *parser) function(name string) *Node {
	var base, power *Node
	if name == "log" && p.accept("_") {
		base = p.argument()
	}
	if p.accept("^") {
		power = p.exponent()
	}
	var operand *Node
	if p.at("(", "{") {
		operand = p.nested(p.atom)
	} else {
		// Without brackets, sin 2x cos x takes the letters up to the next function.
		operand = p.signed()
		for p.peek(0).kind == letter {
			operand = Call("*", operand, p.power())
		}
	}
	switch {
	case base != nil:
		operand = Call("/", Call("ln", operand), Call("ln", base))
	case power != nil && power.Same(Call("-", number("0"), number("1"))):
		return Call("arc"+name, operand)
	default:
		operand = Call(name, operand)
	}
	if power != nil {
		return Call("^", operand, power)
	}
	return operand
}

func (p *parser) matrix(environment string) *Node {
	if environment == "array" {
		p.subscript() // the columns' alignment
	}
	matrix := &Node{Kind: Matrix}
	closing := "end " + environment
	for len(matrix.Args) == 0 || p.accept(`\\`) && p.peek(0).text != closing {
		row := &Node{Kind: Tuple, Text: "()", Args: []*Node{p.sum()}}
		for p.accept("&") {
			row.Args = append(row.Args, p.sum())
		}
		matrix.Args = append(matrix.Args, row)
	}
	if p.advance().text != closing {
		return p.fail()
	}
	return matrix
}

func (p *parser) bracketed(opening string) *Node {
	if opening == "|" {
		p.bars++
		defer func() { p.bars-- }()
		return p.enclosed("abs", "|")
	}
	bars := p.bars
	p.bars = 0
	defer func() { p.bars = bars }()
	switch opening {
	case "⌊":
		return p.enclosed("floor", "⌋")
	case "⌈":
		return p.enclosed("ceil", "⌉")
	case "{":
		return p.group()
	case `\{`:
		return p.set()
	case "(", "[", "⟨":
		return p.tuple(opening)
	}
	return p.fail()
}

func (p *parser) enclosed(function, closing string) *Node {
	inner := p.sum()
	p.expect(closing)
	return Call(function, inner)
}

func (p *parser) group() *Node {
	defer p.expect("}")
	inner := p.list()
	switch p.peek(0).text {
	case "over":
		p.advance()
		return Call("/", inner, p.sum())
	case "choose":
		p.advance()
		return Call("binom", inner, p.sum())
	}
	return inner
}

func (p *parser) set() *Node {
	defer p.expect(`\}`)
	if p.at(`\}`) {
		return &Node{Kind: Set}
	}
	// {x | x > 1} says what its condition says.
	if bar := p.peek(1).text; p.peek(0).kind == letter && (bar == "|" || bar == ":") {
		p.tokens = p.tokens[2:]
		return p.list()
	}
	members := p.list()
	if members.Kind == List {
		return &Node{Kind: Set, Args: members.Args}
	}
	return &Node{Kind: Set, Args: []*Node{members}}
}

func (p *parser) tuple(opening string) *Node {
	items := []*Node{p.relation()}
	for p.accept(",", ";") {
		items = append(items, p.relation())
	}
	if !p.at(")", "]", "⟩") {
		return p.fail()
	}
	brackets := opening + p.advance().text
	if brackets == "⟨⟩" || brackets == "[]" && len(items) != 2 {
		brackets = "()"
	}
	if len(items) != 2 && brackets != "()" {
		return p.fail()
	}
	if len(items) == 1 {
		return items[0]
	}
	return &Node{Kind: Tuple, Text: brackets, Args: items}
}

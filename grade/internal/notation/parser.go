package notation

import (
	"slices"
	"strings"
)

const (
	// Longest is the size in bytes of the longest answer that is parsed.
	Longest = 2000
	deepest = 40
)

// A parser descends from the loosest binding to the tightest: list, relation, ratio, union, sum,
// product, power, atom. It never backtracks. On a failure it drops its tokens, which ends every loop.
type parser struct {
	tokens []token
	depth  int
	bars   int // open absolute values, within which | closes one
	failed bool
}

// Parse reads an answer, and returns nil if it cannot.
func Parse(text string) *Node {
	if len(text) > Longest {
		return nil
	}
	tokens := lex(spellOut(text))
	if node := parse(tokens); node != nil {
		return node
	}
	// In "cost of 3 pens = 6" only the last side is mathematics.
	for i, t := range slices.Backward(tokens) {
		if t.kind == mark && t.text == "=" {
			left := tokens[:i]
			if slices.ContainsFunc(left, func(t token) bool { return t.kind == word }) && isOneQuantity(left) {
				return parse(tokens[i+1:])
			}
			break
		}
	}
	return nil
}

// ParseResult reads what follows the last equals sign, if what precedes it is one quantity, readable or not. Otherwise it returns nil.
func ParseResult(text string) *Node {
	if len(text) > Longest {
		return nil
	}
	tokens := lex(text)
	for i, t := range slices.Backward(tokens) {
		if t.kind == mark && t.text == "=" && isOneQuantity(tokens[:i]) {
			return parse(tokens[i+1:])
		}
	}
	return nil
}

// isOneQuantity is false if the tokens list, compare or negate anything outside their brackets.
func isOneQuantity(tokens []token) bool {
	depth := 0
	for _, t := range tokens {
		switch t.text {
		case "(", "[", "{", `\{`:
			depth++
		case ")", "]", "}", `\}`:
			depth--
		case ",", ";", "and", "or", "not", "≠", "<", "≤", ">", "≥":
			if depth <= 0 {
				return false
			}
		}
	}
	return true
}

// ParseOption reads what follows the label of a multiple-choice answer, such as "(D) 40".
func ParseOption(text string) *Node {
	tokens := lex(text)
	end := slices.IndexFunc(tokens, func(t token) bool { return t.kind == mark && strings.Contains(").:", t.text) })
	option := tokens[end+1:]
	if len(option) > 0 && option[0].text == "}" {
		option = option[1:]
	}
	return parse(option)
}

func parse(tokens []token) *Node {
	p := parser{tokens: slices.Clone(tokens)}
	node := p.list()
	if p.at(";") {
		node = &Node{Kind: List, Text: ",", Args: []*Node{node}}
		for p.accept(";") {
			node.Args = append(node.Args, p.list())
		}
	}
	if p.failed || len(p.tokens) > 0 {
		return nil
	}
	return node
}

func (p *parser) peek(ahead int) token {
	if ahead >= len(p.tokens) {
		return token{}
	}
	return p.tokens[ahead]
}

func (p *parser) advance() token {
	next := p.peek(0)
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return next
}

func (p *parser) at(marks ...string) bool {
	return p.peek(0).kind == mark && slices.Contains(marks, p.peek(0).text)
}

func (p *parser) accept(marks ...string) bool {
	found := p.at(marks...)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.fail()
	}
}

func (p *parser) fail() *Node {
	p.failed = true
	p.tokens = nil
	return &Node{Kind: Words}
}

func (p *parser) list() *Node {
	list := &Node{Kind: List, Text: ",", Args: []*Node{p.relation()}}
	for p.at(",", "and", "or") {
		for p.at(",", "and", "or") {
			if connective := p.advance().text; connective != "," {
				list.Text = connective
			}
		}
		list.Args = append(list.Args, p.relation())
	}
	if len(list.Args) == 1 {
		return list.Args[0]
	}
	return list
}

func (p *parser) relation() *Node {
	p.accept("≈", "=") // the end of a calculation whose start is elsewhere
	relation := &Node{Kind: Relation, Args: []*Node{p.ratio()}}
	for p.at("=", "≈", "≠", "<", "≤", ">", "≥", "∈") {
		relation.Signs = append(relation.Signs, p.advance().text)
		relation.Args = append(relation.Args, p.ratio())
	}
	if len(relation.Args) == 1 {
		return relation.Args[0]
	}
	return relation
}

func (p *parser) ratio() *Node {
	node := p.union()
	if p.at(":") {
		node = &Node{Kind: Ratio, Args: []*Node{node}}
		for p.accept(":") {
			node.Args = append(node.Args, p.union())
		}
		// In 4:30 pm the unit belongs to the whole.
		if last := node.Args[len(node.Args)-1]; last.Kind == Quantity {
			node.Args[len(node.Args)-1] = last.Args[0]
			return &Node{Kind: Quantity, Text: last.Text, Args: []*Node{node}}
		}
	}
	return node
}

func (p *parser) union() *Node {
	node := p.quantity()
	for p.at("∪", "∖") {
		kind := Union
		if p.advance().text == "∖" {
			kind = Except
		}
		node = &Node{Kind: kind, Args: []*Node{node, p.quantity()}}
	}
	return node
}

// quantity reads an amount and the words after it.
func (p *parser) quantity() *Node {
	node := p.sum()
	for p.peek(0).kind == word && scales[strings.ToLower(p.peek(0).text)] != "" {
		node = Call("*", node, number(scales[strings.ToLower(p.advance().text)]))
	}
	if p.peek(0).kind != word {
		return node
	}
	unit := p.unit()
	if node.Kind == Quantity { // 20% off
		return node
	}
	return &Node{Kind: Quantity, Text: unit, Args: []*Node{node}}
}

// unit reads words such as "square feet of tile" or "m/s^2", and names the first unit among them.
func (p *parser) unit() (name string) {
	for count := 0; p.peek(0).kind == word; count++ {
		text := strings.ToLower(p.advance().text)
		if changesAmount(text) && (text != "squared" && text != "cubed" || name == "") {
			p.fail()
		}
		if name == "" && count < 2 && (text != "in" || p.peek(0).kind != word) {
			name = unitName(text)
		}
		if p.accept("^") {
			p.argument()
		}
		if p.at("/", "*", "-", ".", "'") && p.peek(1).kind == word {
			p.advance()
		}
	}
	return name
}

func (p *parser) sum() *Node {
	node := p.product()
	for p.at("+", "-", "±", "∓") {
		operator := p.advance().text
		node = Call(operator, node, p.product())
	}
	return node
}

func (p *parser) product() *Node {
	node := p.signed()
	for {
		switch {
		case p.at("*", "/"):
			operator := p.advance().text
			node = combine(operator, node, p.signed())
		case p.startsFactor():
			node = combine("*", node, p.power())
		default:
			return node
		}
	}
}

// combine multiplies or divides, taking a scalar inside a matrix.
func combine(operator string, left, right *Node) *Node {
	each := func(matrix *Node, change func(*Node) *Node) *Node {
		return matrix.Map(func(row *Node) *Node { return row.Map(change) })
	}
	// The copies share the scalar, so only a small one is taken in: walks over the tree stay short.
	small := func(n *Node) bool {
		size := 0
		return !n.Contains(func(part *Node) bool {
			size++
			return size > 12 || part.Kind == Matrix
		})
	}
	switch {
	case left.Kind == Matrix && small(right) && small(left.Args[0].Args[0]):
		return each(left, func(entry *Node) *Node { return Call(operator, entry, right) })
	case right.Kind == Matrix && operator == "*" && small(left) && small(right.Args[0].Args[0]):
		return each(right, func(entry *Node) *Node { return Call(operator, left, entry) })
	}
	return Call(operator, left, right)
}

// startsFactor reports whether the next token multiplies what came before with no sign between.
// A numeral does not: "12 20" is no product.
func (p *parser) startsFactor() bool {
	switch next := p.peek(0); next.kind {
	case letter:
		return true
	case command:
		return !strings.HasPrefix(next.text, "end ") && next.text != "choose" && next.text != "over"
	}
	return p.at("(", "[", "{", "⌊", "⌈") || p.at("|") && p.bars == 0
}

func (p *parser) signed() *Node {
	if !p.at("+", "-", "±", "∓") {
		return p.power()
	}
	operator := p.advance().text
	switch operand := p.nested(p.signed); {
	case operator == "+":
		return operand
	case operator == "-" && operand.Kind == Quantity:
		return operand.Map(func(amount *Node) *Node { return Call("-", number("0"), amount) })
	case operator == "-" && operand.Kind == Matrix:
		return combine("*", number("-1"), operand)
	default:
		return Call(operator, number("0"), operand)
	}
}

func (p *parser) power() *Node {
	node := p.nested(p.atom)
	for {
		switch {
		case p.accept("^"):
			node = Call("^", node, p.exponent())
		case p.accept("!"):
			if p.at("!") { // a double factorial is not a factorial's factorial
				return p.fail()
			}
			node = Call("!", node)
		case p.at("%", "°"):
			node = &Node{Kind: Quantity, Text: p.advance().text, Args: []*Node{node}}
			if next := p.peek(0); node.Text == "°" && next.kind == letter && (next.text == "C" || next.text == "F") {
				p.advance()
			}
		default:
			return node
		}
	}
}

// exponent follows plain text rather than LaTeX, in which 2^10 would be 2¹ and a zero.
func (p *parser) exponent() *Node {
	if p.accept("-") {
		return Call("-", number("0"), p.nested(p.exponent))
	}
	var node *Node
	if p.peek(0).kind == numeral {
		node = number(p.advance().text)
	} else {
		node = p.nested(p.atom)
	}
	if p.accept("^") {
		return Call("^", node, p.nested(p.exponent))
	}
	return node
}

// nested bounds the depth of recursion.
func (p *parser) nested(read func() *Node) *Node {
	if p.depth >= deepest {
		return p.fail()
	}
	p.depth++
	defer func() { p.depth-- }()
	return read()
}

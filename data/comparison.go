package data

// Comparison is two solutions to a problem, and which is the better.
type Comparison struct {
	Row           Row
	Prompt        Prompt
	First, Second string
	FirstBetter   bool
}

// Swapped shows the same solutions in the other order.
func (c Comparison) Swapped() Comparison {
	c.First, c.Second = c.Second, c.First
	c.FirstBetter = !c.FirstBetter
	return c
}

// ParseComparison reads a prompt, "first", "second" and "first_better", or else a pair.
func ParseComparison(row Row) (c Comparison, err error) {
	if row.firstOf("chosen", "rejected") != "" {
		pair, err := ParsePair(row)
		return Comparison{
			Row:         row,
			Prompt:      pair.Prompt,
			First:       pair.Chosen.Prefix + pair.Chosen.Text(),
			Second:      pair.Rejected.Prefix + pair.Rejected.Text(),
			FirstBetter: true,
		}, err
	}
	if row.firstOf("first", "second") == "" {
		return c, row.Errorf(`there is no "first" and "second", and no "chosen" and "rejected"; make comparisons of solutions with "pairs --kind pairwise"`)
	}
	if c.Prompt, err = parsePrompt(row, true); err != nil {
		return c, err
	}
	if err := row.GetAs("first", &c.First, "a string"); err != nil {
		return c, err
	}
	if err := row.GetAs("second", &c.Second, "a string"); err != nil {
		return c, err
	}
	c.Row = row
	err = row.GetAs("first_better", &c.FirstBetter, "true or false")
	return c, err
}

package task

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Entry is a passage about something that does not exist.
type Entry struct {
	Title string `json:"title"`
	Text  string `json:"text"`
}

// Hop is an entry that a question needs, and what it adds.
type Hop struct {
	Entry
	Finding string `json:"finding"`
}

// Riddle is a question that takes two or three entries to answer.
type Riddle struct {
	Question, Answer string
	Hops             []Hop
}

// The world's kinds of thing. Each has two links to things of the next kind, which are easily confused.
var links = [][2]struct{ statement, phrase, name string }{
	{{"%s was built by %s.", "the builder of %s", "builder"}, {"%s is owned by %s.", "the owner of %s", "owner"}},
	{{"%s was founded in %s.", "the town where %s was founded", "founded in"}, {"%s is based in %s.", "the town where %s is based", "based in"}},
	{{"%s lies on the river %s.", "the river of %s", "river"}, {"%s lies below the hill %s.", "the hill above %s", "hill"}},
}

// World makes count questions and the entries behind them: ships, their companies, and those companies'
// towns. Every name is made up, so no model knows an answer without looking, and no two questions share an entry.
func World(seed uint64, count int) (entries []Entry, riddles []Riddle) {
	random := rand.New(rand.NewPCG(seed, 0))
	taken := map[string]bool{}
	newName := func() (name string) {
		for name == "" || taken[name] {
			name = ""
			for range 3 {
				name += string("bdgklmnprtvz"[random.IntN(12)]) + string("aiou"[random.IntN(4)])
			}
		}
		taken[name] = true
		return strings.ToUpper(name[:1]) + name[1:]
	}
	describe := func(kind int, name string) (_ Entry, linked [2]string) {
		linked = [2]string{newName(), newName()}
		first := random.IntN(2)
		entry := Entry{name, fmt.Sprintf(links[kind][first].statement, name, linked[first]) + " " + fmt.Sprintf(links[kind][1-first].statement, "It", linked[1-first])}
		entries = append(entries, entry)
		return entry, linked
	}
	for range count {
		var riddle Riddle
		name := newName()
		asked := name
		hops := 2 + random.IntN(2)
		for kind := range hops {
			entry, linked := describe(kind, name)
			choice := random.IntN(2)
			if kind+1 < hops {
				describe(kind+1, linked[1-choice]) // so that the wrong turn leads somewhere too
			}
			riddle.Hops = append(riddle.Hops, Hop{entry, fmt.Sprintf("%s, %s: %s.", name, links[kind][choice].name, linked[choice])})
			asked = fmt.Sprintf(links[kind][choice].phrase, asked)
			name = linked[choice]
		}
		riddle.Question = "What is " + asked + "?"
		riddle.Answer = name
		riddles = append(riddles, riddle)
	}
	return entries, riddles
}

// MostRiddles is as many as there are names for, with room to spare.
const MostRiddles = 5000

package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"fullstep/grade"
	"fullstep/internal/lists"
	"fullstep/internal/settings"
	"fullstep/loss"
	"fullstep/prm"
	"fullstep/solve"
	"fullstep/train/recipe"
	"fullstep/train/rl"
	"fullstep/train/trainer"
)

// Extension adds something to the command.
type Extension func(*variants)

// Loss adds a choice of --loss, in dpo, online-dpo and run.
func Loss(l loss.Preference) Extension {
	return func(v *variants) { v.losses = append(v.losses, l) }
}

// Verifier lets --grader and --reward name a Go verifier by its ID, wherever they take a shell command.
func Verifier(verifier grade.Verifier) Extension {
	return func(v *variants) { v.verifiers = append(v.verifiers, verifier) }
}

// RewardModel lets --reward-model name a Go scorer by its ID.
func RewardModel(scorer prm.Scorer) Extension {
	return func(v *variants) { v.scorers = append(v.scorers, scorer) }
}

// Algorithm adds a verb of the algorithm's name, with grpo's flags for sampling, rewards and training, and the
// algorithm's own. Those take their defaults from their tags. Help is the verb's line in --help.
func Algorithm(algorithm rl.Algorithm, help string) Extension {
	return func(v *variants) { v.algorithms = append(v.algorithms, algorithmVerb{algorithm, help}) }
}

// Recipe adds a choice of --recipe, in run and demo.
func Recipe(r recipe.Recipe) Extension {
	return func(v *variants) { v.recipes = append(v.recipes, r) }
}

// variants is what extensions have added, and the built-in algorithms, which become verbs in the same way.
type variants struct {
	losses     []loss.Preference
	verifiers  []grade.Verifier
	scorers    []prm.Scorer
	algorithms []algorithmVerb
	recipes    []recipe.Recipe
}

type algorithmVerb struct {
	algorithm rl.Algorithm
	help      string
}

func newVariants(extensions []Extension) (variants, error) {
	v := variants{algorithms: builtInAlgorithms()}
	for _, extend := range extensions {
		extend(&v)
	}
	if slices.Contains(v.verifiers, nil) {
		return v, errors.New("a verifier is nil; pass one such as grade.Func makes")
	}
	if slices.ContainsFunc(v.scorers, func(s prm.Scorer) bool { return settings.IsNil(s) }) {
		return v, errors.New("a reward model is nil; pass a prm.Scorer")
	}
	if slices.ContainsFunc(v.algorithms, func(a algorithmVerb) bool { return settings.IsNil(a.algorithm) }) {
		return v, errors.New("an algorithm is nil; pass a pointer to one")
	}
	verifiers := lists.Map(v.verifiers, func(verifier grade.Verifier) choice { return choice{name: verifier.ID()} })
	scorers := lists.Map(v.scorers, func(scorer prm.Scorer) choice { return choice{name: scorer.ID()} })
	byKind := map[string][]choice{"loss": v.choices("loss"), "recipe": v.choices("recipe"), "verifier": verifiers, "reward model": scorers}
	for kind, choices := range byKind {
		if err := checkNames(kind, lists.Map(choices, func(c choice) string { return c.name })); err != nil {
			return v, err
		}
	}
	return v, nil
}

func checkNames(kind string, names []string) error {
	for i, name := range names {
		if name == "" || strings.ContainsAny(name, ", ") || slices.Contains(names[:i], name) {
			return fmt.Errorf("a %s cannot be called %q; give it a name of its own, without spaces or commas", kind, name)
		}
	}
	return nil
}

func (v variants) algorithmVerbs() []kong.Option {
	return lists.Map(v.algorithms, func(a algorithmVerb) kong.Option {
		return kong.DynamicCommand(a.algorithm.Name(), literal(a.help), "", &rl.Trainer{Algorithm: a.algorithm})
	})
}

// literal keeps kong from reading a $ in an extension's help as one of its variables.
func literal(help string) string { return strings.ReplaceAll(help, "$", "$$") }

// choice is an entry of a table of variants.
type choice struct{ name, help string }

// choices lists the table that a flag's choices tag names.
func (v variants) choices(table string) []choice {
	switch table {
	case "loss":
		return lists.Map(slices.Concat(loss.Preferences(), v.losses), func(l loss.Preference) choice { return choice{l.Name, l.Help} })
	case "recipe":
		return lists.Map(slices.Concat(recipe.Recipes(), v.recipes), func(r recipe.Recipe) choice { return choice{r.Name, r.Help} })
	case "kind":
		kinds := lists.Map(prm.Kinds(), func(k prm.Kind) choice { return choice{k.Name, k.Help} })
		return append(kinds, choice{"auto", "the recipe's choice, or else step"})
	case "strategy":
		return append([]choice{{name: solve.Auto}}, lists.Map(solve.Strategies(), func(s solve.Strategy) choice { return choice{s.Name, s.Help} })...)
	}
	return nil
}

// listChoices makes each table the enum of its flags, and lists it in their help.
func (v variants) listChoices(parser *kong.Kong) error {
	for _, verb := range parser.Model.Children {
		for _, flag := range verb.Flags {
			var names, described []string
			for _, c := range v.choices(flag.Tag.Get("choices")) {
				names = append(names, c.name)
				if c.help == "" {
					described = append(described, c.name)
				} else {
					described = append(described, fmt.Sprintf("%s (%s)", c.name, literal(c.help)))
				}
			}
			if names != nil {
				flag.Enum = strings.Join(names, ",")
				flag.Help += " One of: " + strings.Join(described, "; ") + "."
			}
		}
	}
	return nil
}

// resolve gives a verb's settings the extensions that its flags name.
func (v variants) resolve(verb any) {
	for _, l := range v.losses {
		settings.Each(verb, func(p *trainer.Preference) {
			if p.Loss == l.Name {
				p.Custom = &l
			}
		})
	}
	for _, verifier := range v.verifiers {
		settings.Each(verb, func(g *grade.Grading) {
			if len(g.Reward) > 0 {
				g.Named = append(g.Named, verifier)
			}
			if g.Grader == verifier.ID() {
				g.Custom = verifier
			}
		})
	}
	for _, scorer := range v.scorers {
		settings.Each(verb, func(s *prm.Source) {
			if s.RewardModel == scorer.ID() {
				s.Custom = scorer
			}
		})
	}
	for _, r := range v.recipes {
		settings.Each(verb, func(run *recipe.Run) {
			if run.Recipe == r.Name {
				run.Custom = &r
			}
		})
	}
}

package cli

import (
	"fmt"

	"fullstep/policy"
)

// completionVerb prints what makes a shell ask this program for completions, which it answers from its own flags.
type completionVerb struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

const bashCompletion = "complete -o default -C fullstep fullstep"

var completions = map[string]string{
	"bash": bashCompletion,
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\n" + bashCompletion,
	"fish": `complete -c fullstep -a '(env COMP_LINE=(commandline -cp) fullstep)'`,
}

func (v completionVerb) Run(machine *policy.Machine) error {
	_, err := fmt.Fprintln(machine.Stdout, completions[v.Shell])
	return err
}

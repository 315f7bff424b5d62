// Package cli is the command. A program of your own can be the whole of fullstep, with more in it:
//
//	func main() {
//		cli.Main(cli.Loss(simPO), cli.Verifier(tests), cli.Algorithm(&RLOO{}, "Train with RLOO."), cli.Recipe(twoRounds))
//	}
//
// That program has every verb and flag, with --config, resuming, hub names and MPI, and also takes
// --loss simpo, --grader tests, the verb rloo and --recipe two-rounds. See docs/extending.md.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"fullstep/internal/input"
	"fullstep/internal/interrupt"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/internal/settings"
)

const (
	exitFailure  = 1
	exitBadInput = 2
)

const description = `Teach a small language model to reason better, from problems and their final answers.

  fullstep demo
  fullstep --model HuggingFaceTB/SmolLM2-135M-Instruct --data problems.jsonl --out runs/first`

// Main runs the command line in os.Args. If that fails it exits: with 2 for bad input, and else with 1.
func Main(extensions ...Extension) {
	slog.SetDefault(slog.New(progress.Handler{}))
	ctx := interrupt.Context(func() {
		if !ranks.Launched() { // one rank's exit would end the others as they save
			exit(context.Canceled)
		}
	})
	if err := Run(ctx, os.Args[1:], os.Stdout, extensions...); err != nil {
		exit(err)
	}
}

func exit(err error) {
	switch {
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted; with --out, the same command goes on from what was saved")
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		err = fmt.Errorf("%w. What was saved before is whole; make room, and run the same command again", err)
	}
	progress.Printf("fullstep: %v", err)
	if input.IsBad(err) {
		os.Exit(exitBadInput)
	}
	os.Exit(exitFailure)
}

// Run is Main for one list of arguments, such as a test's. It returns the failure; only --help and --version exit.
func Run(ctx context.Context, arguments []string, stdout io.Writer, extensions ...Extension) error {
	var line commandLine
	parser, err := line.newParser(ctx, stdout, extensions...)
	if err != nil {
		return err
	}
	kongplete.Complete(parser) // which exits, if a shell is asking
	if len(arguments) == 0 {
		arguments = []string{"help"}
	}
	if arguments[0] == "help" {
		arguments = append(slices.Clone(arguments[1:]), "--help")
	}
	parsed, err := parser.Parse(arguments)
	if input.IsBad(err) {
		return err
	}
	if err != nil {
		return explainParseError(err)
	}
	if err := settings.CheckRanges(parsed.Flags()); err != nil {
		return err
	}
	if err := checkOutputs(parsed); err != nil {
		return err
	}
	warnOfSecondGrader(parsed)
	line.variants.resolve(parsed.Selected().Target.Addr().Interface())
	if err := ranks.Join(arguments); err != nil {
		return err
	}
	return ranks.Leave(line.run(parsed, stdout)) // not deferred, since a panic must end the job and not wait for it
}

func warnOfSecondGrader(parsed *kong.Context) {
	graders := lists.Filter(parsed.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == "grader" })
	if len(graders) > 1 {
		progress.Warnf("--grader is given %d times, and only the last is used; to add several up, name each with --reward", len(graders))
	}
}

func (line *commandLine) newParser(ctx context.Context, stdout io.Writer, extensions ...Extension) (*kong.Kong, error) {
	var err error
	if line.variants, err = newVariants(extensions); err != nil {
		return nil, err
	}
	options := []kong.Option{
		kong.Name("fullstep"),
		kong.Description(description),
		kong.Writers(stdout, os.Stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true}),
		kong.ExplicitGroups(groups),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Vars{"version": version()},
		kong.PostBuild(line.variants.listChoices),
		kong.PostBuild(placeAlgorithms),
		kong.PostBuild(addExamples),
		kong.PostBuild(addStageAliases),
		kong.Help(printHelp),
	}
	parser, err := kong.New(line, append(options, line.variants.algorithmVerbs()...)...)
	if err != nil {
		return nil, fmt.Errorf("an extension does not fit the command: %w", err)
	}
	return parser, nil
}

func (line *commandLine) run(parsed *kong.Context, stdout io.Writer) error {
	line.Machine.Stdout = stdout
	if !ranks.IsRankZero() {
		line.Machine.Stdout = io.Discard
	}
	defer line.Machine.Close()
	return parsed.Run(&line.Machine)
}

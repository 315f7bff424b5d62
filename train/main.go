// Command train is fullstep: it teaches a small language model to reason better, from problems and
// their final answers. Run it without arguments for its verbs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
)

const (
	exitFailure  = 1
	exitBadInput = 2
)

const description = `Teach a small language model to reason better, from problems and their final answers.

  fullstep demo
  fullstep --model HuggingFaceTB/SmolLM2-135M-Instruct --data problems.jsonl --out runs/first`

func main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals) // a second Ctrl-C ends the process at once
	err := execute(ctx, os.Args[1:], os.Stdout)
	if err == nil {
		return
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted; with --out, the same command goes on from what was saved")
	} else if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = fmt.Errorf("%w. What was saved before is whole; make room, and run the same command again", err)
	}
	progress.Printf("fullstep: %v", err)
	if input.IsBad(err) {
		os.Exit(exitBadInput)
	}
	os.Exit(exitFailure)
}

func newParser(ctx context.Context, line *commandLine, stdout io.Writer) *kong.Kong {
	return kong.Must(line, kong.Name("fullstep"), kong.Description(description), kong.Writers(stdout, os.Stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true}), kong.ExplicitGroups(groups),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Vars{"version": version()}, kong.PostBuild(addExamples))
}

// execute runs one command line.
func execute(ctx context.Context, arguments []string, stdout io.Writer) error {
	var line commandLine
	parser := newParser(ctx, &line, stdout)
	kongplete.Complete(parser) // which exits, if a shell is asking
	if len(arguments) == 0 {
		arguments = []string{"--help"}
	}
	parsed, err := parser.Parse(arguments)
	if err == nil {
		err = checkRanges(parsed.Flags())
	}
	if input.IsBad(err) {
		return err
	} else if err != nil {
		return input.Errorf(`%w; see "fullstep --help" or "fullstep VERB --help"`, err)
	}
	if err := ranks.Join(arguments); err != nil {
		return err
	}
	return ranks.Leave(line.run(ctx, parsed, stdout)) // not deferred, since a panic must end the job and not wait for it
}

func (line *commandLine) run(ctx context.Context, parsed *kong.Context, stdout io.Writer) error {
	if !ranks.Leads() {
		stdout = io.Discard
	}
	if err := fetchDataSets(ctx, parsed.Flags()); err != nil {
		return err
	}
	line.Stdout = stdout
	defer line.Close()
	return parsed.Run(&line.Machine)
}

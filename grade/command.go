package grade

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
)

const (
	defaultTimeout = 30 * time.Minute
	longestReply   = 1 << 20
)

// Command is a verifier that runs a shell command. The command reads a JSON row a line, which is the
// problem's with "answer" and "completion", and writes a verdict a line. It is run once for a whole
// batch, so it may be slow to start, and may buffer its output. It is given up after half an hour
// without a verdict, and the processes that it starts end with it.
type Command string

// ID is the command itself.
func (c Command) ID() string { return string(c) }

// Verify runs the command.
func (c Command) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	return Grading{}.command(string(c), graderProtocol).Verify(ctx, samples)
}

// command is a Command with its settings.
type command struct {
	text     string
	protocol protocol
	timeout  time.Duration
	workers  int
}

func (c command) ID() string { return c.text }

// Verify gives each worker a stretch of the samples.
func (c command) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	waiting := progress.Wait("a verdict from " + c.protocol.flag)
	defer waiting.Done()
	shares := lists.Split(samples, c.workers)
	verdicts := make([][]data.Verdict, len(shares))
	group, ctx := errgroup.WithContext(ctx)
	for i, share := range shares {
		group.Go(func() (err error) {
			verdicts[i], err = c.run(ctx, lists.Map(share, c.protocol.request), waiting.Restart)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(verdicts...), nil
}

func (c command) run(ctx context.Context, rows []data.Row, onVerdict func()) ([]data.Verdict, error) {
	var stdin bytes.Buffer
	if err := data.WriteRows(&stdin, rows); err != nil {
		return nil, err
	}

	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	tooSlow := fmt.Errorf("it was silent for %v, which is --grader-timeout", c.timeout)
	timer := time.AfterFunc(c.timeout, func() { stop(tooSlow) })
	defer timer.Stop()
	replies := &replyReader{protocol: c.protocol, rows: rows, stop: stop}
	replies.onVerdict = func() {
		timer.Reset(c.timeout)
		onVerdict()
	}

	shell := exec.CommandContext(running, "sh", "-c", c.text)
	shell.Stdin = &stdin
	shell.Stdout = replies
	shell.Stderr = os.Stderr
	shell.WaitDelay = time.Second
	err := runInOwnGroup(shell)
	if errors.Is(err, exec.ErrWaitDelay) { // it ended well, and a helper still held its output
		err = nil
	}

	switch cause := context.Cause(running); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case input.IsBad(cause):
		return nil, cause
	case err != nil:
		done := len(replies.verdicts)
		return nil, input.Errorf("%s failed (%w) after %d of %d verdicts, the next of which was for %s; mend the command, and run this again",
			c.protocol.flag, cmp.Or(cause, err), done, len(rows), rows[min(done, len(rows)-1)].Place())
	}
	return replies.finish()
}

// replyReader parses a command's output as it comes, and stops the command at the first line that is no verdict.
type replyReader struct {
	protocol  protocol
	rows      []data.Row
	stop      context.CancelCauseFunc
	onVerdict func()

	line     []byte // so far
	verdicts []data.Verdict
}

func (r *replyReader) Write(output []byte) (int, error) {
	for part := range bytes.Lines(output) {
		r.line = append(r.line, part...)
		if !bytes.HasSuffix(part, []byte("\n")) && len(r.line) <= longestReply {
			continue
		}
		if err := r.endLine(); err != nil {
			r.stop(err)
			return 0, err
		}
	}
	return len(output), nil
}

const oneLineEach = "have it write one for each, and anything else to standard error"

func (r *replyReader) endLine() error {
	if len(r.verdicts) == len(r.rows) {
		return input.Errorf("%s wrote more lines than the %d rows; %s", r.protocol.flag, len(r.rows), oneLineEach)
	}
	row := r.rows[len(r.verdicts)]
	if len(r.line) > longestReply {
		return row.Errorf("%s wrote a line of over %d MiB for this row; have it write only the verdict", r.protocol.flag, longestReply>>20)
	}
	verdict, err := r.protocol.verdict(row, string(r.line))
	if err != nil {
		return err
	}
	r.verdicts = append(r.verdicts, verdict)
	r.line = r.line[:0]
	r.onVerdict()
	return nil
}

func (r *replyReader) finish() ([]data.Verdict, error) {
	if len(r.line) > 0 {
		if err := r.endLine(); err != nil {
			return nil, err
		}
	}
	if done := len(r.verdicts); done < len(r.rows) {
		return nil, input.Errorf("%s wrote %d lines for %d rows, and none for %s; %s", r.protocol.flag, done, len(r.rows), r.rows[done].Place(), oneLineEach)
	}
	return r.verdicts, nil
}

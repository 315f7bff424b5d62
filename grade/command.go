package grade

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"fullstep/data"
	"fullstep/internal/input"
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

func (c Command) text() string { return string(c) }

// Verify runs the command.
func (c Command) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	return timedCommand{c, defaultTimeout}.Verify(ctx, samples)
}

// timedCommand is a Command with a time limit of its own.
type timedCommand struct {
	Command
	timeout time.Duration
}

func (c timedCommand) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	if len(samples) == 0 {
		return nil, nil
	}
	var rows []data.Row
	for _, sample := range samples {
		rows = append(rows, sample.Row.Without("completions", "correct").With("answer", sample.Answer).With("completion", fullText(sample)))
	}
	var stdin bytes.Buffer
	if err := data.WriteRows(&stdin, rows); err != nil {
		return nil, err
	}

	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	tooSlow := fmt.Errorf("it was silent for %v, which is --grader-timeout", c.timeout)
	timer := time.AfterFunc(c.timeout, func() { stop(tooSlow) })
	defer timer.Stop()
	waiting := progress.Wait("a verdict from --grader")
	defer waiting.Done()
	replies := &replyReader{rows: rows, stop: stop}
	replies.onVerdict = func() {
		timer.Reset(c.timeout)
		waiting.Restart()
	}

	command := exec.CommandContext(running, "sh", "-c", string(c.Command))
	command.Stdin = &stdin
	command.Stdout = replies
	command.Stderr = os.Stderr
	command.WaitDelay = time.Second
	err := runInOwnGroup(command)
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
		return nil, input.Errorf("--grader failed (%w) after %d of %d verdicts, the next of which was for %s; mend the command, and run this again",
			cmp.Or(cause, err), done, len(rows), rows[min(done, len(rows)-1)].Place())
	}
	return replies.finish()
}

// replyReader parses a command's output as it comes, and stops the command at the first line that is no verdict.
type replyReader struct {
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
		return input.Errorf("--grader wrote more lines than the %d rows; %s", len(r.rows), oneLineEach)
	}
	row := r.rows[len(r.verdicts)]
	if len(r.line) > longestReply {
		return row.Errorf("--grader wrote a line of over %d MiB for this row; have it write only the verdict", longestReply>>20)
	}
	reply := strings.TrimSpace(string(r.line))
	correct, readable := parseReply(reply)
	if !readable {
		return row.Errorf(`--grader wrote %.60q for this row; have it write true or false, 1 or 0, or an object with "correct", and anything else to standard error`, reply)
	}
	r.verdicts = append(r.verdicts, data.BinaryVerdict(correct))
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
	if len(r.verdicts) < len(r.rows) {
		return nil, input.Errorf("--grader wrote %d lines for %d rows; %s", len(r.verdicts), len(r.rows), oneLineEach)
	}
	return r.verdicts, nil
}

func parseReply(line string) (correct, readable bool) {
	switch strings.ToLower(line) {
	case "true", "1":
		return true, true
	case "false", "0":
		return false, true
	}
	var object struct{ Correct *bool }
	if json.Unmarshal([]byte(line), &object) != nil || object.Correct == nil {
		return false, false
	}
	return *object.Correct, true
}

package grade

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"time"

	"fullstep/data"
	"fullstep/internal/input"
)

// Command is a verifier that runs a shell command. The command reads a JSON row a line, which is the
// problem's with "answer" and "completion", and writes a verdict a line. It is run once for a whole
// batch, so it may be slow to start, and may buffer its output.
type Command string

// ID is the command itself.
func (c Command) ID() string { return string(c) }

// Verify runs the command.
func (c Command) Verify(ctx context.Context, samples []data.Sample) ([]data.Verdict, error) {
	if len(samples) == 0 {
		return nil, nil
	}
	replies, err := c.run(ctx, samples)
	if err != nil {
		return nil, err
	}
	if len(replies) != len(samples) {
		return nil, input.Errorf("--grader wrote %d lines for %d rows; have it write one for each, and anything else to standard error", len(replies), len(samples))
	}
	verdicts := make([]data.Verdict, len(samples))
	for i, reply := range replies {
		correct, readable := parseReply(reply)
		if !readable {
			return nil, samples[i].Row.Errorf(`--grader wrote %.60q for this row; have it write true or false, 1 or 0, or an object with "correct"`, reply)
		}
		verdicts[i] = data.BinaryVerdict(correct)
	}
	return verdicts, nil
}

func (c Command) run(ctx context.Context, samples []data.Sample) (replies []string, err error) {
	var rows []data.Row
	for _, sample := range samples {
		rows = append(rows, sample.Row.Without("completions", "correct").With("answer", sample.Answer).With("completion", fullText(sample)))
	}
	var stdin bytes.Buffer
	if err := data.WriteRows(&stdin, rows); err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, "sh", "-c", string(c))
	command.Stdin = &stdin
	command.Stderr = os.Stderr
	command.WaitDelay = time.Second
	output, err := command.Output()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	for line := range strings.Lines(string(output)) {
		replies = append(replies, strings.TrimSpace(line))
	}
	if err != nil {
		next := rows[min(len(replies), len(rows)-1)]
		return nil, input.Errorf("--grader failed (%w) after %d of %d verdicts, the next of which was for %s; mend the command, and run this again",
			err, len(replies), len(rows), next.Place())
	}
	return replies, nil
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

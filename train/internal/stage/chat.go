package stage

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"fullstep/data"
	"fullstep/internal/charset"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/internal/ranks"
	"fullstep/policy"
	"fullstep/prm"
)

// Chat puts questions to a model as solve does, and prints its answers as they come.
type Chat struct {
	Question     []string      `arg:"" optional:"" help:"The question. Without one, each line of standard input is a turn of one conversation; an empty line starts another."`
	Source       policy.Source `embed:""`
	RewardModel  prm.Source    `embed:""`
	MaxNewTokens int           `min:"1" default:"512" help:"The most tokens in one answer."`
	Temperature  float64       `min:"0" default:"0" help:"The sampling temperature; 0 takes the likeliest token."`
	Seed         uint64        `default:"0" help:"Seeds sampling."`
}

// Run answers the question, or holds a conversation.
func (s Chat) Run(ctx context.Context, machine *policy.Machine) (err error) {
	question := strings.Join(s.Question, " ")
	switch {
	case s.Question != nil && strings.TrimSpace(question) == "":
		return input.Errorf("the question is empty; write it within its quotes, or leave them out for a conversation")
	case ranks.Count() > 1:
		return input.Errorf("chat answers one question at a time, which several ranks could not share; run it as one process")
	}
	c := conversation{flags: s, out: machine.Stdout}
	start, err := s.Source.Resolve(ctx)
	if err != nil {
		return err
	}
	if start.Conversational {
		s.Source.PromptTemplate = cmp.Or(s.Source.PromptTemplate, data.BarePromptTemplate)
	}
	if c.policy, err = policy.Open(ctx, machine, s.Source, policy.Serving{}); err != nil {
		return err
	}
	defer c.policy.Close()
	if c.rewardModel, err = prm.OpenScorer(ctx, machine, s.RewardModel, 0); err != nil {
		return err
	}
	defer c.rewardModel.Close()
	c.rewardModel.ShareBase(c.policy.Local())
	if s.Question != nil {
		return c.answer(ctx, question)
	}
	return c.hold(ctx, os.Stdin)
}

type conversation struct {
	flags       Chat
	out         io.Writer
	policy      *policy.Policy
	rewardModel *prm.Model
	turns       []string // questions and answers in turn
}

func (c *conversation) hold(ctx context.Context, in io.Reader) error {
	if _, err := c.policy.Local().Load(ctx); err != nil { // now, so that the first answer comes at once
		return err
	}
	atTerminal := progress.IsTerminal(in)
	if atTerminal {
		progress.Printf("Type a question. An empty line starts a new conversation, and Ctrl-D ends.")
	} else {
		in = charset.NewReader(in)
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 4<<20)
	for {
		if atTerminal {
			fmt.Fprint(os.Stderr, "\n> ")
		}
		if !lines.Scan() {
			break
		}
		if err := charset.Check(lines.Bytes()); err != nil {
			return input.Errorf("standard input: %w", err)
		}
		question := strings.TrimSpace(lines.Text())
		if question == "" {
			c.turns = nil
			continue
		}
		if err := c.answer(ctx, question); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return input.Errorf("standard input: %w; give a question a line, in UTF-8", err)
	}
	return nil
}

func (c *conversation) answer(ctx context.Context, question string) error {
	c.turns = append(c.turns, question)
	printed := 0
	printUpTo := func(text string) {
		_, _ = io.WriteString(c.out, progress.Printable(text[min(printed, len(text)):])) // the line's end reports a failure
		printed = max(printed, len(text))
	}
	decoding := policy.Decoding{MaxNewTokens: c.flags.MaxNewTokens, Temperature: c.flags.Temperature, StopWhen: func(text string) bool {
		printUpTo(strings.TrimRight(text, string(unicode.ReplacementChar))) // a character may lack its last bytes
		return false
	}}
	replies, err := c.policy.Reply(ctx, []policy.Turn{{Prompt: c.policy.Encoder.Converse(c.turns), Seed: c.flags.Seed}}, decoding)
	if err != nil {
		return err
	}
	reply := replies[0]
	if reply.Tokens.OutOfContext && reply.Tokens.Count == 0 {
		return input.Errorf("the model's context of %d tokens is full before its answer; shorten the question, or start a new conversation", c.policy.Config.MaxPositions)
	}
	printUpTo(reply.Response.Text())
	if _, err := fmt.Fprintln(c.out); err != nil {
		return err
	}
	c.turns = append(c.turns, reply.Response.Text())
	switch {
	case reply.Tokens.OutOfContext:
		progress.Warnf("the answer was truncated by the model's context of %d tokens; a conversation starts again here", c.policy.Config.MaxPositions)
		c.turns = nil
	case !reply.Response.Finished:
		progress.Warnf("the answer was truncated; raise --max-new-tokens")
	}
	return c.showRewards(ctx, question, reply.Response)
}

// showRewards has the answer scored as one to its own question alone, which is how reward models are trained.
func (c *conversation) showRewards(ctx context.Context, question string, answer data.Response) error {
	if c.rewardModel == nil {
		return nil
	}
	answer = answer.Resplit(c.rewardModel.StepRule())
	samples := []data.Sample{data.Problem{Prompt: data.Prompt{Question: question}}.Sample(answer)}
	if err := prm.Score(ctx, c.rewardModel, samples); err != nil {
		return err
	}
	table := "\nreward  step\n"
	for i, step := range answer.Steps[:min(len(answer.Steps), len(samples[0].StepRewards))] {
		text := strings.ReplaceAll(progress.Printable(strings.TrimSpace(step)), "\n", "\n        ")
		table += fmt.Sprintf("%6.2f  %s\n", samples[0].StepRewards[i], text)
	}
	_, err := io.WriteString(c.out, table)
	return err
}

package stage

import (
	"context"
	"fmt"
	"io"
	"strings"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/progress"
	"fullstep/policy"
	"fullstep/prm"
	"fullstep/rag"
	"fullstep/solve"
	"fullstep/train/internal/workdir"
)

// Ask answers questions by searching for passages.
type Ask struct {
	Question    []string        `arg:"" optional:"" help:"Questions, each in quotes. Their steps are shown as text."`
	Source      policy.Source   `embed:""`
	Serving     policy.Serving  `embed:""`
	Data        string          `free:"" placeholder:"FILE" help:"A file of questions, in place of those in quotes. The answers are written as rows."`
	Limit       int             `free:"" min:"0" placeholder:"N" help:"Take only the file's first N questions."`
	Columns     []string        `free:"" placeholder:"OURS=THEIRS" help:"Take columns from others, as in question=body,answer=result."`
	Output      workdir.Output  `embed:""`
	Show        bool            `free:"" help:"Show the steps as text for --data too."`
	Retrieval   rag.Retrieval   `embed:"" group:"index"`
	Mode        RetrievalMode   `embed:"" group:"index"`
	Strategy    string          `enum:"auto,greedy,vote,best-of-n,weighted-vote" default:"auto" help:"How an answer is chosen: ${enum}. A trajectory's score is its lowest step's. auto is weighted-vote with a reward model, else greedy."`
	RewardModel prm.Source      `embed:""`
	Decoding    policy.Decoding `embed:""`
	Seed        uint64          `default:"0" help:"Seeds sampling."`
	Batching    Batching        `embed:""`
}

// RetrievalMode chooses between multi-step retrieval and its baselines.
type RetrievalMode struct {
	Retrieval string `enum:"steps,once,none" default:"steps" help:"steps lets the model search as it goes; once searches for the question itself, and none does not search, before the model must answer."`
}

// Run writes each question's selected trajectory.
func (s Ask) Run(ctx context.Context, machine *policy.Machine) error {
	questions, digest, err := s.questions(ctx)
	if err != nil {
		return err
	}
	asText := s.Show || s.Data == ""
	stdout := machine.Stdout
	if asText {
		stdout = io.Discard
	}
	_, rows, err := s.write(ctx, machine, "ask", questions, digest, stdout)
	if err != nil {
		return err
	}
	report, err := solve.ReportAnswers(rows)
	if err != nil {
		return err
	}
	if asText {
		from, to := s.Output.Shard.Of(len(questions))
		if err := show(machine.Stdout, questions[from:to], rows); err != nil {
			return err
		}
	}
	progress.Printf("ask: %s", report.Endings)
	return nil
}

func (s Ask) questions(ctx context.Context) (questions []rag.Question, digest string, err error) {
	if (s.Data == "") == (s.Question == nil) {
		return nil, "", input.Errorf(`give either a question in quotes, or --data with a file of them`)
	}
	if s.Data != "" {
		return data.Read(ctx, data.Input{Data: s.Data, Limit: s.Limit, Columns: s.Columns}, rag.ParseQuestion)
	}
	for _, text := range s.Question {
		if strings.TrimSpace(text) == "" {
			return nil, "", input.Errorf("a question is empty; write it within its quotes")
		}
		problem := data.Problem{Row: data.NewRow().With("question", text), Prompt: data.Prompt{Question: text}}
		questions = append(questions, rag.Question{Problem: problem})
	}
	return questions, fmt.Sprintf("%q", s.Question), nil
}

func show(stdout io.Writer, questions []rag.Question, rows []data.Row) error {
	for i, row := range rows {
		trajectory, err := rag.ParseTrajectory(row)
		if err != nil {
			return err
		}
		if _, err := io.WriteString(stdout, trajectory.Show(questions[i].Prompt.String())); err != nil {
			return err
		}
	}
	return nil
}

func (s Ask) write(ctx context.Context, machine *policy.Machine, verb string, questions []rag.Question, digest string, stdout io.Writer) (*solve.Answerer, []data.Row, error) {
	a := &agent{sampler: rag.Sampler{Decoding: s.Decoding, Seed: s.Seed}}
	defer a.close()
	if err := a.open(ctx, machine, agentFlags{s.Source, s.Serving, s.Retrieval, s.RewardModel, s.Batching}); err != nil {
		return nil, nil, err
	}
	answerer := &solve.Answerer{Strategy: s.Strategy, Mode: rag.Mode(s.Mode.Retrieval), Sampler: a.sampler, Scorer: a.rewardModel.Scorer()}
	if err := answerer.Prepare(); err != nil {
		return nil, nil, err
	}
	// The folder records the settings as they will be used.
	s.Strategy = answerer.Strategy
	s.Decoding = answerer.Sampler.Decoding
	s.Seed = answerer.Sampler.Seed
	job := a.job(verb, &s, questions, digest, s.Decoding.Samples)
	job.Do = func(ctx context.Context, piece workdir.Piece[rag.Question]) ([]data.Row, error) {
		defer piece.Bar.Add(len(piece.Records))
		return answerer.Answer(ctx, piece.Records, piece.StateFile)
	}
	rows, err := job.Run(ctx, s.Output, stdout)
	return answerer, rows, err
}

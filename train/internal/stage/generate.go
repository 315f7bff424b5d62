package stage

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/hub"
	"fullstep/internal/progress"
	"fullstep/kernels"
	"fullstep/model"
)

// Decoding is how solutions are drawn. A model's own generation_config.json is never used for it.
type Decoding struct {
	Samples      int      `min:"1" default:"8" help:"Solutions to a problem."`
	MaxNewTokens int      `min:"1" default:"${maxNewTokens=512}" help:"A solution that reaches this many tokens is cut off, and counts as wrong."`
	Temperature  float64  `min:"0" default:"0.8" help:"0 takes the likeliest token."`
	TopK         int      `min:"0" default:"0" help:"Draw from the likeliest K tokens only; 0 for all."`
	TopP         float64  `above:"0" max:"1" default:"1" help:"Draw from the likeliest tokens that hold this share of the probability."`
	Stop         []string `sep:"none" placeholder:"TEXT" help:"Also end a solution at this text, which is not kept. May be repeated."`
	DecodeRows   int      `free:"" min:"0" placeholder:"N" help:"Solutions decoded at once (default: from the device's memory)."`
}

// attempt is one graded solution.
type attempt struct {
	text    string
	answer  string // "" when it gives none, or was cut off
	cutOff  bool
	correct bool
	tokens  int
}

// generation is a stage that draws solutions to problems and makes rows of them.
type generation struct {
	Source
	Input
	Output
	Decoding
	Seeded
	verb  string
	stage any
	rows  func(data.Problem, []attempt) []data.Row
}

// posed is a problem with its prompt's ids.
type posed struct {
	data.Problem
	ids []int32
}

func (g generation) run(ctx context.Context, machine *Machine) ([]data.Row, error) {
	problems, digest, err := ReadProblems(g.Input)
	if err != nil {
		return nil, err
	}
	policy, err := g.freeze(ctx, machine)
	if err != nil {
		return nil, err
	}
	defer policy.close()
	prompts, err := g.pose(policy.located, problems)
	if err != nil {
		return nil, err
	}
	known, err := policy.facts(policy.device, g.verb, digest)
	if err != nil {
		return nil, err
	}
	// A piece's last samples leave rows idle, so a piece is many batches long.
	samplesPerPiece := 1024
	if policy.device.IsGPU() {
		samplesPerPiece = 4096
	}
	return job[posed]{record: newRecord(g.stage, known), records: prompts, pieceSize: max(1, samplesPerPiece/g.Samples),
		label: g.verb, unit: "solutions", units: g.Samples,
		do: func(first int, piece []posed, bar *progress.Bar) (rows []data.Row, err error) {
			attempts, err := g.attempt(ctx, policy, first, piece, bar)
			for i := range attempts {
				rows = append(rows, g.rows(piece[i].Problem, attempts[i])...)
			}
			return rows, err
		}}.run(g.Output, machine.Stdout)
}

// CheckRoom fails if a problem's prompt and solution might not fit the model's context. It needs no weights.
func (d Decoding) CheckRoom(ctx context.Context, source Source, problems []data.Problem) error {
	policy, err := source.locate(ctx, hub.WithoutWeights)
	if err == nil {
		_, err = d.pose(policy, problems)
	}
	return err
}

func (d Decoding) pose(policy *located, problems []data.Problem) (prompts []posed, err error) {
	for _, problem := range problems {
		ids, err := policy.encoder.Prompt(problem.Prompt)
		if err != nil {
			return nil, problem.Row.Errorf("%v", err)
		}
		if context := policy.config.MaxPositions; len(ids)+d.MaxNewTokens > context {
			return nil, problem.Row.Errorf("the prompt's %d tokens and --max-new-tokens %d pass the model's context of %d; lower the flag, or remove the row",
				len(ids), d.MaxNewTokens, context)
		}
		prompts = append(prompts, posed{problem, ids})
	}
	return prompts, nil
}

// attempt samples and grades the problems, the first of which has the given index in its file.
func (g generation) attempt(ctx context.Context, policy *frozen, first int, problems []posed, bar *progress.Bar) ([][]attempt, error) {
	m, err := policy.model()
	if err != nil {
		return nil, err
	}
	var requests []model.Request
	for i, problem := range problems {
		requests = append(requests, model.Request{Prompt: problem.ids, Samples: g.Samples, Seed: rand.NewPCG(g.Seed, uint64(first+i)).Uint64()})
	}
	settings := model.Generation{
		Sampling:     kernels.Sampling{Temperature: g.Temperature, TopK: g.TopK, TopP: g.TopP},
		MaxNewTokens: g.MaxNewTokens, StopIDs: policy.encoder.StopIDs(), Rows: g.DecodeRows, OnFinish: func() { bar.Add(1) },
	}
	if len(g.Stop) > 0 {
		// Every token has a byte or more, so a stop text lies within that many of the last ones.
		tail := len(slices.MaxFunc(g.Stop, func(a, b string) int { return len(a) - len(b) }))
		settings.Stop = func(ids []int32) bool {
			text := policy.encoder.Decode(ids[max(0, len(ids)-tail):])
			return g.beforeStop(text) != text
		}
	}
	completions, err := m.Generate(ctx, requests, settings)
	attempts := make([][]attempt, len(completions))
	for i := range completions {
		for _, completion := range completions[i] {
			text := strings.ToValidUTF8(g.beforeStop(policy.encoder.Decode(completion.IDs)), "\uFFFD")
			a := attempt{text: text, cutOff: completion.CutOff, tokens: len(completion.IDs)}
			if !a.cutOff {
				a.answer, _ = grade.Extract(text)
				a.correct = grade.Correct(problems[i].Answer, text)
			}
			attempts[i] = append(attempts[i], a)
		}
	}
	return attempts, err
}

func (d Decoding) beforeStop(text string) string {
	end := len(text)
	for _, stop := range d.Stop {
		if at := strings.Index(text, stop); at >= 0 && stop != "" {
			end = min(end, at)
		}
	}
	return text[:end]
}

// solutionRow adds an attempt to its problem's row, in place of any earlier solution's columns.
func solutionRow(problem data.Problem, a attempt) data.Row {
	row := problem.Row.Without("labels", "step_rewards", standInColumn)
	if !row.Has("problem_id") {
		row = row.With("problem_id", ProblemID(problem.Prompt))
	}
	steps, reason := data.SplitSteps(a.text), "stop"
	if len(steps) == 0 {
		steps = []string{""}
	}
	if a.cutOff {
		reason = "length"
	}
	return row.With("completion", a.text).With("completions", steps).With("finish_reason", reason).With("correct", a.correct)
}

package policy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/input"
	"fullstep/internal/lists"
	"fullstep/internal/seeds"
	"fullstep/internal/server"
	"fullstep/internal/settings"
)

// TeacherTries is how often a teacher is asked before its reply is given up as unreadable.
const TeacherTries = 3

// TeacherOptions names a strong model that labels steps as an LLM judge, or writes questions.
type TeacherOptions struct {
	Teacher       string `free:"" placeholder:"URL" help:"An OpenAI-compatible server, with any key in FULLSTEP_TEACHER_KEY; or a model to run here."`
	TeacherModel  string `placeholder:"NAME" help:"The server's name for the teacher (default: the one that it has)."`
	TeacherTokens int    `min:"1" default:"1024" help:"The most tokens in one of the teacher's replies."`
}

// DefaultTeacherOptions returns the command's defaults.
func DefaultTeacherOptions() TeacherOptions { return settings.Default[TeacherOptions]() }

// Remote reports whether the teacher is a server.
func (o TeacherOptions) Remote() bool { return strings.Contains(o.Teacher, "://") }

// Teacher is a chat model that is asked in plain text. Unlike a Policy on a server, it needs no local files.
type Teacher struct {
	options TeacherOptions
	client  *server.Client // one of these two is nil
	local   *Policy

	hasWritten bool // the server has, any text
}

// OpenTeacher contacts no server and loads no weights yet.
func OpenTeacher(ctx context.Context, machine *Machine, options TeacherOptions) (*Teacher, error) {
	if options.Teacher == "" {
		return nil, input.Errorf("no teacher was named; pass --teacher with a server's address, or a model's name")
	}
	err := settings.Check(&options)
	if err != nil {
		return nil, err
	}
	t := &Teacher{options: options}
	if options.Remote() {
		t.client, err = machine.Connect("--teacher", options.Teacher, "FULLSTEP_TEACHER_KEY")
	} else {
		t.local, err = Open(ctx, machine, Source{Model: options.Teacher}, Serving{})
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Close frees a local teacher's weights.
func (t *Teacher) Close() { t.local.Close() }

// Fingerprint identifies a local teacher by its files.
func (t *Teacher) Fingerprint(ctx context.Context) (Fingerprint, error) {
	if t.local == nil {
		return Fingerprint{"teacher": "a server"}, nil
	}
	own, err := t.local.Fingerprint(ctx)
	return Fingerprint{"teacher": fmt.Sprintf("%s, adapter %s", own["model"], own["adapter"])}, err
}

// Query is a message to a teacher.
type Query struct {
	Row  data.Row // that it is about, for errors
	Text string
}

// Ask sends each query until accept takes its reply, up to TeacherTries times: first greedily, and
// then by sampling.
func (t *Teacher) Ask(ctx context.Context, queries []Query, seed uint64, accept func(index int, reply string) bool) error {
	const retryTemperature = 0.7
	pending := make([]int, len(queries))
	for i := range pending {
		pending[i] = i
	}
	temperature := 0.0
	for try := 0; try < TeacherTries && len(pending) > 0; try++ {
		asked := lists.Map(pending, func(i int) Query { return queries[i] })
		replies, err := t.reply(ctx, asked, seeds.Retry(seed, try, TeacherTries), temperature)
		if err != nil {
			return err
		}
		var again []int
		for n, i := range pending {
			text := replies[n].Text
			if replies[n].CutOff { // its last line may be half a word
				text = text[:max(0, strings.LastIndexByte(text, '\n'))]
			}
			if replies[n].CutOff && !strings.Contains(text, "</think>") && t.mayStartInThought() { // then it is all a draft
				text = ""
			}
			if !accept(i, text) {
				again = append(again, i)
			}
		}
		pending = again
		temperature = retryTemperature
	}
	return nil
}

// mayStartInThought is true of a server, whose chat template cannot be seen.
func (t *Teacher) mayStartInThought() bool { return t.local == nil || t.local.Encoder.OpensThought() }

func (t *Teacher) reply(ctx context.Context, queries []Query, seed uint64, temperature float64) (_ []server.Reply, err error) {
	if t.local != nil {
		turns := lists.Map(queries, func(q Query) Turn { return Turn{Row: q.Row, Prompt: data.UserTurn(q.Text), Seed: seed} })
		samples, err := t.local.Reply(ctx, turns, Decoding{MaxNewTokens: t.options.TeacherTokens, Temperature: temperature})
		return lists.Map(samples, func(s data.Sample) server.Reply {
			return server.Reply{Text: s.Response.Text(), CutOff: !s.Response.Finished}
		}), err
	}
	if t.options.TeacherModel == "" {
		if t.options.TeacherModel, err = t.client.Model(ctx); err != nil {
			return nil, err
		}
	}
	// A server tokenizes a message itself, and would take <|…|> for a control token.
	inert := lists.Map(queries, func(q Query) string { return strings.ReplaceAll(q.Text, "<|", "‹|") })
	sampling := server.Sampling{Model: t.options.TeacherModel, MaxTokens: t.options.TeacherTokens, Temperature: temperature, TopP: 1, Seed: seed}
	replies, err := t.client.Chat(ctx, sampling, inert)
	t.hasWritten = t.hasWritten || slices.ContainsFunc(replies, func(r server.Reply) bool { return !r.Blank() || r.CutOff })
	if err == nil && !t.hasWritten {
		return nil, fmt.Errorf("--teacher %s wrote nothing for any of %d messages; check the server's model", t.client.URL, len(replies))
	}
	return replies, err
}

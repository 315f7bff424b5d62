package diag

import (
	"context"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"fullstep/data"
	"fullstep/device"
	"fullstep/policy"
	"fullstep/rag"
	"fullstep/train/internal/stage"
	"fullstep/train/internal/workdir"
)

// indexCost is what the retrieval benchmark adds to a speed.
type indexCost struct {
	Passages       int     `json:"passages"`
	Seconds        float64 `json:"seconds"`
	PeakGiB        float64 `json:"peak_gib"` // before any model is loaded
	DiskGiB        float64 `json:"disk_gib"`
	SearchSeconds  float64 `json:"search_seconds"`
	RetrievalShare float64 `json:"retrieval_share"` // of the trajectories' time, without compiling
}

// timedRetriever adds up the time spent searching.
type timedRetriever struct {
	inner rag.Retriever
	spent time.Duration
}

func (t *timedRetriever) Retrieve(ctx context.Context, queries []string, count int) ([][]rag.Passage, error) {
	started := time.Now()
	passages, err := t.inner.Retrieve(ctx, queries, count)
	t.spent += time.Since(started)
	return passages, err
}

// randomText makes texts of the whole words in a model's vocabulary, with frequencies that follow Zipf's law.
func randomText(encoder *data.Encoder) func(words int) string {
	var words []string
	wholeWord := regexp.MustCompile(`^ [a-zA-Z]{2,}$`)
	for id := range int32(encoder.VocabSize()) {
		if word := encoder.Decode([]int32{id}); wholeWord.MatchString(word) {
			words = append(words, word)
		}
	}
	words = append(words, " word") // for a vocabulary with none
	zipf := rand.NewZipf(rand.New(rand.NewPCG(0, 0)), 1.01, 2.7, uint64(len(words)-1))
	return func(count int) string {
		var text strings.Builder
		for range count {
			text.WriteString(words[zipf.Uint64()])
		}
		return text.String()[1:]
	}
}

// buildIndex times the indexing of generated passages.
func (s Bench) buildIndex(ctx context.Context, dir string, text func(words int) string) (*indexCost, error) {
	corpus := filepath.Join(s.dir, "passages.jsonl")
	err := workdir.WriteFile(corpus, func(w io.Writer) error {
		for range s.Passages {
			if err := data.WriteRows(w, []data.Row{data.NewRow().With("title", text(3)).With("text", text(100))}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	started := time.Now()
	if err := (stage.Index{Documents: []string{corpus}, Out: dir, Chunking: rag.DefaultChunking()}).Run(ctx); err != nil {
		return nil, err
	}
	cost := &indexCost{Passages: s.Passages, Seconds: time.Since(started).Seconds(), PeakGiB: float64(device.PeakHostMemory()) / gib}
	segments, _ := filepath.Glob(filepath.Join(dir, "*", "*", "*")) // the pattern is well formed
	for _, path := range segments {
		if info, err := os.Stat(path); err == nil {
			cost.DiskGiB += float64(info.Size()) / gib
		}
	}
	return cost, nil
}

// retrieve indexes generated passages, and then times trajectories of two searches and an answer. The model
// generates every step, and a scripted action takes the place of its words, which an untrained model would get wrong.
func (s Bench) retrieve(ctx context.Context, machine *policy.Machine) (result speed, err error) {
	checkpoint, err := policy.Source{Model: s.Model}.Resolve(ctx)
	if err != nil {
		return result, err
	}
	text := randomText(checkpoint.Encoder)
	retrieval := rag.Retrieval{Index: filepath.Join(s.dir, "index"), Passages: 3, MaxSearches: 2}
	cost, err := s.buildIndex(ctx, retrieval.Index, text)
	if err != nil {
		return result, err
	}
	environment, err := retrieval.Open(machine)
	if err != nil {
		return result, err
	}
	defer environment.Close()
	p, weights, err := s.load(ctx, machine, policy.Prompting{DefaultTemplate: rag.PromptTemplate})
	if err != nil {
		return result, err
	}
	defer p.Close()

	var questions []rag.Question
	var trajectories []*rag.Trajectory
	for range max(1, s.Limit) {
		questions = append(questions, rag.Question{Problem: data.Problem{Prompt: data.Prompt{Question: text(15)}}})
		trajectories = append(trajectories, new(rag.Trajectory))
	}
	agent := rag.Sampler{Policy: p, Environment: environment, Decoding: s.decoding(1)}.Agent(questions)
	retriever := &timedRetriever{inner: agent.Retriever}
	agent.Retriever = retriever
	generate := agent.Write
	agent.Write = func(ctx context.Context, turns []rag.Turn) ([]rag.Reply, error) {
		replies, err := generate(ctx, turns)
		for i := range replies {
			replies[i] = rag.Reply{Text: text(8)}
			if trajectories[turns[i].Trajectory].Limit == "" {
				replies[i].Text = "<think>" + text(20) + "</think><search>" + replies[i].Text
			}
		}
		return replies, err
	}

	watch := startWatch(weights.Device())
	for advanced := 1; advanced > 0; {
		if advanced, err = agent.Advance(ctx, trajectories); err != nil {
			return result, err
		}
	}
	result = watch.read(ctx, len(trajectories), "trajectories")
	cost.SearchSeconds = retriever.spent.Seconds()
	cost.RetrievalShare = cost.SearchSeconds / (result.Seconds - result.CompileSeconds)
	result.Index = cost
	return result, nil
}

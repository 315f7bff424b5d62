package rag_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"fullstep/rag"
)

// Index a document, and roll out one trajectory. A script stands in for the model.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "corpus-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	document := filepath.Join(dir, "Oslo.txt")
	if err := os.WriteFile(document, []byte("Oslo is the capital of Norway."), 0o644); err != nil {
		panic(err)
	}
	indexDir := filepath.Join(dir, "index")
	if _, err := rag.Build(ctx, indexDir, []string{document}, rag.Cutting{Words: 100}, "", func() {}); err != nil {
		panic(err)
	}
	index, err := rag.Open(indexDir)
	if err != nil {
		panic(err)
	}
	defer func() { _ = index.Close() }()

	// A model would continue each turn's text, and stop at one of rag.Closers.
	generate := func(_ context.Context, turns []rag.Turn) ([]rag.Reply, error) {
		if turns[0].Begun == "" {
			return []rag.Reply{{Text: "<search>capital of Norway"}}, nil
		}
		return []rag.Reply{{Text: "<answer>Oslo"}}, nil
	}
	agent := rag.Agent{Write: generate, Retriever: index, Passages: 1, MaxSearches: 3}
	trajectory := &rag.Trajectory{}
	for !trajectory.Ended() {
		if _, err := agent.Advance(ctx, []*rag.Trajectory{trajectory}); err != nil {
			panic(err)
		}
	}
	for _, step := range trajectory.Steps {
		fmt.Print(step)
	}
	// Output:
	// <search>capital of Norway</search>
	// <documents>
	// Doc 1(Title: Oslo) Oslo is the capital of Norway.
	// </documents>
	// <answer>Oslo</answer>
}

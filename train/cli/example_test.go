package cli_test

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"strings"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/train/cli"
)

// A verifier in Go, which --grader then names. A program would pass the same extension to cli.Main.
func ExampleVerifier() {
	mentions := grade.Func("mentions", func(sample data.Sample) data.Verdict {
		return data.BinaryVerdict(strings.Contains(sample.Response.Text(), sample.Answer))
	})

	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	rows := filepath.Join(dir, "rows.jsonl")
	if err := os.WriteFile(rows, []byte(`{"answer": "Oslo", "completion": "Oslo, I think."}`), 0o644); err != nil {
		log.Fatal(err)
	}

	err = cli.Run(context.Background(), []string{"grade", "--grader", "mentions", "--data", rows}, os.Stdout, cli.Verifier(mentions))
	if err != nil {
		log.Fatal(err)
	}
	// Output: {"answer":"Oslo","completion":"Oslo, I think.","correct":true}
}

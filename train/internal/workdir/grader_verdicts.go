package workdir

import (
	"crypto/sha256"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/lists"
	"fullstep/internal/stored"
)

const (
	verdictsFile = "grader-verdicts.jsonl"
	mostKept     = 128 // of each outcome
)

// keptVerdicts is an even sample of all that a grader has verified: of each outcome, the rows with the lowest hashes.
type keptVerdicts struct{ right, wrong []keptVerdict }

type keptVerdict struct {
	hash   string
	sample data.Sample
}

// offer reports whether a verified sample is now kept, and was not before.
func (k *keptVerdicts) offer(sample data.Sample) bool {
	kept := &k.wrong
	if sample.Correct() {
		kept = &k.right
	}
	text := sample.Response.Prefix + sample.Response.Text()
	sum := sha256.Sum256([]byte(sample.Answer + "\n" + text))
	hash := string(sum[:])
	at, seen := slices.BinarySearchFunc(*kept, hash, func(v keptVerdict, hash string) int { return strings.Compare(v.hash, hash) })
	if seen || at >= mostKept {
		return false
	}
	sample.Response = data.Response{Steps: []string{text}, Finished: true}
	*kept = slices.Insert(*kept, at, keptVerdict{hash, sample})
	*kept = (*kept)[:min(len(*kept), mostKept)]
	return true
}

func (k keptVerdicts) samples() []data.Sample {
	return lists.Map(slices.Concat(k.right, k.wrong), func(v keptVerdict) data.Sample { return v.sample })
}

// write saves each row as the command read it, with its verdict.
func (k keptVerdicts) write(dir string) error {
	rows := lists.Map(k.samples(), func(s data.Sample) data.Row {
		return s.Row.Without("completions").With("answer", s.Answer).With("completion", s.Response.Text()).With("correct", s.Correct())
	})
	return disk.WriteFile(filepath.Join(dir, verdictsFile), func(w io.Writer) error { return data.WriteRows(w, rows) })
}

// readVerdicts takes what it can read. Release 5e8d889 kept none, so there a finished stage's own rows serve.
func readVerdicts(dir string) (kept keptVerdicts) {
	path := filepath.Join(dir, verdictsFile)
	ownRows := !disk.Exists(path)
	if ownRows {
		path = filepath.Join(dir, stored.Rows)
	}
	_ = data.EachRow(path, func(row data.Row) error {
		var completion string
		var correct bool
		answer, err := data.ParseAnswer(row)
		if err := errors.Join(err, row.Get("completion", &completion), row.Get("correct", &correct)); err != nil {
			return err
		}
		if ownRows && !wasGraded(row) {
			return nil
		}
		sample := data.Problem{Row: row, Answer: answer}.Sample(data.Response{Steps: []string{completion}})
		sample.Verdict = new(data.BinaryVerdict(correct))
		kept.offer(sample)
		return nil
	})
	return kept
}

// wasGraded is false for a truncated sample and a reference solution, which no grader sees.
func wasGraded(row data.Row) bool {
	response, err := data.ParseResponse(row)
	return err == nil && response.Finished && !data.IsFallback(row)
}

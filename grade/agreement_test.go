package grade

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// published reads a data set from the folder that FULLSTEP_TEST_DATA names, and skips the test without it.
func published[Row any](t testing.TB, name string) (rows []Row) {
	file, err := os.Open(filepath.Join(os.Getenv("FULLSTEP_TEST_DATA"), name))
	if err != nil {
		t.Skipf("needs %s in FULLSTEP_TEST_DATA", name)
	}
	defer func() { require.NoError(t, file.Close()) }()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var row Row
		require.NoError(t, decoder.Decode(&row))
		rows = append(rows, row)
	}
	return rows
}

type verdict struct {
	gold, completion string
	correct          bool
}

// agreement logs each disagreement, which -v shows.
func agreement(t *testing.T, verdicts []verdict) (share float64) {
	end := func(text string) string { return text[max(0, len(text)-110):] }
	agreed, wronglyAccepted := 0, 0
	for i, v := range verdicts {
		if Correct(v.gold, v.completion) == v.correct {
			agreed++
			continue
		}
		if !v.correct {
			wronglyAccepted++
		}
		answer, _ := Extract(v.completion)
		t.Logf("%d: published %v, gold %q, read %q from %q", i, v.correct, end(v.gold), answer, end(v.completion))
	}
	t.Logf("%d of %d agree; %d accepted against the published verdict", agreed, len(verdicts), wronglyAccepted)
	return float64(agreed) / float64(len(verdicts))
}

func gsm8kVerdicts(t testing.TB) (verdicts []verdict) {
	type solution struct {
		Correct bool   `json:"is_correct"`
		Text    string `json:"solution"`
	}
	type row struct {
		Gold          string   `json:"ground_truth"`
		Small         solution `json:"6b_finetuning"`
		SmallVerified solution `json:"6b_verification"`
		Large         solution `json:"175b_finetuning"`
		LargeVerified solution `json:"175b_verification"`
	}
	for _, r := range published[row](t, "gsm8k/example_model_solutions.jsonl") {
		for _, s := range []solution{r.Small, r.SmallVerified, r.Large, r.LargeVerified} {
			verdicts = append(verdicts, verdict{r.Gold, s.Text, s.Correct})
		}
	}
	return verdicts
}

func TestAgreesWithGSM8KVerdicts(t *testing.T) {
	share := agreement(t, gsm8kVerdicts(t))
	assert.GreaterOrEqual(t, share, 0.995)
}

func TestAgreesWithMathVerify(t *testing.T) {
	type row struct {
		Gold, Pred string
		Expected   int
	}
	var verdicts []verdict
	for _, r := range published[row](t, "grader/math_verify_cases.jsonl") {
		verdicts = append(verdicts, verdict{r.Gold, r.Pred, r.Expected == 1})
	}
	share := agreement(t, verdicts)
	assert.GreaterOrEqual(t, share, 0.9)
}

func TestMATHSolutionsReachTheirOwnAnswersAndNotTheirNeighbours(t *testing.T) {
	rows := published[struct{ Solution, Answer string }](t, "math500/test500.jsonl")
	var verdicts []verdict
	for i, r := range rows {
		other := rows[(i+1)%len(rows)].Answer
		verdicts = append(verdicts, verdict{r.Answer, r.Solution, true}, verdict{other, r.Solution, other == r.Answer})
	}
	share := agreement(t, verdicts)
	assert.GreaterOrEqual(t, share, 0.995)
}

func BenchmarkCorrectOnGSM8K(b *testing.B) {
	verdicts := gsm8kVerdicts(b)
	for i := 0; b.Loop(); i++ {
		v := verdicts[i%len(verdicts)]
		Correct(v.gold, v.completion)
	}
}

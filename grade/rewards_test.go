package grade_test

import (
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/internal/lists"
	"fullstep/internal/server"
)

type connector struct{}

func (connector) Connect(flag, address, keyVariable string) (*server.Client, error) {
	return server.New(server.Options{Flag: flag, URL: address, KeyVariable: keyVariable, Concurrency: 4, Timeout: time.Minute})
}

func open(t *testing.T, grading grade.Grading) grade.Verifier {
	verifier, err := grading.Open(connector{})
	require.NoError(t, err)
	return verifier
}

func verdictsOf(t *testing.T, grading grade.Grading, samples ...data.Sample) []data.Verdict {
	require.NoError(t, grade.Verify(t.Context(), open(t, grading), samples))
	return lists.Map(samples, func(s data.Sample) data.Verdict { return *s.Verdict })
}

func rewarding(rewards ...string) grade.Grading { return grade.Grading{Reward: rewards} }

func TestEveryFormOfReplyIsRead(t *testing.T) {
	named := func(reward float64) map[string]float64 { return map[string]float64{"r": reward} }
	none := data.Verdict{Ungraded: true, Unscored: true, ByName: map[string]float64{}}
	for reply, want := range map[string]data.Verdict{
		"true":                              {Correct: true, Reward: 1, ByName: named(1)},
		"False":                             {ByName: named(0)},
		"1.0":                               {Ungraded: true, Reward: 1, ByName: named(1)},
		" -2.5e-1\r":                        {Ungraded: true, Reward: -0.25, ByName: named(-0.25)},
		"null":                              none,
		"None":                              none,
		`{"reward": null}`:                  none,
		`{"reward": 0, "correct": true}`:    {Correct: true, ByName: named(0)},
		`{"correct": true, "key": "x"}`:     {Correct: true, Reward: 1, Key: "x", ByName: named(1)},
		`{"reward": 2, "key": [1,2]}`:       {Ungraded: true, Reward: 2, Key: "[1,2]", ByName: named(2)},
		`{"reward":1,"step_rewards":[0.5]}`: {Ungraded: true, Reward: 1, StepRewards: []float64{0.5}, ByName: named(1.5)},
	} {
		assert.Equal(t, want, verdictsOf(t, rewarding("r=echo '"+reply+"'"), sampleOf("", "a"))[0], reply)
	}
}

func TestAnUnclearReplyNamesTheRewardAndTheCause(t *testing.T) {
	for reply, want := range map[string]string{
		"nan":                     `--reward mine wrote "nan"`,
		"inf":                     `wrote "inf"`,
		`{"score": 1}`:            `an object with "reward"`,
		`{"reward": "1"}`:         `an object with "reward"`,
		`{"step_rewards": [1,2]}`: "2 step rewards for a sample of 1 steps",
	} {
		err := grade.Verify(t.Context(), open(t, rewarding("mine=echo '"+reply+"'")), []data.Sample{sampleOf("", "a")})
		assert.ErrorContains(t, err, want)
	}
}

func TestAGradersNumberIsRightFromOneUp(t *testing.T) {
	verdicts := verdictsOf(t, grade.Grading{Grader: `printf '1.0\n0.5\n'`}, sampleOf("1", "a"), sampleOf("1", "b"))
	assert.Equal(t, []data.Verdict{{Correct: true, Reward: 1}, {Reward: 0.5}}, verdicts)
}

func TestRewardsAreWeightedAndOnlyThoseThatApplyCount(t *testing.T) {
	grading := rewarding("accuracy", `format:^So.*\d$`, "short")
	grading.RewardWeights = []float64{1, 0.25, -2}
	grading.Named = []grade.Verifier{grade.RewardFunc("short", func(s data.Sample) float64 {
		if s.Answer == "" {
			return math.NaN()
		}
		return 0.125
	})}
	truncated := sampleOf("4", "So\n#### 4")
	truncated.Response.Finished = false
	assert.Equal(t, []data.Verdict{
		{Correct: true, Reward: 1, ByName: map[string]float64{"accuracy": 1, "format": 1, "short": 0.125}},
		{Reward: -0.25, ByName: map[string]float64{"accuracy": 0, "format": 0, "short": 0.125}},
		{Ungraded: true, Reward: 0.25, ByName: map[string]float64{"format": 1}},
		{ByName: map[string]float64{"accuracy": 0, "format": 1, "short": 0.125}},
	}, verdictsOf(t, grading, sampleOf("4", "So\n#### 4"), sampleOf("4", "#### 5"), sampleOf("", "So 5"), truncated))
}

func TestASampleIsRightOnlyIfNoRewardCallsItWrong(t *testing.T) {
	assert.True(t, verdictsOf(t, rewarding("echo true", "echo 0"), sampleOf("", "a"))[0].Correct)
	assert.False(t, verdictsOf(t, rewarding("echo true", "echo false"), sampleOf("", "a"))[0].Correct)
	assert.False(t, verdictsOf(t, rewarding("echo false", "echo true"), sampleOf("", "a"))[0].Correct)
}

// The figures are those of the examples in TRL's documentation.
func TestLengthAndRepetitionAreTRLs(t *testing.T) {
	rewardOf := func(flag string, ids ...int32) float64 {
		sample := sampleOf("", "a")
		sample.Tokens = &data.Tokens{Count: len(ids) - 1, Response: ids[:len(ids)-1], End: ids[len(ids)-1:]}
		return verdictsOf(t, rewarding(flag), sample)[0].Reward
	}
	for length, want := range map[int]float64{80: 0, 90: -0.5, 101: -1} {
		assert.Equal(t, want, rewardOf("length:80-100", make([]int32, length)...))
	}
	assert.Equal(t, 0.0, rewardOf("repetition:2", 1, 2, 3, 4))
	assert.Equal(t, -0.75, rewardOf("repetition:2", 5, 5, 5, 5, 5))
	assert.Equal(t, 0.0, rewardOf("repetition", 5, 5))

	err := grade.Verify(t.Context(), open(t, rewarding("repetition")), []data.Sample{sampleOf("", "a")})
	assert.ErrorContains(t, err, "reads token ids")
}

func TestEachRewardGetsANameOfItsOwn(t *testing.T) {
	rewards := open(t, rewarding("format:a=b", "format:c", "python3 lib/check.py", "sql=python3 check.py", "LIMIT=3 awk '{print 1}'", "http://127.0.0.1:1/tests"))
	names := lists.Map(rewards.(grade.Rewards), func(r grade.Reward) string { return r.Name })
	assert.Equal(t, []string{"format", "format_2", "check", "sql", "reward_5", "tests"}, names)
}

func TestBadRewardsAreRefusedBeforeAnyWork(t *testing.T) {
	for want, grading := range map[string]grade.Grading{
		"neither a built-in reward":  rewarding("exactness"),
		`--reward ""`:                rewarding(""),
		"no pattern":                 rewarding("format"),
		"no look-ahead":              rewarding("format:(?!a)"),
		"length:400-512":             rewarding("length:9-3"),
		"repetition:3":               rewarding("repetition:0"),
		`two rewards are called "a"`: rewarding("a=accuracy", "a=repetition"),
		"a password or a query":      rewarding("http://127.0.0.1:1/?key=secret"),
		"2 weights for 1 rewards":    {Reward: []string{"accuracy"}, RewardWeights: []float64{1, 2}},
		"1 weights for 0 rewards":    {RewardWeights: []float64{1}},
		"is NaN":                     {Reward: []string{"accuracy"}, RewardWeights: []float64{math.NaN()}},
		"both set":                   {Reward: []string{"accuracy"}, Grader: "true"},
	} {
		_, err := grading.Open(connector{})
		assert.ErrorContains(t, err, want)
	}
}

// Each process waits for the other on a pipe, so one after the other they would time out.
func TestRewardsAndWorkersRunAtOnce(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	meet := `if grep -q '"completion":"a"'; then echo 2 >` + pipe + `; echo 1; else cat ` + pipe + `; fi`
	workers := grade.Grading{Reward: []string{meet}, GraderWorkers: 2, GraderTimeout: time.Minute}
	verdicts := verdictsOf(t, workers, sampleOf("", "a"), sampleOf("", "b"))
	assert.Equal(t, []float64{1, 2}, lists.Map(verdicts, data.Verdict.Total))

	two := grade.Grading{Reward: []string{"cat " + pipe, "echo 3 >" + pipe + "; echo 4"}, GraderTimeout: time.Minute}
	assert.Equal(t, 7.0, verdictsOf(t, two, sampleOf("", "a"))[0].Reward)
}

func TestOneRewardsFailureStopsTheOthers(t *testing.T) {
	err := grade.Verify(t.Context(), open(t, rewarding("sleep 1000", "broken=exit 3")), []data.Sample{sampleOf("", "a")})
	assert.ErrorContains(t, err, "--reward broken failed (exit status 3)")
}

func TestARewardIsSentTheWholeSample(t *testing.T) {
	seen := filepath.Join(t.TempDir(), "seen")
	problem, err := data.ParseTask(data.NewRow().With("question", "q").With("answer", 4))
	require.NoError(t, err)
	sample := problem.Sample(data.Response{Steps: []string{"a\n", "b"}})
	sample.Tokens = &data.Tokens{Count: 2, Response: []int32{7, 8}}
	verdictsOf(t, rewarding("cat >"+seen+"; echo 1"), sample)
	text, err := os.ReadFile(seen)
	require.NoError(t, err)
	assert.JSONEq(t, `{"question": "q", "answer": "4", "answer_as_written": 4, "completion": "a\nb", "completions": ["a\n", "b"],
		"finish_reason": "length", "completion_ids": [7, 8]}`, string(text))
}

func TestAServerIsPostedEachSample(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var row struct{ Completion string }
		body, _ := io.ReadAll(r.Body)
		if json.Unmarshal(body, &row) != nil || row.Completion == "" || r.URL.Path != "/length/" {
			http.Error(w, "no completion", http.StatusUnprocessableEntity)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]int{"reward": len(row.Completion)})
	}))
	defer site.Close()
	var samples []data.Sample
	for length := range 9 {
		samples = append(samples, sampleOf("", strings.Repeat("a", length)))
	}
	grading := rewarding(site.URL + "/length/")
	verdicts := verdictsOf(t, grading, slices.Clone(samples[1:])...)
	assert.Equal(t, []float64{1, 2, 3, 4, 5, 6, 7, 8}, lists.Map(verdicts, data.Verdict.Total))
	assert.ErrorContains(t, grade.Verify(t.Context(), open(t, grading), samples), "new row: --reward "+site.URL)
}

func TestAVerdictComesBackFromItsRow(t *testing.T) {
	for _, verdict := range []data.Verdict{
		{Correct: true, Reward: 1},
		{Correct: true, Reward: 0.5, ByName: map[string]float64{"a": 0.5}},
		{Ungraded: true, Reward: -2, ByName: map[string]float64{"a": 1, "b": -3}},
	} {
		sample := sampleOf("4", "#### 5")
		sample.Verdict = &verdict
		read, err := grade.ParseSample(sample.VerifiedRow())
		require.NoError(t, err)
		assert.Equal(t, verdict, *read.Verdict)
	}
}

func TestAProblemsOwnRewardColumnIsNotItsSolutions(t *testing.T) {
	row := data.NewRow().With("prompt", "q").With("completion", "a").With("reward", 7)
	bare, err := grade.ParseSample(row)
	require.NoError(t, err)
	assert.Equal(t, data.Verdict{Ungraded: true, Reward: 7}, *bare.Verdict)
	graded, err := grade.ParseSample(row.With("correct", true))
	require.NoError(t, err)
	assert.Equal(t, data.BinaryVerdict(true), *graded.Verdict)
}

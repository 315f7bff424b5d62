package workdir

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"fullstep/data"
	"fullstep/grade"
	"fullstep/policy"
)

func TestAScriptIsFoundHoweverACommandNamesItAndALogIsNot(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Chdir(home)
	require.NoError(t, os.Mkdir("checks", 0o777))
	for _, name := range []string{"checks/g.py", "checks/my g.py", "calls.log"} {
		require.NoError(t, os.WriteFile(name, nil, 0o644))
	}
	for _, command := range []string{
		"python3 checks/g.py", `python3 "checks/my g.py"`, "python3 ~/checks/g.py", "python3 $HOME/checks/g.py", "cd checks && python3 g.py", "python3 -m checks.g",
	} {
		assert.Regexp(t, `^[^,]*g\.py sha256 e3b0c44298fc$`, hashPrograms(command+" --log calls.log"))
	}
}

func TestTheKeptVerdictsComeFromAllOfTheWork(t *testing.T) {
	var kept keptVerdicts
	for n := range 10_000 {
		sample := data.Problem{Answer: fmt.Sprintf("%04d", n)}.Sample(data.Response{})
		sample.Verdict = new(data.BinaryVerdict(n%2 == 0))
		kept.offer(sample)
	}
	thousands := map[byte]bool{}
	for _, sample := range kept.samples() {
		thousands[sample.Answer[0]] = true
	}
	assert.Len(t, kept.samples(), 2*mostKept)
	assert.Len(t, thousands, 10)
}

func TestAStageThatKeptNoVerdictsHasItsRowsGradedAgain(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "stage.json"), []byte(`{"format": 1, "fixed": {"verb": "sample"}}`), 0o644))
	rows := `{"answer": 1, "completion": "a", "correct": true}` + "\n" + `{"answer": 1, "completion": "b", "finish_reason": "length", "correct": false}`
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rows.jsonl"), []byte(rows), 0o644))
	claim := func(command string) error {
		verifier, err := Watch(grade.Grading{Grader: command}, nil)
		require.NoError(t, err)
		manifest := NewManifest("sample", nil, policy.Fingerprint{}).VerifiedBy(verifier)
		_, release, err := Claim(t.Context(), dir, manifest)
		if err == nil {
			release()
		}
		return err
	}
	assert.ErrorContains(t, claim("sed 's/.*/0/'"), "other verdicts")
	assert.ErrorContains(t, claim("exit 1"), "mend the command")
	assert.FileExists(t, filepath.Join(dir, graderFailedFile))
	assert.NoError(t, claim("sed 's/.*/1/'"))
}

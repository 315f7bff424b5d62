package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs the tests of help and of bad input, in testdata/scripts. Beside testscript's own commands they have:
//
//	fullstep ARGUMENT...   runs the program, which must succeed
//	refuse ARGUMENT...     runs the program, which must exit with the code of bad input and print nothing on stdout
//	fixture VARIABLE...    sets each environment variable to its fixture in scriptFixtures
//
// To run one script: go test ./train -run TestScripts/help
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:                "testdata/scripts",
		RequireUniqueNames: true,
		Setup:              setUpScript,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"fullstep": withoutNegation(scriptSucceed),
			"refuse":   withoutNegation(scriptRefuse),
			"fixture":  withoutNegation(scriptFixture),
		},
	})
}

// inheritedVariables find and configure XLA. A script gets no others, since "go test -v" prints its environment.
var inheritedVariables = []string{"HOME", "XDG_CACHE_HOME", "LD_LIBRARY_PATH", "FULLSTEP_CACHE", "FULLSTEP_CPU_PLUGIN", "XLA_FLAGS"}

func setUpScript(env *testscript.Env) error {
	for _, name := range inheritedVariables {
		if value, set := os.LookupEnv(name); set {
			env.Setenv(name, value)
		}
	}
	env.Vars = append(env.Vars, programEnv...)
	env.Values[testKey{}] = env.T()
	return nil
}

// testKey finds a script's own testing.TB among its values.
type testKey struct{}

var scriptFixtures = map[string]func(testing.TB) string{
	"MODEL":                 tinyModel,
	"PROBLEMS":              sumProblems,
	"SOLUTIONS":             sampledSolutions,
	"REWARD_MODEL":          processRewardModel,
	"PAIRWISE_REWARD_MODEL": pairwiseRewardModel,
	"RETRIEVAL_MODEL":       retrievalModel,
	"QUESTIONS":             twoHopQuestions,
	"INDEX":                 twoHopIndex,
	"UNUSED_SERVER":         unusedServer,
}

// unusedServer gives the host and port of a server that fails the test if it gets a request.
func unusedServer(t testing.TB) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the program sent %s %s to a server that it should not use", r.Method, r.URL)
		w.WriteHeader(http.StatusBadRequest)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// withoutNegation forbids "! command", which would also pass on a crash.
func withoutNegation(run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, arguments []string) {
		if negated {
			ts.Fatalf("this command cannot be negated; for bad input, use refuse")
		}
		run(ts, arguments)
	}
}

func scriptSucceed(ts *testscript.TestScript, arguments []string) {
	ts.Check(ts.Exec(program, arguments...))
}

func scriptRefuse(ts *testscript.TestScript, arguments []string) {
	err := ts.Exec(program, arguments...)
	var exit *exec.ExitError
	if !errors.As(err, &exit) || exit.ExitCode() != statusBadInput {
		ts.Fatalf("wanted exit status %d, and got the error %v", statusBadInput, err)
	}
	if ts.ReadFile("stdout") != "" {
		ts.Fatalf("a refusal must print nothing on stdout")
	}
}

func scriptFixture(ts *testscript.TestScript, variables []string) {
	t := ts.Value(testKey{}).(testing.TB)
	for _, variable := range variables {
		build, known := scriptFixtures[variable]
		if !known {
			ts.Fatalf("%s is not in scriptFixtures", variable)
		}
		ts.Setenv(variable, build(t))
	}
}

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/task"
	"fullstep/prm"
)

// problems is the task's files. No two problems have the same arithmetic.
type problems struct{ worked, sampled, validation, test, harder made }

func (l *lab) makeProblems() *problems {
	all, err := task.Generate(1, l.worked+l.sampled+l.validation+l.test+l.extra, l.largest)
	if l.fail(err) {
		return &problems{}
	}
	kept, firstHeldOut := len(all)-l.extra, l.worked+l.sampled
	all = slices.Concat(all[:firstHeldOut], all[kept:], all[firstHeldOut:kept], task.Harder(1, l.harder, l.largest))
	next := func(name string, count int) made {
		var rows []data.Row
		for _, p := range all[:count] {
			rows = append(rows, data.NewRow().With("question", p.Question).With("solution", p.Solution).With("answer", p.Answer))
		}
		all = all[count:]
		return l.write("problems/"+name+".jsonl", rows, made{})
	}
	return &problems{next("worked", l.worked), next("sampled", l.sampled+l.extra), next("validation", l.validation), next("test", l.test), next("harder", l.harder)}
}

// compare does whatever the results lack: the first seed of everything, and then the other seeds.
func (l *lab) compare() error {
	if err := disk.ReadJSON(l.resultsPath, &l.results); errors.Is(err, fs.ErrNotExist) {
		l.results = results{Format: 1, Trainings: map[string][]training{}, Labels: map[string]labelling{}, Decodings: map[string]decodingResult{}}
	} else if err != nil {
		return err
	}
	t := trial{lab: l, problems: l.makeProblems()}
	t.policy = t.warmUp()
	t.compareAll()
	if runs, _ := filepath.Glob(filepath.Join(l.dir, "seed-0/arm-*[0-9]")); runs != nil { // the pattern is well formed
		l.step("report.html", "report", strings.Join(runs, " "))
	}
	return l.err
}

// compareAll begins the seeds' work in order. Few arms are under way at once, so that a run that is stopped has finished ones to show.
func (t trial) compareAll() {
	var work sync.WaitGroup
	underWay := make(chan struct{}, 2*cap(t.cores)-1) // more than the cores, since arms wait for steps that they share
	begin := func(job func()) (done chan struct{}) {
		underWay <- struct{}{}
		done = make(chan struct{})
		work.Go(func() {
			job()
			close(done)
			<-underWay
		})
		return done
	}
	finished := map[string]chan struct{}{} // each arm's latest seed
	for seed := range t.seeds {
		t := t.withSeed(seed)
		for _, a := range arms() {
			if t.only != nil && !slices.Contains(t.only, a.name) {
				continue
			}
			earlier := []chan struct{}{finished[a.after], finished[a.name]}
			finished[a.name] = begin(func() {
				for _, done := range earlier {
					if done != nil {
						<-done
					}
				}
				if !t.failed() && len(t.trainings(a.name)) == seed {
					t.measure(a)
				}
			})
		}
		if seed == 0 && t.only == nil {
			begin(t.compareLabels)
			begin(t.compareDecodings)
		}
	}
	work.Wait()
}

func (l *lab) trainings(arm string) []training {
	l.guard.Lock()
	defer l.guard.Unlock()
	return l.results.Trainings[arm]
}

// record changes the results and saves them with their tables, unless what was measured may be incomplete.
func (l *lab) record(change func(*results)) {
	l.guard.Lock()
	defer l.guard.Unlock()
	if l.err != nil {
		return
	}
	change(&l.results)
	l.err = errors.Join(disk.WriteJSON(l.resultsPath, l.results), disk.WriteFile(strings.TrimSuffix(l.resultsPath, ".json")+".md", func(w io.Writer) error {
		_, err := io.WriteString(w, l.results.tables(l.scale))
		return err
	}))
}

func (t trial) warmUp() made {
	base := t.model
	if base == "" {
		base = filepath.Join(t.dir, "tiny.json")
		t.fail(disk.WriteJSON(base, json.RawMessage(tinyConfig)))
	}
	m := t.do("sft", "sft --model", base, "--data", t.problems.worked, "--max-steps", t.sftSteps, t.sft)
	now := t.tested(m)
	if before := t.results.WarmUp.Test; before != "" && before != now.Test {
		t.fail(fmt.Errorf("%s was measured from a warm-up that answers otherwise, as another processor's may; remove it to start again", t.resultsPath))
	} else if before == "" {
		t.record(func(r *results) { r.WarmUp = now })
	}
	return m.free()
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9.]+`)

func (t trial) train(a arm, rate float64) made {
	name := fmt.Sprintf("arm-%s-%.2g", unsafeInName.ReplaceAllString(a.name, "-"), rate)
	return t.do(name, append(a.command(t), "--lr", rate, "--save-steps 0", t.tuning(), t.seeded())...)
}

// measure has the first seed choose the rate. Only the chosen model meets the test.
func (t trial) measure(a arm) {
	var rate float64
	var tried map[string]float64
	if t.seed == 0 {
		rate, tried = tune(a.rate(t.scale), t.mostRates, func(rate float64) float64 {
			return t.answers(t.train(a, rate), t.problems.validation).share()
		})
	} else {
		rate = t.trainings(a.name)[0].Rate
	}
	result := t.tested(t.train(a, rate))
	result.Rate, result.Validation = rate, tried
	t.record(func(r *results) { r.Trainings[a.name] = append(r.Trainings[a.name], result) })
}

func (t trial) tested(m made) training {
	return training{cost: m.total(), Test: t.answers(m, t.problems.test), Harder: t.answers(m, t.problems.harder)}
}

func (t trial) answers(model, problems made) marks {
	name, _ := filepath.Rel(t.dir, model.path) // it is within
	return t.marksIn(t.step(name+"-"+filepath.Base(problems.path), "eval --model", model, "--data", problems, decoding))
}

func (l *lab) marksIn(m made) marks {
	var right []bool
	for _, row := range decoded[struct{ Correct bool }](l, m.path) {
		right = append(right, row.Correct)
	}
	return marksOf(right)
}

var labelNames = []string{"outcome labels", "roll-out labels", "halving", "a step model of outcome labels", "a step model of roll-out labels",
	"a generative model of roll-out labels", "a step model of true labels"}

// compareLabels holds each kind of label, and models that learned them on other problems, to the generator's truth.
func (t trial) compareLabels() {
	if len(t.results.Labels) == len(labelNames) {
		return
	}
	solutions := t.do("checks", "sample --samples 2 --model", t.policy, "--data", t.problems.test, "--limit", t.labelled, decoding).free()
	score := func(judge made) made {
		return t.do("checks-"+filepath.Base(judge.path), "score --reward-model", judge, "--data", solutions)
	}
	critic := t.do("prm-generative", "prm --kind generative --model", t.policy, "--data", t.labels("rollout", t.plainSolutions()), t.critic, t.tuning())
	truth := t.truth(t.rows(solutions.path))
	for i, found := range []made{t.labels("outcome", solutions), t.labels("rollout", solutions), t.labels("bisect", solutions),
		score(t.rewardModel("outcome")), score(t.rewardModel("rollout")), score(critic), score(t.rewardModel("true"))} {
		var judged []prm.Judged
		for n, row := range t.rows(found.path) {
			parse := data.ParseRewards
			if row.Has("labels") {
				parse = data.ParseLabels
			}
			values, err := parse(row, len(truth[n]))
			t.fail(err)
			judged = append(judged, prm.Judged{Labels: truth[n], Rewards: values})
		}
		t.record(func(r *results) {
			r.Labels[labelNames[i]] = labelling{found.total(), prm.MeasureErrors(judged, 0.5), prm.MeasureSteps(judged).AUC}
		})
	}
}

var decodings = []struct {
	name, flags string
	judged      bool // by the reward model
	refiner     bool // the policy has learned to critique and rewrite
}{
	{name: "greedy", flags: "--strategy greedy"},
	{name: "vote of 8", flags: "--strategy vote"},
	{name: "the same, `--vote-confidence 1`", flags: "--strategy vote --vote-confidence 1"},
	{name: "the same, `--vote-confidence 0.9`", flags: "--strategy vote --vote-confidence 0.9"},
	{name: "best of 8", flags: "--strategy best-of-n", judged: true},
	{name: "weighted vote of 8", flags: "--strategy weighted-vote", judged: true},
	{name: "beam", flags: "--strategy beam", judged: true},
	{name: "greedy, after learning to refine", flags: "--strategy greedy", refiner: true},
	{name: "that model's best of 8", flags: "--strategy best-of-n", judged: true, refiner: true},
	{name: "that model's SR-MCTS, 8 nodes", flags: "--strategy sr-mcts --nodes 8", judged: true, refiner: true},
}

func (t trial) compareDecodings() {
	for i, d := range decodings {
		if _, done := t.results.Decodings[d.name]; done {
			continue
		}
		policy := t.policy
		if d.refiner {
			policy = t.do("refiner", "sft --learn solve,refine --model", t.policy, "--data", t.plainSolutions(), t.prompts, t.refine, t.tuning()).free()
		}
		command := []any{"eval --model", policy, "--data", t.problems.test, "--limit", t.decoded, "--samples", samples, decoding, d.flags}
		if d.judged {
			command = append(command, "--reward-model", t.rewardModel("rollout").free())
		}
		found := t.do(fmt.Sprint("decoding-", i), command...)
		if t.failed() {
			return
		}
		result := decodingResult{Minutes: found.total().Minutes}
		t.fail(json.Unmarshal(found.summary, &result))
		t.record(func(r *results) { r.Decodings[d.name] = result })
	}
}

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"fullstep/data"
	"fullstep/internal/disk"
	"fullstep/internal/task"
)

// problems is the task's files. No two problems have the same arithmetic.
type problems struct{ sftData, sampled, validation, test, harder artifact }

func (l *lab) makeProblems() *problems {
	all, err := task.Generate(1, l.sftData+l.sampled+l.validation+l.test+l.extra, l.largest)
	if l.fail(err) {
		return &problems{}
	}
	kept := len(all) - l.extra
	firstHeldOut := l.sftData + l.sampled
	all = slices.Concat(all[:firstHeldOut], all[kept:], all[firstHeldOut:kept], task.Harder(1, l.harder, l.largest))
	next := func(name string, count int) artifact {
		var rows []data.Row
		for _, p := range all[:count] {
			rows = append(rows, data.NewRow().With("question", p.Question).With("solution", p.Solution).With("answer", p.Answer))
		}
		all = all[count:]
		return l.write("problems/"+name+".jsonl", rows, artifact{})
	}
	return &problems{next("worked", l.sftData), next("sampled", l.sampled+l.extra), next("validation", l.validation), next("test", l.test), next("harder", l.harder)}
}

// compare does whatever the results lack: the first seed of everything, and then the other seeds.
func (l *lab) compare() error {
	err := disk.ReadJSON(l.resultsPath, &l.results)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		l.results = results{Format: 1, SFT: bySeed{}, Trainings: map[string]bySeed{}, Labels: map[string]labelling{}, Decodings: map[string]decodingResult{}}
	case err != nil:
		return err
	default:
		if err := l.writeTables(); err != nil { // their layout may have changed
			return err
		}
	}
	t := trial{lab: l, problems: l.makeProblems()}
	t.policy, t.start = t.trainSFT()
	own, left := l.results.seedsFor(t.start, l.scale)
	t.compareAll(own)
	if runs, _ := filepath.Glob(filepath.Join(l.dir, "seed-0/arm-*[0-9]")); runs != nil { // the pattern is well formed
		l.step("report.html", "report", strings.Join(runs, " "))
	}
	if left != nil {
		l.fail(fmt.Errorf("the unfinished seeds %v of %s need a warm-up that answers as theirs did; finish them on the kind of processor that began them, or remove the file to start again", left, l.resultsPath))
	}
	return l.err
}

// roundingShare is the share of the test problems on which two SFT models may differ and count as one model.
// SmolLM2's differs on 2% between f32 and bf16.
const roundingShare = 0.03

// seedsFor splits the seeds into those that this SFT model may work on, and the unfinished ones that it may not.
// Processors round differently, and a seed's arms must all start from one model.
// The first seed allows no difference, since its minutes are compared too.
func (r results) seedsFor(start training, s scale) (own, left []int) {
	for seed := range s.seeds {
		began, begun := r.SFT[seed]
		unfinished := seed == 0 && s.only == nil && (!r.hasLabels() || len(r.Decodings) < len(decodings))
		tuned := true // by the first seed, for the others
		for _, a := range s.arms() {
			unfinished = unfinished || !r.Trainings[a.name].has(seed)
			tuned = tuned && r.Trainings[a.name].has(0)
		}
		same := !begun || began.Test == start.Test || seed > 0 && began.Test.disagreement(start.Test) <= roundingShare
		if same && (seed == 0 || tuned || slices.Contains(own, 0)) {
			own = append(own, seed)
		} else if unfinished {
			left = append(left, seed)
		}
	}
	return own, left
}

// compareAll begins the seeds' work in order. Few arms are under way at once, so that a run that is stopped has finished ones to show.
func (t trial) compareAll(seeds []int) {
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
	for _, seed := range seeds {
		t := t.withSeed(seed)
		for _, a := range t.arms() {
			earlier := []chan struct{}{finished[a.after], finished[a.name]}
			finished[a.name] = begin(func() {
				for _, done := range earlier {
					if done != nil {
						<-done
					}
				}
				if !t.failed() && !t.trainings(a.name).has(seed) {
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

func (l *lab) trainings(arm string) bySeed {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return maps.Clone(l.results.Trainings[arm])
}

// record changes the results and saves them with their tables, unless what was measured may be incomplete.
func (t trial) record(change func(*results)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.err != nil {
		return
	}
	if !t.results.SFT.has(t.seed) {
		t.results.SFT[t.seed] = t.start
	}
	change(&t.results)
	t.err = errors.Join(disk.WriteJSON(t.resultsPath, t.results), t.writeTables())
}

func (l *lab) writeTables() error {
	return disk.WriteFile(strings.TrimSuffix(l.resultsPath, ".json")+".md", func(w io.Writer) error {
		_, err := io.WriteString(w, l.results.tables(l.scale))
		return err
	})
}

func (t trial) trainSFT() (artifact, training) {
	base := t.model
	if base == "" {
		base = filepath.Join(t.dir, "tiny.json")
		t.fail(disk.WriteJSON(base, json.RawMessage(tinyConfig)))
	}
	m := t.do("sft", "sft --model", base, "--data", t.problems.sftData, "--max-steps", t.sftSteps, t.sft)
	return m.free(), t.tested(m)
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9.]+`)

func (t trial) train(a arm, rate float64) artifact {
	name := fmt.Sprintf("arm-%s-%.2g", unsafeInName.ReplaceAllString(a.name, "-"), rate)
	return t.do(name, append(a.command(t), "--lr", rate, "--save-steps 0", t.tuning(), t.seeded())...)
}

// measure has the first seed choose the learning rate. Only the chosen model is evaluated on the test set.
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
	t.record(func(r *results) {
		if r.Trainings[a.name] == nil {
			r.Trainings[a.name] = bySeed{}
		}
		r.Trainings[a.name][t.seed] = result
	})
}

func (t trial) tested(m artifact) training {
	return training{cost: m.total(), Test: t.answers(m, t.problems.test), Harder: t.answers(m, t.problems.harder)}
}

func (t trial) answers(model, problems artifact) marks {
	name, _ := filepath.Rel(t.dir, model.path) // it is within
	return t.marksIn(t.step(name+"-"+filepath.Base(problems.path), "eval --model", model, "--data", problems, decoding))
}

func (l *lab) marksIn(m artifact) marks {
	var right []bool
	for _, row := range decoded[struct{ Correct bool }](l, m.path) {
		right = append(right, row.Correct)
	}
	return marksOf(right)
}

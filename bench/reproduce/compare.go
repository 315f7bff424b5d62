package main

import (
	"cmp"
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
	"fullstep/internal/lists"
	"fullstep/internal/stats"
)

// problems is the task's files. No two problems have the same arithmetic.
type problems struct {
	sftData, validation, test artifact
	training                  artifact // for the arms
	sampled                   artifact // the first of those, for the reward models of the other tables
}

func (l *lab) makeProblems() *problems {
	all, err := l.generate(l.sftData + l.sampled + l.validation + l.test + l.extra)
	if l.fail(err) {
		return &problems{}
	}
	next := func(count int) []data.Row {
		rows := all[:count]
		all = all[count:]
		return rows
	}
	file := func(name string, rows []data.Row) artifact {
		return l.write("problems/"+name+".jsonl", rows, artifact{})
	}
	sftData, sampled := next(l.sftData), next(l.sampled)
	return &problems{
		sftData:    file("sft", sftData),
		sampled:    file("sampled", sampled),
		validation: file("validation", next(l.validation)),
		test:       file("test", next(l.test)),
		training:   file("training", slices.Concat(sampled, all)),
	}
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
		unfinished := seed == 0 && (!r.hasLabels(s.labellers) || len(r.Decodings) < len(s.decodings))
		tuned := true // by the first seed, for the others
		for _, a := range s.arms {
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
		for _, a := range t.arms {
			earlier := finished[a.name]
			finished[a.name] = begin(func() {
				if earlier != nil {
					<-earlier
				}
				if !t.failed() && !t.trainings(a.name).has(seed) {
					t.measure(a)
				}
			})
		}
		if t.implicit != "" {
			begin(t.measureFirstErrors)
		}
		if seed == 0 {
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
	m := t.do("sft", "sft --model", t.model, "--data", t.problems.sftData, t.sft)
	return m.free(), t.tested(m)
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9.]+`)

// train gives run a test of one problem, so that its time goes to training.
func (t trial) train(a arm, rate float64) artifact {
	name := fmt.Sprintf("arm-%s-%.2g", unsafeInName.ReplaceAllString(a.name, "-"), rate)
	if a.verb != "" {
		command := []any{a.verb, "--save-steps 0 --model", t.policy, "--data", t.problems.training, a.flags, t.perVerb, "--lr", rate, t.decoding, t.tuning(), t.seeded()}
		if a.rewardModel != nil {
			command = append(command, "--reward-model", a.rewardModel(t))
		}
		return t.do(name, command...)
	}
	size := t.adaptive
	if a.oneRound {
		size = "--rounds 1 --keep last " + t.oneRound
	}
	return t.do(name, "run --warmup off --no-stand-in --test-size 1 --save-steps 0 --model", t.policy, "--data", t.problems.training,
		a.flags, size, "--dpo-lr", rate, "--online-lr", rate, t.everyArm, t.decoding, t.tuning(), t.seeded())
}

// measure chooses the learning rate before the first seed. Only the chosen one is tested.
func (t trial) measure(a arm) {
	rate := cmp.Or(a.rate, t.rate)
	var tried map[string]float64
	switch {
	case t.seed > 0:
		rate = t.trainings(a.name)[0].Rate
	case t.mostRates > 1:
		rate, tried = tune(rate, t.mostRates, func(rate float64) float64 {
			return stats.Mean(lists.Map(t.tuningSeeds, func(seed int) float64 {
				return t.answers(t.withSeed(seed).train(a, rate), t.problems.validation).share()
			}))
		})
	}
	trained := t.train(a, rate)
	result := t.tested(trained)
	result.Rate, result.Validation = rate, tried
	t.record(func(r *results) {
		if r.Trainings[a.name] == nil {
			r.Trainings[a.name] = bySeed{}
		}
		r.Trainings[a.name][t.seed] = result
	})
}

func (t trial) tested(m artifact) training {
	return training{Minutes: m.total().Minutes, Test: t.answers(m, t.problems.test)}
}

func (t trial) answers(model, problems artifact) marks {
	name, _ := filepath.Rel(t.dir, model.path) // it is within
	return t.marksIn(t.step(name+"-"+filepath.Base(problems.path), "eval --model", model, "--data", problems, "--limit", t.evaluated, t.decoding))
}

func (l *lab) marksIn(m artifact) marks {
	var right []bool
	for _, row := range decoded[struct{ Correct bool }](l, m.path) {
		right = append(right, row.Correct)
	}
	return marksOf(right)
}

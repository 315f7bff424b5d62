package main

import (
	"path/filepath"

	"fullstep/data"
	"fullstep/prm"
)

const usualThreshold = 0.5

// labeller is a way to find a solution's first wrong step.
type labeller struct {
	name, kind string
	model      func(t trial, kind string) artifact // that learned such labels on other problems; nil for the labels themselves
}

var everyLabeller = []labeller{
	{"outcome labels", "outcome", nil},
	{"roll-out labels", "rollout", nil},
	{"binary search", "bisect", nil},
	{"a step model of outcome labels", "outcome", trial.rewardModel},
	{"a step model of roll-out labels", "rollout", trial.rewardModel},
	{"a generative model of roll-out labels", "rollout", trial.generativeModel},
	{"a step model of true labels", "true", trial.rewardModel},
}

// generativeLabellers all learn where the same solutions truly go wrong.
var generativeLabellers = []labeller{
	{"a step model", firstErrorLabels, trial.rewardModel},
	{"a step model, told that later steps are bad too", "true", trial.rewardModel},
	{"a generative model, with no rationales", firstErrorLabels, trial.generativeModel},
	{"a generative model that redoes the step", redoneLabels, trial.generativeModel},
}

func (t trial) generativeModel(kind string) artifact {
	return t.do("prm-generative-"+kind, "prm --kind generative --model", t.policy, "--data", t.labels(kind, t.plainSolutions()), t.generative, t.tuning())
}

// compareLabels compares each labelling with the generator's truth. A model is also read at the threshold that suits the validation problems best.
func (t trial) compareLabels() {
	solutions := func(name string, problems artifact) artifact {
		return t.do(name, "sample --samples 2 --model", t.policy, "--data", problems, "--limit", t.labelled, t.decoding).free()
	}
	score := func(rewardModel, solutions artifact) artifact {
		return t.do(filepath.Base(solutions.path)+"-"+filepath.Base(rewardModel.path), "score --reward-model", rewardModel, "--data", solutions)
	}
	for _, l := range t.labellers {
		if t.results.Labels[l.name].complete(l.model != nil) {
			continue
		}
		var found artifact
		var tuned *prm.ErrorReport
		checks := solutions("checks", t.problems.test)
		if l.model == nil {
			found = t.labels(l.kind, checks)
		} else {
			rewardModel := l.model(t, l.kind)
			threshold := prm.BestThreshold(t.judged(score(rewardModel, solutions("tuning", t.problems.validation))), usualThreshold)
			found = score(rewardModel, checks)
			tuned = new(prm.MeasureErrors(t.judged(found), threshold))
		}
		judged := t.judged(found)
		t.record(func(r *results) {
			r.Labels[l.name] = labelling{found.total(), prm.MeasureErrors(judged, usualThreshold), tuned, prm.MeasureSteps(judged).AUC}
		})
	}
}

func (l labelling) complete(byModel bool) bool {
	return l.Threshold != 0 && (l.Tuned != nil || !byModel)
}

func (r results) hasLabels(labellers []labeller) bool {
	for _, l := range labellers {
		if !r.Labels[l.name].complete(l.model != nil) {
			return false
		}
	}
	return true
}

// judged puts the labels or rewards that were found beside the truth.
func (t trial) judged(found artifact) (judged []prm.Judged) {
	rows := t.rows(found.path)
	for i, truth := range t.truth(rows) {
		parse := data.ParseRewards
		if rows[i].Has("labels") {
			parse = data.ParseLabels
		}
		values, err := parse(rows[i], len(truth))
		t.fail(err)
		judged = append(judged, prm.Judged{Labels: truth, Rewards: values})
	}
	return judged
}

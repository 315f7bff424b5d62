package rag

import (
	"context"
	"slices"
)

// Turn asks a model to go on with a trajectory, up to one of the Closers.
type Turn struct {
	Trajectory int
	Begun      string // the trajectory's text so far
}

// Reply is what the model generated for a Turn.
type Reply struct {
	Text   string
	Tokens int
	CutOff bool // truncated by the limit on a step's tokens
	NoRoom bool // truncated by the end of the model's context
}

// Agent takes many trajectories forward together, so that the model and the retriever both see batches.
type Agent struct {
	Write func(ctx context.Context, turns []Turn) ([]Reply, error)
	Retriever
	Passages    int // for each search
	MaxSearches int
}

const answerOpener = "<answer>"

// Advance has the model write once for each trajectory that has not ended, and counts those. At a limit
// it opens the answer itself. Passages that leave no room for that are withdrawn.
func (a Agent) Advance(ctx context.Context, trajectories []*Trajectory) (advanced int, err error) {
	var turns []Turn
	for i, t := range trajectories {
		if t.Ended() {
			continue
		}
		if t.Limit == "" && len(t.Steps) >= a.MaxSearches {
			t.Limit = SearchLimit
		}
		turns = append(turns, Turn{i, t.Before(len(t.Steps)) + t.opener()})
	}
	if turns == nil {
		return 0, nil
	}
	replies, err := a.Write(ctx, turns)
	if err != nil {
		return 0, err
	}
	var searching []*Trajectory
	for n, turn := range turns {
		t, reply := trajectories[turn.Trajectory], replies[n]
		t.Tokens += reply.Tokens
		if reply.NoRoom {
			t.makeRoom()
			continue
		}
		step := ParseStep(t.opener()+reply.Text, reply.CutOff)
		t.Steps = append(slices.Clip(t.Steps), step) // clipped, since trajectories may share their first steps
		if !t.Ended() {
			searching = append(searching, t)
		}
	}
	return len(turns), a.search(ctx, searching)
}

func (t *Trajectory) opener() string {
	if t.Limit == "" {
		return ""
	}
	return answerOpener
}

// makeRoom first asks for the answer alone, then drops the last search's passages one by one, and then abstains.
func (t *Trajectory) makeRoom() {
	switch last := len(t.Steps) - 1; {
	case t.Limit == "":
	case last >= 0 && len(t.Steps[last].Passages) > 0:
		t.Steps = slices.Clone(t.Steps)
		t.Steps[last].Passages = t.Steps[last].Passages[:len(t.Steps[last].Passages)-1]
	default:
		t.Steps = append(slices.Clip(t.Steps), scripted("", Answer, ""))
	}
	t.Limit = ContextLimit
}

// search fills in the passages of each trajectory's last step.
func (a Agent) search(ctx context.Context, trajectories []*Trajectory) error {
	var queries []string
	for _, t := range trajectories {
		queries = append(queries, t.Steps[len(t.Steps)-1].Content)
	}
	found, err := a.Retrieve(ctx, queries, a.Passages)
	if err != nil {
		return err
	}
	for i, passages := range found {
		steps := trajectories[i].Steps
		steps[len(steps)-1].Passages = passages
	}
	return nil
}

// SearchOnce starts a trajectory for each question with a search for the question itself: plain
// retrieval-augmented generation, if the agent allows no second one.
func (a Agent) SearchOnce(ctx context.Context, questions []string) (trajectories []*Trajectory, err error) {
	for _, question := range questions {
		trajectories = append(trajectories, &Trajectory{Steps: []Step{scripted("", Search, question)}})
	}
	return trajectories, a.search(ctx, trajectories)
}

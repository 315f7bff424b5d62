package trainer

import (
	"context"
	"math"
	"slices"

	"fullstep/data"
	"fullstep/internal/lists"
	"fullstep/internal/progress"
	"fullstep/internal/skipped"
	"fullstep/policy"
	"fullstep/train/loop"
)

// mostHeldBytes is the memory that a file's examples may take. Beyond it only the rows are held, and each
// batch is encoded again while the one before it trains.
const mostHeldBytes = 128 << 20

// encoded is an example, or the reason why training leaves it out.
type encoded struct {
	row     data.Row
	problem data.Prompt
	example loop.Example
	skipped string
}

// A fileEncoder divides a file's rows into records, each of which can be encoded by itself, on any goroutine.
type (
	fileEncoder   func(rows []data.Row) (records int, encode recordEncoder, err error)
	recordEncoder func(record int) ([]encoded, error)
)

// exampleSet is the examples of a file of any size.
type exampleSet struct {
	dataset  loop.Dataset
	held     []loop.Example // all of them, or nil if they are too many
	longest  int            // the most tokens in an example's prefix tree
	problems []string       // as in a policy.ProblemSet, unsorted

	hasQuestions bool
}

func isQuestion(prompt data.Prompt) bool { return prompt.Question != "" }

// remember adds problems to those that a model has been trained on.
func remember(trained *policy.Checkpoint, problems policy.ProblemSet, hasQuestions bool) {
	if len(problems) > 0 {
		trained.Conversational = !hasQuestions && (trained.Conversational || len(trained.TrainedOn) == 0)
		trained.TrainedOn = slices.Concat(trained.TrainedOn, problems).With()
	}
}

// encodeAll encodes and checks the examples of so many records. It holds them if they fit in mostBytes.
func encodeAll(ctx context.Context, records, mostBytes int, encode recordEncoder) (*exampleSet, error) {
	type source struct{ record, nth int32 }
	var sources []source
	var byProblem lists.Grouping
	var leftOut skipped.Rows
	set := new(exampleSet)
	all, bytes := 0, 0

	bar := progress.Start("tokenizing", "rows", records)
	defer bar.Done()
	err := lists.InParallel(ctx, records, encode, func(record int, own []encoded) error {
		bar.Add(1)
		for nth, e := range own {
			all++
			if e.skipped != "" {
				leftOut.Add(e.row, e.skipped)
				continue
			}
			sources = append(sources, source{int32(record), int32(nth)})
			if byProblem.Add(e.example.Rows[0].Group) {
				set.problems = append(set.problems, e.problem.Normalized().ID())
				set.hasQuestions = set.hasQuestions || isQuestion(e.problem)
			}
			set.longest = max(set.longest, e.example.Rows.Size())
			set.held = append(set.held, e.example)
			bytes += bytesOf(e.example)
			if bytes > mostBytes {
				set.held = nil
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	set.dataset.Groups = byProblem.Groups
	if set.held == nil {
		set.dataset.Example = func(index int) (loop.Example, error) {
			own, err := encode(int(sources[index].record))
			if err != nil {
				return loop.Example{}, err
			}
			return own[sources[index].nth].example, nil
		}
	}
	return set, leftOut.Report(all)
}

// bytesOf estimates an example's memory.
func bytesOf(example loop.Example) (bytes int) {
	const perRow = 400
	for side, row := range example.Rows {
		bytes += perRow + 4*cap(row.IDs) + 8*len(example.Targets[side].Weights) + len(row.Group)
	}
	return bytes
}

// encodeFiles gives the job its examples to train on, and the held-out ones.
func (job *Job) encodeFiles(ctx context.Context, files Data[data.Row], encoder fileEncoder) error {
	encodeFile := func(rows []data.Row, mostBytes int) (*exampleSet, error) {
		records, encode, err := encoder(rows)
		if err != nil {
			return nil, err
		}
		return encodeAll(ctx, records, mostBytes, encode)
	}
	training, err := encodeFile(files.Training, mostHeldBytes)
	if err != nil {
		return err
	}
	heldOut, err := encodeFile(files.HeldOut, math.MaxInt)
	if err != nil {
		return err
	}

	job.Examples = training.held
	job.HeldOut = heldOut.held
	remember(job.Start, training.problems, training.hasQuestions)
	if training.held == nil {
		job.large = training
	}
	return nil
}

// size is the number of examples to train on.
func (job Job) size() int {
	if job.large != nil {
		return job.large.dataset.Len()
	}
	return len(job.Examples)
}

// longest is the most tokens that one example's prefix tree has.
func (job Job) longest() (most int) {
	if job.large != nil {
		most = job.large.longest
	}
	for _, example := range slices.Concat(job.Examples, job.HeldOut) {
		most = max(most, example.Rows.Size())
	}
	return most
}

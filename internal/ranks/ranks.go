// Package ranks lets the processes that mpirun or srun started work as one.
//
// Every rank runs the same verb on the same files. Work is divided with [Gather], shared files are
// written with [OnRankZero], and gradients are added with [Sum]. All ranks must make the same calls in the
// same order, from one goroutine. A process that was started by itself is the only rank, and there
// each call just does its work.
//
// Every call begins by exchanging each rank's outcome so far, so one rank's failure becomes that of all.
package ranks

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// world is this process's place. MPI allows a process only one.
var world = struct {
	index, count int
	alone        bool  // within a rank's own work
	failure      error // once set, the ranks no longer communicate
}{count: 1}

// apartVariable keeps the tasks of one launcher from joining.
const apartVariable = "FULLSTEP_NO_MPI"

// launched is the number of ranks that a launcher says it started, or 1.
func launched() int {
	if os.Getenv(apartVariable) != "" {
		return 1
	}
	for _, variable := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"} {
		if count, err := strconv.Atoi(os.Getenv(variable)); err == nil {
			return max(1, count)
		}
	}
	return 1
}

// Launched reports whether this process is one of several ranks. Any goroutine may call it.
func Launched() bool { return launched() > 1 }

// Join connects to the other ranks, if a launcher started any, and silences all but the first. Unless it fails, Leave must follow.
func Join(command []string) error {
	const otherwise = "Tasks that are meant to work apart need " + apartVariable + "=1"
	wanted := launched()
	if wanted == 1 {
		return nil
	}
	index, count, err := start()
	if err != nil {
		return input.Errorf("%d ranks were started, and %w; install Open MPI, or put it on LD_LIBRARY_PATH. %s", wanted, err, otherwise)
	}
	if count != wanted {
		finish()
		return input.Errorf(`%d ranks were started, and MPI found %d; use Open MPI's own mpirun, or "srun --mpi=pmix". %s`, wanted, count, otherwise)
	}
	world.index, world.count = index, count
	if index > 0 {
		progress.Silence()
	}
	if err := AssertEqual(fmt.Sprintf("the command %q", command), "give all the same one. "+otherwise); err != nil {
		return Leave(err)
	}
	return nil
}

// AssertEqual asserts equality across ranks: it fails unless every rank gives the same description.
func AssertEqual(description, remedy string) error {
	all, err := Gather(func() (string, error) { return description, nil })
	if rank := slices.IndexFunc(all, func(other string) bool { return other != all[0] }); rank > 0 {
		return input.Errorf("rank 0 has %s, and rank %d has %s; %s", all[0], rank, all[rank], remedy)
	}
	return err
}

// Leave waits for the other ranks to end, and gives the outcome of the whole job.
func Leave(outcome error) error {
	if world.count == 1 {
		return outcome
	}
	err := Barrier(outcome)
	if outcome == nil {
		outcome = err
	}
	finish()
	return outcome
}

// Count is the number of ranks that share the work at hand.
func Count() int {
	if world.alone {
		return 1
	}
	return world.count
}

// Index is this rank's place among them, from 0.
func Index() int {
	if world.alone {
		return 0
	}
	return world.index
}

// IsRankZero reports whether this is rank 0, which writes shared files and prints progress.
func IsRankZero() bool { return Index() == 0 }

// Gather has each rank do its own work, as if it were the only one, and gives every rank all the results.
func Gather[T any](work func() (T, error)) ([]T, error) {
	own, err := alone(work)
	if Count() == 1 {
		return []T{own}, err
	}
	type envelope struct{ Value T } // gob takes a nil only as a field
	var packed bytes.Buffer
	if err == nil {
		err = gob.NewEncoder(&packed).Encode(envelope{own})
	}
	messages, err := exchange(packed.Bytes(), err)
	if err != nil {
		return nil, err
	}
	results := make([]T, len(messages))
	for rank := range messages {
		var p envelope
		if err := gob.NewDecoder(bytes.NewReader(messages[rank])).Decode(&p); err != nil {
			return nil, fmt.Errorf("rank %d is at other work than rank %d (%w); start the same command on all", rank, world.index, err)
		}
		results[rank] = p.Value
	}
	return results, nil
}

// Locally runs work as if this were the only rank, with its number on any warning. The others need not call it.
func Locally(work func() error) error {
	_, err := alone(func() (struct{}, error) { return struct{}{}, work() })
	return err
}

func alone[T any](work func() (T, error)) (T, error) {
	if Count() > 1 {
		world.alone = true
		progress.WarnAs(fmt.Sprintf("rank %d", world.index))
		defer func() {
			world.alone = false
			progress.WarnAs("")
		}()
	}
	return work()
}

// OnRankZero runs work on rank 0 only, between two barriers. No rank
// can then see the files half changed. After a failure it still works, so that it can save what it has.
func OnRankZero(work func() error) (err error) {
	failed := world.failure != nil
	if err := Barrier(nil); err != nil && !failed {
		return err
	}
	if IsRankZero() {
		err = Locally(work)
	}
	if failed {
		return err
	}
	return Barrier(err)
}

// Barrier is a barrier. It returns this rank's own error, or else that of the first rank that has one.
func Barrier(own error) error {
	if Count() == 1 {
		return own
	}
	_, err := exchange(nil, own)
	return err
}

// Sum replaces an array of float32 with its sum over the ranks.
func Sum(floats []byte) error {
	if err := Barrier(nil); err != nil || Count() == 1 {
		return err
	}
	const most = 1 << 30 // MPI counts in 32 bits
	for part := range slices.Chunk(floats, most) {
		sumFloats(part)
	}
	return nil
}

// Among gives this rank's place among those that name the same thing, such as a machine.
func Among(name string) (index, count int, err error) {
	names, err := Gather(func() (string, error) { return name, nil })
	for rank := range names {
		if names[rank] == name {
			count++
			if rank < Index() {
				index++
			}
		}
	}
	return index, count, err
}

// The first byte of a message says what the rest is.
const (
	result byte = iota
	failure
	badInput
	interruption
)

// How long a rank that has failed waits for the others before it ends them all. They may be deep in
// their own work. An interrupted job has steps to save, so it waits longer.
const (
	failureTimeout   = 10 * time.Second
	interruptTimeout = 2 * time.Minute
)

// exchange sends this rank's payload, or its error, to all the others. It returns every rank's
// message, and an error if any rank has one.
func exchange(payload []byte, own error) ([][]byte, error) {
	if world.failure != nil {
		return nil, firstOf(own, world.failure)
	}
	kind := result
	var wait time.Duration // 0 is for ever
	if own != nil {
		kind = failure
		wait = failureTimeout
		payload = []byte(own.Error())
		if errors.Is(own, context.Canceled) {
			kind = interruption
			wait = interruptTimeout
		} else if input.IsBad(own) {
			kind = badInput
		}
	}
	messages, arrived := allGather(append([]byte{kind}, payload...), world.count, wait)
	if !arrived {
		fmt.Fprintf(os.Stderr, "fullstep: rank %d: %v\n", world.index, own)
		abort()
	}
	for rank, message := range messages {
		messages[rank] = message[1:]
		switch message[0] {
		case failure:
			own = firstOf(own, fmt.Errorf("rank %d: %s", rank, message[1:]))
		case badInput:
			own = firstOf(own, input.Errorf("rank %d: %s", rank, message[1:]))
		case interruption:
			own = firstOf(own, fmt.Errorf("rank %d: %w", rank, context.Canceled))
		}
	}
	world.failure = own
	return messages, own
}

func firstOf(a, b error) error {
	if a != nil {
		return a
	}
	return b
}

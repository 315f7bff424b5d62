package rl

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"fullstep/internal/input"
	"fullstep/policy"
	"fullstep/train/trainer"
)

// addTeacher finds a teacher, and adds it to what a job depends on and holds in memory. It loads no weights.
func addTeacher(ctx context.Context, machine *policy.Machine, job *trainer.Job, name string) (*policy.Model, error) {
	teacher, err := policy.OpenModel(ctx, machine, policy.Source{Model: name})
	if err != nil {
		return nil, fmt.Errorf("--teacher-model: %w", err)
	}
	if err := checkTeacher(teacher.Checkpoint, job.Start); err != nil {
		return nil, input.Errorf("--teacher-model %s %w", name, err)
	}
	fingerprint, err := teacher.Fingerprint(ctx)
	if err != nil {
		return nil, err
	}
	job.Inputs = append(job.Inputs, policy.Fingerprint{"teacher-model": strings.TrimSpace(fingerprint["model"] + " " + fingerprint["adapter"])})
	job.Memory.Teacher = teacher.Checkpoint
	return teacher, nil
}

// checkTeacher holds that every id of the student's means the same to the teacher.
func checkTeacher(teacher, student *policy.Checkpoint) error {
	const remedy = "choose a teacher of the student's family, or have it write solutions with sample and train on those with sft"
	switch {
	case teacher.IsRewardModel():
		return errors.New("is a reward model; name a language model")
	case teacher.Config.Vocabulary < student.Config.Vocabulary || teacher.Encoder.VocabSize() < student.Encoder.VocabSize():
		return errors.New("has a smaller vocabulary than the student; " + remedy)
	}
	for id := range int32(student.Encoder.VocabSize()) {
		theirs, ours := teacher.Encoder.Decode([]int32{id}), student.Encoder.Decode([]int32{id})
		if theirs != ours {
			return fmt.Errorf("has another tokenizer than the student, in which token %d is %q and not %q; %s", id, theirs, ours, remedy)
		}
	}
	return nil
}

// startTeacher loads the teacher as the reference. One that is an adapter on the student's base shares its weights.
func (c *collector) startTeacher(ctx context.Context, teacher, student *policy.Model) (err error) {
	teacher.Beside = student
	if c.reference, err = teacher.Load(ctx); err != nil {
		return err
	}
	c.reference.Temperature = c.weights.Temperature
	return nil
}

package policy

import (
	"fmt"
	"slices"
	"sync"

	"fullstep/data"
	"fullstep/internal/progress"
)

// Encode gives the ids of each response to a prompt. Errors name the row.
func (c *Checkpoint) Encode(row data.Row, prompt data.Prompt, responses ...data.Response) (data.Example, error) {
	c.warnOfUnusedSystem(row)
	var example data.Example
	for _, response := range responses {
		sequence, err := c.Encoder.Encode(prompt, response)
		if err != nil {
			return nil, row.Errorf("%v", err)
		}
		example = append(example, sequence)
	}
	return example, nil
}

var unusedSystem sync.Once

func (c *Checkpoint) warnOfUnusedSystem(row data.Row) {
	if c.Format.System != "" && row.IsConversation() {
		unusedSystem.Do(func() {
			progress.Warnf("%s is a conversation, which is used as it is, without --system; give it a system message of its own", row.Place())
		})
	}
}

// EncodeForTraining is Encode for one term of a loss. In place of an example that training must leave
// out, it gives the reason.
func (c *Checkpoint) EncodeForTraining(row data.Row, maxLength int, prompt data.Prompt, responses ...data.Response) (_ data.Example, reason string, err error) {
	example, err := c.Encode(row, prompt, responses...)
	if err != nil {
		return nil, "", err
	}
	if reason := Untrainable(example, maxLength); reason != "" {
		return nil, reason, nil
	}
	example[0].Group = prompt.Key() // so that a problem's examples share a prefix tree, whatever their prefixes
	return example, "", nil
}

// Untrainable says why training must leave an example out, or returns "" if it need not.
func Untrainable(example data.Example, maxLength int) (reason string) {
	if len(example) == 0 {
		return "with no response"
	}
	for _, row := range example {
		if len(row.IDs) > maxLength {
			return fmt.Sprintf("longer than --max-length, %d tokens", maxLength)
		}
		if row.Start == len(row.IDs) {
			return "with an empty response"
		}
	}
	if len(example) == 2 && slices.Equal(example[0].IDs, example[1].IDs) {
		return "whose two sides are the same"
	}
	return ""
}

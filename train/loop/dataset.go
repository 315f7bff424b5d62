package loop

import "fullstep/data"

// Dataset is examples that need not all be in memory.
type Dataset struct {
	// Groups lists the examples' indexes by prompt, as data.GroupByPrompt does.
	Groups [][]int
	// Example may be called from any goroutine, and gives the same for an index each time.
	Example func(index int) (Example, error)
}

// InMemory is the data set of these examples.
func InMemory(examples []Example) Dataset {
	return Dataset{
		Groups:  data.GroupByPrompt(rowsOf(examples)),
		Example: func(index int) (Example, error) { return examples[index], nil },
	}
}

// Len is the number of examples.
func (d Dataset) Len() (count int) {
	for _, group := range d.Groups {
		count += len(group)
	}
	return count
}

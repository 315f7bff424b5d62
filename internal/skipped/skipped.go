// Package skipped counts the rows that are left out of some work, so that none is dropped in silence.
package skipped

import (
	"maps"
	"slices"
	"strings"

	"fullstep/internal/progress"
)

// NoAnswer is the reason for leaving out a problem that cannot be verified.
const NoAnswer = `with an empty "answer"`

// Ungraded is the reason for leaving out a sample that has only a reward.
const Ungraded = "that no reward calls right or wrong"

// Row is the part of data.Row that names its place.
type Row interface {
	Place() string
	Errorf(format string, args ...any) error
}

// Rows counts by reason. The zero value is ready to use.
type Rows struct {
	first  map[string]Row
	counts map[string]int
	total  int
}

// Add counts a row. The reason completes "left out 3 of 10 rows …".
func (r *Rows) Add(row Row, reason string) {
	if r.counts == nil {
		r.first = map[string]Row{}
		r.counts = map[string]int{}
	}
	if r.counts[reason] == 0 {
		r.first[reason] = row
	}
	r.counts[reason]++
	r.total++
}

// Count is how many rows were left out.
func (r *Rows) Count() int { return r.total }

// Report warns of what was left out of all the rows, and fails if that is every one.
func (r *Rows) Report(all int) error {
	if r.total == all && all > 0 {
		reasons := slices.Sorted(maps.Keys(r.counts))
		return r.first[reasons[0]].Errorf("no row is left after leaving out those %s; mend the rows or the setting", strings.Join(reasons, ", and those "))
	}
	r.Warn(all)
	return nil
}

// Warn is Report for work that can do without any row.
func (r *Rows) Warn(all int) {
	for _, reason := range slices.Sorted(maps.Keys(r.counts)) {
		progress.Warnf("left out %d of %d rows %s; the first is %s", r.counts[reason], all, reason, r.first[reason].Place())
	}
}

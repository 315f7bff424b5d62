package progress

import (
	"fmt"
	"strings"
	"time"
)

// A tally is what is known of a piece of work. Done includes skipped.
type tally struct {
	unit, note           string
	total, done, skipped int
}

// describe gives the facts that the bar and the plain lines share.
func (t tally) describe(elapsed time.Duration, final bool) string {
	scale, unit, digits := t.scale()
	count := fmt.Sprintf("%.*f", digits, float64(t.done)/scale)
	if t.total > 0 {
		count += fmt.Sprintf("/%.*f", digits, float64(t.total)/scale)
	}
	count += " " + unit
	if final {
		count += " in " + clock(elapsed.Seconds())
	}
	facts := []string{count}
	if worked := t.done - t.skipped; worked > 0 && elapsed > 0 {
		rate := float64(worked) / elapsed.Seconds()
		facts = append(facts, perTime(rate/scale, unit))
		// The first results come late, after compiling and with a whole batch under way, so an estimate from them is many times too long.
		hasSettled := elapsed >= time.Minute || worked >= (t.total-t.skipped)/10
		if !final && t.total > t.done && hasSettled {
			facts = append(facts, clock(float64(t.total-t.done)/rate)+" left")
		}
	}
	if t.note != "" {
		facts = append(facts, t.note)
	}
	return strings.Join(facts, ", ")
}

func (t tally) scale() (divisor float64, unit string, digits int) {
	switch size := max(t.total, t.done); {
	case t.unit != "bytes" || size < 1e3:
		return 1, t.unit, 0
	case size < 1e6:
		return 1e3, "kB", 0
	case size < 1e10:
		return 1e6, "MB", 1
	default:
		return 1e9, "GB", 1
	}
}

func perTime(perSecond float64, unit string) string {
	if perSecond >= 100 {
		return fmt.Sprintf("%.0f %s/s", perSecond, unit)
	}
	return fmt.Sprintf("%.3g %s/s", perSecond, unit)
}

// Roughly writes an estimate of a time, with no more digits than it deserves.
func Roughly(d time.Duration) string {
	switch {
	case d < time.Minute:
		return "under a minute"
	case d < 90*time.Second:
		return "about a minute"
	case d < 90*time.Minute:
		return fmt.Sprintf("about %.0f minutes", d.Minutes())
	case d < 10*time.Hour:
		return fmt.Sprintf("about %.1f hours", d.Hours())
	}
	return fmt.Sprintf("about %.0f hours", d.Hours())
}

func clock(seconds float64) string {
	switch whole := int64(seconds + 0.5); {
	case whole < 60:
		return fmt.Sprintf("%ds", whole)
	case whole < 3600:
		return fmt.Sprintf("%dm%02ds", whole/60, whole%60)
	default:
		return fmt.Sprintf("%dh%02dm", whole/3600, whole/60%60)
	}
}

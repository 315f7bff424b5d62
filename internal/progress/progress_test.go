package progress

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// fakeScreen has a clock that moves only when wait is called.
func fakeScreen(terminal bool) (s *screen, out *strings.Builder, wait func(seconds int64)) {
	out = new(strings.Builder)
	var elapsed atomic.Int64
	now := func() time.Time { return time.Unix(elapsed.Load(), 0) }
	return &screen{out: out, terminal: terminal, now: now}, out, func(seconds int64) { elapsed.Add(seconds) }
}

func TestPlainLinesComeEveryFifteenSecondsAndAtTheEnd(t *testing.T) {
	s, out, wait := fakeScreen(false)
	bar := s.start("dpo", "pairs", 90)
	bar.Note("loss 0.69")
	for range 45 {
		wait(1)
		bar.Add(2)
	}
	bar.Done()
	assert.Equal(t, "dpo: 30/90 pairs, 2 pairs/s, 30s left, loss 0.69\n"+
		"dpo: 60/90 pairs, 2 pairs/s, 15s left, loss 0.69\n"+
		"dpo: 90/90 pairs in 45s, 2 pairs/s, loss 0.69\n", out.String())
}

func TestTimeLeftWaitsForAMinuteOrATenthOfTheWork(t *testing.T) {
	s, out, wait := fakeScreen(false)
	bar := s.start("sample", "solutions", 1000)
	wait(20)
	bar.Add(2)
	wait(40)
	bar.Add(58)
	assert.Equal(t, "sample: 2/1000 solutions, 0.1 solutions/s\n"+
		"sample: 60/1000 solutions, 1 solutions/s, 15m40s left\n", out.String())
}

func TestSkippedWorkDoesNotCountTowardTheRate(t *testing.T) {
	s, out, wait := fakeScreen(false)
	bar := s.start("sft", "steps", 1000)
	bar.Skip(900)
	wait(60)
	bar.Add(1)
	assert.Equal(t, "sft: 901/1000 steps, 0.0167 steps/s, 1h39m left\n", out.String())
}

func TestWorkThatTurnsOutToBeReplayedDoesNotCountTowardTheRate(t *testing.T) {
	s, out, wait := fakeScreen(false)
	bar := s.start("sample", "solutions", 1000)
	bar.Add(900)
	bar.SkipDone()
	wait(60)
	bar.Add(1)
	assert.Equal(t, "sample: 901/1000 solutions, 0.0167 solutions/s, 1h39m left\n", out.String())
}

func TestBriefWorkPrintsNothing(t *testing.T) {
	s, out, wait := fakeScreen(false)
	bar := s.start("grade", "rows", 5)
	wait(1)
	bar.Add(5)
	bar.Done()
	assert.Empty(t, out.String())
}

func TestStoppingEarlySaysHowFarItGotOnce(t *testing.T) {
	s, out, wait := fakeScreen(false)
	bar := s.start("model", "bytes", 269_000_000)
	wait(10)
	bar.Add(50_000_000)
	bar.Done()
	wait(20)
	bar.Add(1)
	bar.Done()
	assert.Equal(t, "model: 50.0/269.0 MB in 10s, 5 MB/s\n", out.String())
}

func TestATerminalKeepsLinesPrintedUnderLiveBars(t *testing.T) {
	s, out, wait := fakeScreen(true)
	outer := s.start("outer", "stages", 0)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			inner := s.start("inner", "rows", 10)
			inner.Add(20)
			s.print("a whole line")
			inner.Done()
		})
	}
	group.Wait()
	wait(3)
	outer.Add(3)
	outer.Done()
	assert.Equal(t, 4, strings.Count(out.String(), "a whole line\n"))
	assert.True(t, strings.HasSuffix(out.String(), "outer: 3 stages in 3s, 1 stages/s\n"), "%q", out.String())
}

package report

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
)

func TestRunFindingFollowsTheResults(t *testing.T) {
	result := func(s sim.Strategy, waited, loads int64, peak int) sim.Result {
		return sim.Result{Policy: sim.Policy{Strategy: s}, Requests: 10_000, Waited: waited, Loads: loads, PeakLoads: peak}
	}
	stale, failing := result(sim.SWR, 0, 100, 30), result(sim.Adaptive, 100, 100, 50)
	stale.Stale, failing.Errors = 700, 40

	for name, c := range map[string]struct {
		others []sim.Result
		want   string
	}{
		"wins": {[]sim.Result{result(sim.Classic, 500, 100, 40), result(sim.Adaptive, 20, 110, 5)},
			"With adaptive, 20 of 10,000 reads waited, against 1,000 with singleflight (50 times fewer). " +
				"The origin's peak fell from 50 to 5 loads per 100 ms, with 10% more loads in all."},
		"loses": {[]sim.Result{result(sim.Adaptive, 1500, 300, 60)},
			"With adaptive, 1,500 of 10,000 reads waited, against 1,000 with singleflight (50% more). " +
				"The origin's peak rose from 50 to 60 loads per 100 ms, with 3 times as many loads in all."},
		"draws": {[]sim.Result{result(sim.Classic, 998, 100, 50), result(sim.Adaptive, 999, 107, 50)},
			"With adaptive, 999 of 10,000 reads waited, against 1,000 with singleflight (no real difference). " +
				"The origin's peak stayed at 50 loads per 100 ms, with 7% more loads in all."},
		"fails instead of waiting": {[]sim.Result{failing},
			"With adaptive, 100 of 10,000 reads waited, against 1,000 with singleflight (10 times fewer); 40 got an error, against none. " +
				"The origin's peak stayed at 50 loads per 100 ms, with as many loads in all."},
		"is beaten": {[]sim.Result{result(sim.Jitter, 900, 100, 2), stale, result(sim.Classic, 18, 100, 9), result(sim.Adaptive, 20, 125, 9)},
			"With adaptive, 20 of 10,000 reads waited, against 1,000 with singleflight (50 times fewer). " +
				"The origin's peak fell from 50 to 9 loads per 100 ms, with 25% more loads in all. " +
				"On waits, adaptive was beaten by swr (none waited; 20% fewer loads, but 700 stale answers and a peak of 30). " +
				"About as few waited with classic (20% fewer loads). The lowest peak was 2, with jitter, where 900 reads waited."},
	} {
		run := &sim.Report{Workload: smallCliff(), Results: append([]sim.Result{result(sim.Singleflight, 1000, 100, 50)}, c.others...)}
		assert.Equal(t, c.want, strings.Join(runContent{Report: run}.finding(), " "), name)
	}
}

func TestSweepFindingFollowsTheResults(t *testing.T) {
	point := func(p sim.Policy, waited, extra, peak float64) sim.Point {
		return sim.Point{Policy: p, Waited: exactly(waited), ExtraLoad: exactly(extra), PeakLoads: exactly(peak)}
	}
	finding := func(goal sim.Goal, windowWaited, windowExtra float64) string {
		tuning := &sim.Tuning{
			Workload: smallCliff(), Seeds: 3, Baseline: point(sim.Policy{Strategy: sim.Singleflight}, 0.01, 0, 100),
			Points: []sim.Point{
				point(sim.Policy{Strategy: sim.Classic, Beta: 1}, 0.005, 0.01, 80),
				point(sim.Policy{Strategy: sim.Adaptive, Beta: 1}, 0.001, 0.1, 10),
				point(sim.Policy{Strategy: sim.RefreshAhead, Window: 0.1}, windowWaited, windowExtra, 100),
			},
		}
		tuning.Recommendation, tuning.Matches = tuning.Recommend(goal), tuning.Match(tuning.Points[1])
		return strings.Join(sweepContent{Tuning: tuning}.finding(), " ")
	}
	assert.Regexp(t, `^Keep the default, adaptive β=1: .* at most 15% more loads\. With it, 0\.100% of reads wait, against 1\.00% .* \+10\.0%`,
		finding(sim.Goal{}, 0.002, 0.1))
	assert.Contains(t, finding(sim.Goal{}, 0.002, 0.1), "a fixed window has more waits: 0.200% against 0.100%, with a peak of 100 against 10")
	assert.Contains(t, finding(sim.Goal{}, 0.00063, 0.12), "At the origin load of adaptive β=1, a fixed window ties", "five sixths of the way to its run")
	assert.Contains(t, finding(sim.Goal{}, 0.0001, 0.12), "a fixed window has fewer waits")
	for extra, want := range map[float64]string{0.05: "(+5.0%) has more waits", 0.6: "(+60.0%) has more waits"} {
		assert.Contains(t, finding(sim.Goal{}, 0.002, extra), "No run of a fixed window matched the origin load of adaptive β=1 (+10.0%). The nearest "+want)
	}
	assert.Regexp(t, `^No setting .*at most 0\.01% of reads waiting\. The nearest is adaptive β=1\.`, finding(sim.Goal{MaxWaited: new(0.0001)}, 0, 0.3))
	assert.Regexp(t, `^Use classic β=1.*adaptive β=1 also meets the goal, with 10 loads per 100 ms instead of 80`,
		finding(sim.Goal{MaxWaited: new(0.005)}, 0, 0.3))
	assert.Contains(t, finding(sim.Goal{MaxWaited: new(0.02)}, 0, 0.3), "Use no early refresh")
	assert.Regexp(t, `^Use no early refresh .*: nothing has clearly fewer waits`, finding(sim.Goal{MaxExtraLoad: new(0.0)}, 0, 0.3))
}

func TestFindingSaysWhetherALogHasStampedes(t *testing.T) {
	finding := func(loadTime time.Duration) string {
		log := logOf("/")
		for i := range log.Requests {
			log.Requests[i].LoadMicros = uint32(loadTime.Microseconds())
		}
		return strings.Join(sweepContent{Tuning: sweep(t, sim.Replay(log), 1)}.finding(), " ")
	}
	assert.Contains(t, finding(20*time.Millisecond), "This log has no stampede problem: at most 1 read waited for one load")
	assert.Contains(t, finding(14500*time.Millisecond), "This log has stampedes: with singleflight, up to 15 reads waited for one load")
}

func TestSweepOfAShortLogSaysSo(t *testing.T) {
	assert.Contains(t, sweepContent{Tuning: sweep(t, sim.Replay(logOf("/")), 2)}.finding(),
		"The replay covers only 4 times the TTL, so the extra load is rough.")
}

func TestSweepShorterThanTheTTLKeepsTheDefault(t *testing.T) {
	w := sim.Replay(logOf("/"))
	w.TTL = time.Hour
	tuning := sweep(t, w, 2)
	assert.Contains(t, tuning.Recommendation.Options, "xfetch.Adaptive")
	assert.Regexp(t, `^The run is shorter than the TTL.* Keep the default, adaptive β=1`, strings.Join(sweepContent{Tuning: tuning}.finding(), " "))
}

func TestCaveats(t *testing.T) {
	const s = time.Second
	log := &accesslog.Log{Keys: []string{"/a", "/b"}, Requests: []accesslog.Request{{}, {At: 5 * s}, {At: 6 * s, Key: 1}, {At: 20 * s}}}
	for want, w := range map[string]sim.Workload{
		"shorter than the TTL": {TTL: 10 * s, Duration: s},
		"0.5 times per TTL":    {TTL: 10 * s, Duration: 30 * s, Keys: 100, Rate: 5},
		"the 75% of reads":     {TTL: 10 * s, Duration: 30 * s, Log: log},
		"the 25% of reads":     {TTL: 10 * s, Duration: 30 * s, Log: log, Preload: true},
	} {
		assert.Contains(t, strings.Join(caveats(&w), " "), want)
	}
}

func TestErrorsInAnOutageAreExplained(t *testing.T) {
	w := smallCliff()
	w.Outage = sim.Outage{From: 0.2, To: 0.7}
	finding := func() string { return strings.Join(runContent{Report: simulate(t, w, sim.Adaptive)}.finding(), " ") }
	assert.Contains(t, finding(), "the remedy is --stale-if-error")
	w.StaleIfError = time.Second
	assert.NotContains(t, finding(), "the remedy")
}

func TestJoinedLoadsAreGivenAsAShareOfMisses(t *testing.T) {
	c := sweepContent{Tuning: &sim.Tuning{Workload: sim.Replay(logOf("/")), Baseline: sim.Point{First: &sim.Result{Loads: 30, Joined: 10, PeakWaiters: 4}}}}
	assert.Contains(t, c.stampedes()[0], "25% of misses joined a load")
}

func TestClassesAreJudgedByTheBurst(t *testing.T) {
	result := func(s sim.Strategy, noisy, second, third int) sim.Result {
		r := sim.Result{Policy: sim.Policy{Strategy: s}, Requests: 1, Series: sim.Series{Step: time.Second}}
		for _, answered := range []int{noisy, second, third} {
			r.Classes = append(r.Classes, sim.ClassResult{Reads: []int{100, 100, 100, 100}, Answered: []int{100, answered, answered, 0}})
		}
		return r
	}
	c := runContent{Report: &sim.Report{
		Workload: sim.Workload{Duration: 4 * time.Second, Deadline: time.Second, Classes: 3, Burst: sim.Burst{From: 0.25, To: 0.75}},
		Results:  []sim.Result{result(sim.Singleflight, 1, 20, 30), result(sim.Adaptive, 10, 99, 97)},
	}}
	assert.Equal(t, "During the burst, adaptive answered 97% or more of each quiet class's reads, and 10% of the noisy one's, "+
		"against 20% and 1% with singleflight.", c.finding()[0])
}

func TestAnOverloadIsNotCalledAnExpiry(t *testing.T) {
	w := smallCliff()
	w.Preload, w.Rate, w.Deadline, w.Burst = false, 10, time.Second, sim.Burst{From: 0.2, To: 0.4, Rate: 10}
	r := OfRun("x", simulate(t, w, sim.Adaptive))
	assert.NotContains(t, written(t, r, HTML), "expire together")
	for _, format := range []Format{Text, HTML} {
		assert.Contains(t, written(t, r, format), "It is shed when")
	}
}

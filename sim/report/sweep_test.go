package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
)

func exactly(x float64) sim.Estimate { return sim.Estimate{Mean: x, Low: x, High: x} }

// slowLog has loads of 2 s, so that reads pile up on every key.
func slowLog(keys ...string) sim.Workload {
	log := logOf(keys...)
	for i := range log.Requests {
		log.Requests[i].LoadMicros = 2_000_000
	}
	return sim.Replay(log)
}

func TestTextBeginsWithTheVerdictAndSettings(t *testing.T) {
	w := smallCliff()
	w.TTL, w.Duration, w.StaleIfError, w.MaxEntries = 90*time.Second, time.Hour, 90*time.Minute, 1_000_000
	goal := sim.Goal{MaxWaited: new(0.00125), MaxExtraLoad: new(0.125)}
	for name, waited := range map[string]float64{"met": 0.000123, "missed": 0.0123} {
		tuning := &sim.Tuning{
			Workload: w, Seeds: 1, Baseline: sim.Point{Policy: sim.Policy{Strategy: sim.Singleflight}, Waited: exactly(0.0456)},
			Points: []sim.Point{{
				Policy: sim.Policy{Strategy: sim.Adaptive, Beta: 0.25, Stale: 90 * time.Second},
				Waited: exactly(waited), ExtraLoad: exactly(0.111), StaleShare: exactly(0.000123),
			}},
		}
		tuning.Recommendation = tuning.Recommend(goal)
		require.Equal(t, name == "met", tuning.Recommendation.Met)
		top := strings.Join(strings.Split(written(t, OfSweep("x", tuning), Text), "\n")[:15], "\n")
		assert.Regexp(t, `^(Use|No setting)`, top, name)
		assert.Contains(t, top, tuning.Recommendation.Options, name)
		assert.Regexp(t, `(?s)Proxy and Caddy: default_ttl 1m30s, .*beta 0.25\.`, top, name)
	}
}

func TestTablesThatSayNothingAreLeftOut(t *testing.T) {
	quiet, busy := OfSweep("x", sweep(t, sim.Replay(logOf("/a/1", "/a/2")), 1)), OfSweep("x", sweep(t, slowLog("/a/1", "/a/2", "/b"), 1))
	for _, format := range []Format{Text, HTML} {
		for _, title := range []string{"Keys most at risk", "Routes"} {
			assert.NotContains(t, written(t, quiet, format), title)
			assert.Contains(t, written(t, busy, format), title)
		}
	}
	assert.NotContains(t, written(t, OfSweep("x", sweep(t, sim.Replay(logOf("/")), 1)), Text), "Hit ratio against")
	assert.Nil(t, sweepContent{Tuning: &sim.Tuning{Matches: []sim.Match{{Waited: 0.5}}}}.matchesSection().Table, "no rival reached our load")
}

func TestReportsAreSafeToShare(t *testing.T) {
	w := slowLog("/reset/9f8e7d6c?sig=hunter", "/users/ann@example.com/orders?to=192.0.2.1", "bob@example.com:profile")
	for _, r := range []*Report{OfRun("x", simulate(t, w, sim.Adaptive)), OfSweep("x", sweep(t, w, 1))} {
		for _, format := range []Format{Text, JSON, CSV, HTML, SVG} {
			assert.NotRegexp(t, `9f8e7d6c|hunter|ann@|bob@|192\.0\.2\.1`, written(t, r, format), format)
		}
		assert.Contains(t, written(t, r, Text), "/reset/*?sig=*")
		r.ShowKeys = true
		assert.Contains(t, written(t, r, Text), "/reset/9f8e7d6c?sig=hunter")
	}
}

func TestKeysInATableCanBeToldApart(t *testing.T) {
	long := strings.Repeat("long", 30)
	keys := []string{"/a/" + long + "1" + long, "/a/" + long + "2" + long}
	c := sweepContent{Tuning: sweep(t, slowLog(keys...), 1)}
	assert.Regexp(t, `(?s)/a/\* #1 .*/a/\* #2 `, c.atRiskSection().Table.text())

	c.options.ShowKeys = true
	var names string
	for _, line := range strings.Split(c.atRiskSection().Table.text(), "\n")[2:] {
		names += strings.Fields(line)[0]
	}
	assert.Equal(t, keys[0]+keys[1], names)
}

func TestRouteWithAnEscapeIsListed(t *testing.T) {
	routes := sweep(t, slowLog("/my%20account/orders", "/caf%C3%A9/1"), 1).Routes
	assert.ElementsMatch(t, []string{"/my%20account/*", "/café/*"}, each(routes, func(r sim.Route) string { return r.Pattern }))
}

func TestLogsAreToldWhatHTTPWouldNotCache(t *testing.T) {
	finding := strings.Join(sweepContent{Tuning: sweep(t, slowLog("/"), 1)}.finding(), " ")
	assert.Regexp(t, `cookie .* only if its response says public.*--force-ttl`, finding)
}

func TestCaptionNamesOnlyWhatIsDrawn(t *testing.T) {
	tuning := sweep(t, smallCliff(), 1)
	short := sweep(t, sim.Workload{Keys: 1, Rate: 10, TTL: time.Hour, LoadTime: time.Millisecond, Duration: time.Second}, 1)
	var drawn []bool
	for _, tuning := range []*sim.Tuning{tuning, short} {
		for _, goal := range []sim.Goal{{MaxExtraLoad: new(50.0)}, {MaxExtraLoad: new(0.0)}, {MaxWaited: new(1.0)}, {MaxWaited: new(0.0)}} {
			tuning.Recommendation = tuning.Recommend(goal)
			svg := written(t, OfSweep("x", tuning), SVG)
			drawn = append(drawn, strings.Contains(svg, "stroke-dasharray"))
			assert.Equal(t, drawn[len(drawn)-1], strings.Contains(svg, "dashed"))
			assert.Contains(t, svg, "stroke:#D55E00", "the ring")
			assert.NotContains(t, svg, "Whiskers")
		}
	}
	assert.Subset(t, drawn, []bool{true, false})
}

func TestLongerTTLThatChangesNothingSaysSo(t *testing.T) {
	for waited, want := range map[float64]string{0.5: "A TTL of 5 min does no better.", 0.4: "the origin gets as many loads."} {
		now, then := sim.Point{Waited: exactly(0.5), LoadShare: exactly(0.561)}, sim.Point{Waited: exactly(waited), LoadShare: exactly(0.559)}
		c := sweepContent{Tuning: &sim.Tuning{
			Recommendation: sim.Recommendation{Point: now, Met: true}, TTLs: []sim.TTLPoint{{TTL: 5 * time.Minute, Recommended: then}},
		}}
		assert.Contains(t, c.longerTTL()[0], want)
	}
}

func TestSliderLabelsAreThinnedAroundTheChosenRun(t *testing.T) {
	s := slider{Chosen: 3}
	for i := range 12 {
		s.Runs = append(s.Runs, sliderRun{Beta: fmt.Sprint(i)})
	}
	assert.Equal(t, []string{"1", "3", "5", "7", "9", "11"}, slices.DeleteFunc(s.Stops(6), isEmpty))
}

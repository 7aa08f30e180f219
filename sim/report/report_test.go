package report

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"image/png"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
)

func requireWellFormed(t *testing.T, r *Report, format Format) {
	t.Helper()
	out := written(t, r, format)
	switch format {
	case Text:
		for line := range strings.Lines(out) {
			assert.LessOrEqual(t, utf8.RuneCountInString(line), columns+1, line)
		}
	case JSON:
		assert.True(t, json.Valid([]byte(out)))
	case CSV:
		_, err := csv.NewReader(strings.NewReader(out)).ReadAll()
		assert.NoError(t, err)
	case SVG:
		assert.NoError(t, xml.Unmarshal([]byte(out), new(struct{})))
	case PNG:
		_, err := png.Decode(strings.NewReader(out))
		assert.NoError(t, err)
		return
	}
	assert.NotRegexp(t, `NaN|Inf\b|%!`, out, format)
}

func TestEveryWorkloadInEveryFormat(t *testing.T) {
	changed := func(change func(*sim.Workload)) sim.Workload {
		w := smallCliff()
		w.Rate = 400
		change(&w)
		return w
	}
	workloads := map[string]sim.Workload{
		"no reads":      changed(func(w *sim.Workload) { w.Rate = 1e-9 }),
		"no loads":      changed(func(w *sim.Workload) { w.Duration = time.Second }),
		"a nanosecond":  changed(func(w *sim.Workload) { w.Duration = 1 }),
		"tiny TTL":      changed(func(w *sim.Workload) { w.TTL, w.Duration = time.Millisecond, 50*time.Millisecond }),
		"years":         changed(func(w *sim.Workload) { w.Rate, w.TTL, w.Duration = 1e-5, 1000*time.Hour, 20_000*time.Hour }),
		"only failures": changed(func(w *sim.Workload) { w.Preload, w.Outage = false, sim.Outage{To: 1} }),
		"one request":   sim.Replay(&accesslog.Log{Keys: []string{"/"}, Requests: []accesslog.Request{{}}}),
	}
	for _, s := range sim.Scenarios() {
		s.Workload.Keys, s.Workload.Rate = min(s.Workload.Keys, 20), 30
		s.Workload.Lives, s.Workload.WarmupLives = 2.2, 0
		workloads[s.Name] = s.Workload
	}
	for name, w := range workloads {
		t.Run(name, func(t *testing.T) {
			for _, r := range []*Report{OfRun(name, simulate(t, w)), OfSweep(name, sweep(t, w, 2))} {
				for _, format := range []Format{Text, JSON, CSV, HTML, SVG} {
					requireWellFormed(t, r, format)
				}
			}
		})
	}
}

func TestOneStrategyAndOneSeed(t *testing.T) {
	for _, r := range []*Report{OfRun("x", simulate(t, smallCliff(), sim.SWR)), OfSweep("x", sweep(t, smallCliff(), 1))} {
		for _, format := range allFormats {
			requireWellFormed(t, r, format)
			out := written(t, r, format)
			assert.Equal(t, out, written(t, r, format), "the same bytes each time")
			assert.Equal(t, format != Text, format.Recognizes([]byte(out[:64])), format)
		}
	}
}

func TestNumbersAreTheResults(t *testing.T) {
	run := simulate(t, smallCliff())
	r := OfRun("cliff", run)
	object := gjson.Parse(written(t, r, JSON))
	records, err := csv.NewReader(strings.NewReader(written(t, r, CSV))).ReadAll()
	require.NoError(t, err)

	assert.Equal(t, run.Input.Requests, object.Get("input.requests").Int())
	assert.Equal(t, "200", object.Get("input.keys").Raw)
	assert.Equal(t, "0", object.Get("input.skipped").Raw)
	for i, result := range run.Results {
		fields, cells := object.Get("strategies").Array()[i], map[string]string{}
		for column, name := range records[0] {
			cells[name] = records[i+1][column]
		}
		assert.Equal(t, string(result.Strategy), fields.Get("name").Str)
		assert.Equal(t, string(result.Strategy), cells["strategy"])
		for name, want := range map[string]float64{
			"requests": float64(result.Requests), "waited": float64(result.Waited), "stale": float64(result.Stale),
			"loads": float64(result.Loads), "peak_loads_per_100ms": float64(result.PeakLoads),
			"stampede_mean": result.Stampedes.Mean, "gap_mean_seconds": result.Gaps.Mean.Seconds(),
		} {
			assert.Equal(t, want, fields.Get(name).Value(), name)
			assert.Equal(t, strconv.FormatFloat(want, 'f', -1, 64), cells[name], name)
		}
	}
}

func TestPageOpensWithTheFindingAndNeedsNoNetwork(t *testing.T) {
	run := simulate(t, smallCliff())
	page := written(t, OfRun("cliff", run), HTML)
	assert.Contains(t, page, "<h1>"+runContent{Report: run}.finding()[0]+"</h1>")
	for _, label := range []string{"origin loads per 100 ms", "time (s)", "time before expiry (ms)", "size (loads)", "reads that waited"} {
		assert.Contains(t, page, ">"+label)
	}
	assert.NotRegexp(t, `<script|<link|src=|href=|url\(|@import`, page)
}

func TestUntrustedTextStaysText(t *testing.T) {
	const markup, escape = `</svg><script>alert(1)</script>`, "/\x1b[2J\r\n\u202e\u009b"
	w := sim.Replay(logOf(markup, escape, "=1+1", "@SUM(A1)", " -2", `/a;"=cmd`, "/"+strings.Repeat("long", 1000)))
	w.Log.Notes = []string{markup + escape}
	tuned := OfSweep(markup+escape, sweep(t, w, 2))
	for _, r := range []*Report{OfRun(markup+escape, simulate(t, w)), tuned} {
		r.ShowKeys = true
		for _, format := range []Format{Text, CSV, HTML, SVG} {
			requireWellFormed(t, r, format)
			assert.False(t, strings.ContainsFunc(written(t, r, format), func(c rune) bool {
				return !unicode.IsPrint(c) && c != '\n' && c != '\t'
			}), format)
		}
		for _, format := range []Format{HTML, SVG} {
			assert.NotContains(t, written(t, r, format), "<script>alert")
			assert.Contains(t, written(t, r, format), "&lt;script&gt;")
		}
	}

	records, err := csv.NewReader(strings.NewReader(written(t, tuned, CSV))).ReadAll()
	require.NoError(t, err)
	var keys []string
	for _, record := range records {
		keys = append(keys, record[slices.Index(records[0], "key_at_risk")])
	}
	assert.Subset(t, keys, []string{markup, `/\x1b[2J\r\n\u202e\u009b`, "'=1+1", "'@SUM(A1)", "' -2", `/a;'"=cmd`})
}

func TestChartKeepsSpikesInPlaceAndOnOneScale(t *testing.T) {
	result := func(s sim.Strategy, peak int) sim.Result {
		peaks := make([]int, 640)
		peaks[325] = peak
		return sim.Result{Policy: sim.Policy{Strategy: s}, PeakLoads: peak, Series: sim.Series{Step: sim.PeakWindow, Peaks: peaks}}
	}
	lines := strings.Split(loadsChart(&sim.Workload{Duration: 64 * time.Second}, []sim.Result{result(sim.Naive, 2400), result(sim.Classic, 1200), result(sim.Adaptive, 1)}), "\n")
	var spike string
	for _, line := range lines[1:10] {
		spike += string([]rune(line + strings.Repeat(" ", columns))[chartMargin+32])
	}
	assert.Equal(t, "███"+" ▄█"+"  ▁", spike)
}

func TestWideTableGoesOnBelow(t *testing.T) {
	long := strings.Repeat("9", 50)
	text := table{Head: []string{"name", "a", "b"}, Rows: []row{{Cells: []string{"x", long, long}}}}.text()
	assert.Equal(t, []string{"name", "a", "x", long, "name", "b", "x", long}, strings.Fields(text))
}

func TestDigitsFollowTheInterval(t *testing.T) {
	around := func(mean, margin float64) sim.Estimate {
		return sim.Estimate{Mean: mean, Low: mean - margin, High: mean + margin}
	}
	for want, got := range map[string]string{
		"57%": estimatedShare(around(0.57123, 0.03)), "57.1%": estimatedShare(around(0.57123, 0)),
		"0.042%": estimatedShare(around(0.0004234, 0.00002)), "<0.01%": estimatedShare(around(0.00001, 0.0002)),
		"+14%": estimatedChange(around(0.1378, 0.02)), "-2.5%": estimatedChange(around(-0.025, 0.001)), "0%": estimatedChange(around(-0.001, 0.02)),
		"3%": marginOf(around(0.5, 0.021), 0), "99.96%": hitRatio(0.99963),
	} {
		assert.Equal(t, want, got)
	}
}

func TestALogIsPlottedByTheClock(t *testing.T) {
	w := sim.Replay(logOf("/"))
	w.Log.Start = time.Date(2024, 3, 15, 23, 57, 30, 0, time.UTC)
	r := OfRun("x", simulate(t, w, sim.Adaptive))
	assert.Regexp(t, `UTC +23:59 +16 Mar +00:01 +00:02`, written(t, r, Text))
	assert.Contains(t, written(t, r, SVG), "time (UTC), from 15 Mar 2024")
}

func TestTheClockIsTheLogsOwn(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	require.NoError(t, err)
	for want, a := range map[string]timeAxis{
		"UTC+05:30 21:00 16 Mar 03:00":  {start: time.Date(2024, 3, 15, 19, 0, 0, 0, time.FixedZone("", 19800)), span: 10 * time.Hour},
		"CET/CEST 31 Mar 06:00 12:00":   {start: time.Date(2024, 3, 30, 22, 0, 0, 0, paris), span: 16 * time.Hour},
		"CEST/CET 27 Oct 28 Oct 29 Oct": {start: time.Date(2024, 10, 26, 12, 0, 0, 0, paris), span: 72 * time.Hour},
	} {
		a.timeUnit = unitFor(a.span)
		got := a.zone()
		for _, tick := range a.marks(4, "") {
			got += " " + tick.Label
		}
		assert.Equal(t, want, got)
	}
}

func TestCSVHasTheRoutesAndBounds(t *testing.T) {
	tuned := OfSweep("x", sweep(t, sim.Replay(logOf("/a/1", "/a/2", "sum:1")), 1))
	records, err := csv.NewReader(strings.NewReader(written(t, tuned, CSV))).ReadAll()
	require.NoError(t, err)
	inCSV := func(table, column string) (values []string) {
		for _, record := range records {
			if record[slices.Index(records[0], "table")] == table {
				values = append(values, record[slices.Index(records[0], column)])
			}
		}
		return values
	}
	assert.Equal(t, []string{"/a/*", "sum:*"}, inCSV("routes", "route"))
	object := gjson.Parse(written(t, tuned, JSON))
	for path, column := range map[string]string{
		"bounds.#.max_entries": "max_entries", "bounds.#.hit_ratio": "hit_ratio", "bounds.#.loads_per_read": "loads_per_read",
		"routes.#.requests": "requests", "routes.#.keys": "keys", "routes.#.recommended.waited_share": "waited_share",
		"routes.#.singleflight.waited_share": "singleflight_waited_share", "routes.#.singleflight.loads_per_read": "singleflight_loads_per_read",
	} {
		table, _, _ := strings.Cut(path, ".")
		require.NotEmpty(t, inCSV(table, column))
		assert.Equal(t, each(object.Get(path).Array(), gjson.Result.String), inCSV(table, column), path)
	}
}

func TestAssumedLoadTimesAreAlwaysCalledSo(t *testing.T) {
	w := sim.Replay(logOf("/"))
	for _, assumed := range []bool{false, true} {
		for _, r := range []*Report{OfRun("x", simulate(t, w, sim.Adaptive)), OfSweep("x", sweep(t, w, 1))} {
			for _, format := range []Format{Text, HTML, SVG} {
				assert.Equal(t, assumed, strings.Contains(written(t, r, format), "assumed"), format)
			}
			assert.Equal(t, assumed, gjson.Get(written(t, r, JSON), "input.load_times_assumed").Bool())
			assert.Equal(t, assumed, strings.HasSuffix(written(t, r, CSV), ",true\n"))
		}
		for i := range w.Log.Requests {
			w.Log.Requests[i].LoadMicros = 0
		}
	}
}

func TestWords(t *testing.T) {
	for want, got := range map[string]string{
		"1,234,568": number(1234567.8), "0.000123": number(0.00012345), "100": number(99.97),
		"99.9%": percent(0.99999), "100%": percent(1), "<0.0001%": fixedPercent(1e-9, 4), ">99.9%": fixedPercent(0.99999, 1),
		"1 s": seconds(0.9999), "50 µs": seconds(5e-5), "5 min": seconds(300), "abc…yz": shorten("abcdefwxyz", 6),
	} {
		assert.Equal(t, want, got)
	}
}

package accesslog

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func jsonString(t *testing.T, s string) string {
	t.Helper()
	text, err := json.Marshal(s)
	require.NoError(t, err)
	return string(text)
}

// Whatever a collector puts around a line, the result is that of the bare line.
func TestEnvelopesChangeNothing(t *testing.T) {
	prefixed := func(prefix string) func(int, string) string {
		return func(i int, l string) string { return strings.ReplaceAll(prefix, "N", fmt.Sprint(i%2)) + l }
	}
	inJSON := func(form string) func(int, string) string {
		return func(i int, l string) string { return fmt.Sprintf(form, i%2, jsonString(t, l+"\n")) }
	}
	envelopes := map[string]struct {
		header string
		wrap   func(i int, line string) string
	}{
		"CRI":      {"", prefixed("2024-03-16T01:02:03.000000004Z stdout F ")},
		"kubectl":  {"", prefixed("[pod/shop-N/web] ")},
		"stern":    {"", prefixed("shop-N web ")},
		"compose":  {"", prefixed("web-N  | ")},
		"syslog":   {"", prefixed("Mar  6 01:02:03 webN.example shop[7]: ")},
		"Logstash": {"", inJSON(`{"@timestamp":"2024-03-16T01:02:03Z","host":"web%d.example","path":"/srv/shop/access.log","message":%s}`)},
		"journald": {"", inJSON(`{"__REALTIME_TIMESTAMP":"1710550923000000","_HOSTNAME":"web%d","MESSAGE":%s}`)},
		"export": {"Search results,,\n_time,host,_raw\n", func(i int, l string) string {
			return fmt.Sprintf(`2024-03-16T01:02:03Z,web%d,"%s"`, i%2, strings.ReplaceAll(l, `"`, `""`))
		}},
	}
	eachSample(t, func(t *testing.T, s sample) {
		if s.header != "" {
			return
		}
		lines := s.lines(traffic(12, 3, 1250*time.Millisecond))
		want := mustRead(t, s.join(lines), s.opts)
		for name, e := range envelopes {
			text := e.header
			for i, l := range lines {
				text += e.wrap(i, l) + "\n"
			}
			got, err := Read(t.Context(), strings.NewReader(text), s.opts)
			require.NoError(t, err, name)
			assert.Equal(t, []any{want.Format, want.Start, want.Keys, want.Requests, 0}, []any{got.Format, got.Start, got.Keys, got.Requests, got.Skipped}, name)
		}
	})
}

func TestFieldsAreTakenOnEvidence(t *testing.T) {
	const at = `{"time":"` + iso + `","method":"GET",`
	for _, c := range []struct {
		text   string
		key    string
		micros uint32
	}{
		{at + `"uri":"/index.php","request":"GET /a?b HTTP/1.1"}`, "/a?b", 0},
		{at + `"route":"/a/:id","key":"/a/1","path":"/var/log/shop"}`, "/a/1", 0},
		{at + `"request":{"uri":"/a","url":"https://a.example/a"},"service":{"host":"backend.example"}}`, "a.example/a", 0},
		{at + `"uri":"/a","host":"web1","server_name":"a.example"}`, "a.example/a", 0},
		{at + `"uri":"/a","host":"localhost"}`, "localhost/a", 0},
		{at + `"uri":"/a","latencies":{"kong":1,"request":12}}`, "/a", 12_000},
		{at + `"path":"/a","raw_path":"/a","response_code":200,"request_time":4}`, "/a", 4000},
		{at + `"uri":"/a","latency":2500000,"latency_human":"2.5ms"}`, "/a", 2500},
		{at + `"request":"7f3a","path":"/a"}`, "/a", 0},
		{at + `"path":"/srv/shop/access.log","key":"/a"}`, "/a", 0},
		{at + `"uri":"/a","requestTime":"15/Mar/2024:12:00:00 +0000","responseLatency":7}`, "/a", 7000},
		{at + `"uri":"/a","times":3}`, "/a", 0},
		{at + `"uri":"/a","took":"7ms","msg":` + jsonString(t, clf) + `}`, "/a", 7000},
		{`{"date":"` + iso + `","uri":"/a","request_time":0.007}`, "/a", 7000},
		{"time,path,duration_ms,note\n" + iso + ",/a,7", "/a", 7000},
		{clf + ` http_host=a.example`, "a.example/a?token=secret", 0},
		{`{"EdgeStartTimestamp":"` + iso + `","ClientRequestURI":"/a","OriginResponseDurationMs":0}`, "/a", 0},
		{"#Fields: date-utc time-utc cs-uri-stem\n2024-03-15 12:00:00 /a", "/a", 0},
		{clf + ` "-" "-" 0.002 1.050 0.999`, "/a?token=secret", 1_050_000},
		{"a.example 198.51.100.1, 198.51.100.2, " + clf, "a.example/a?token=secret", 0},
		{"time\tpath\tbytes\tagent\n" + iso + "\t/a\t5", "/a", 0},
		{"#Fields: date time cs-uri-stem time-taken\n2024-03-15 12:00:00 /a 7", "/a", 7000},
		{`192.0.2.7:1 [15/Mar/2024:12:00:00.250] in out/<NOSRV> 0/-1/-1/-1/+3 503 9 - - SC-- 1/1/0/0/0 0/0 "GET https://a.example/a HTTP/2.0"`, "/a", 3000},
		{"[GIN] 2024/03/15 - 12:00:00 |\x1b[97;42m 200 \x1b[0m|  45.5µs | ::1 |\x1b[97;44m GET     \x1b[0m \"/a\"", "/a", 46},
		{`2024/03/15 12:00:00 [box/Qx-000001] "GET http://a.example/a HTTP/1.1" from 192.0.2.7:1 - 200 5B in 1.5ms`, "a.example/a", 1500},
		{`2024/03/15 12:00:00 INFO served method=GET path="/a\"b" duration=1.5ms`, `/a"b`, 1500},
		{iso + ` heroku[router]: at=info method=GET path="/a" host=a.example dyno=web.1 connect=1ms service=18ms status=200`, "a.example/a", 18_000},
	} {
		log, err := Read(t.Context(), strings.NewReader(c.text), Options{})
		require.NoError(t, err, c.text)
		assert.Equal(t, []string{c.key}, log.Keys, c.text)
		assert.Equal(t, []Request{{LoadMicros: c.micros}}, log.Requests, c.text)
	}
}

func TestWhatHostMeans(t *testing.T) {
	read := func(beside, first, second string, opts Options) (*Log, error) {
		text := fmt.Sprintf("time,url,host,%s\n%s,/a,%s,-\n%[2]s,/a,%[4]s,-\n", beside, iso, first, second)
		return Read(t.Context(), strings.NewReader(text), opts)
	}
	const unclear = 0
	for _, c := range []struct {
		beside, first, second string
		keys                  int
	}{
		{"agent", "shop.example", "blog.example", 2},
		{"logname", "ann.isp.example", "bob.isp.example", 1},
		{"agent", "web1", "web2", 1},
		{"sourcetype", "web1.example", "web2.example", 1},
		{"agent", "img1.example", "img2.example", unclear},
		{"sourcetype", "shop.example", "blog.example", unclear},
	} {
		log, err := read(c.beside, c.first, c.second, Options{})
		if c.keys != unclear {
			require.NoError(t, err, c)
			assert.Len(t, log.Keys, c.keys, c)
			continue
		}
		require.ErrorContains(t, err, "--host-field host for the first, or --host-field none", c)
		for field, keys := range map[string]int{"host": 2, none: 1} {
			log, err = read(c.beside, c.first, c.second, Options{HostField: field})
			require.NoError(t, err, c)
			assert.Len(t, log.Keys, keys, c)
		}
	}
}

func TestFollowingTheAdviceWorks(t *testing.T) {
	inDocker := func(line string) string { return `{"log":` + jsonString(t, line) + `,"time":"` + iso + `"}` }
	for _, c := range []struct {
		text, advice string
		opts         Options
	}{
		{`{"time":"` + iso + `","uri":"/a","request_time":4}`, "--duration-unit", Options{DurationUnit: "ms"}},
		{inDocker(clf + " 4000"), "--duration-unit", Options{DurationUnit: "us"}},
		{inDocker(`{"time":"` + iso + `","ziel":"/a","took":"4ms"}`), `--path-field; the log has "time", "ziel"`, Options{PathField: "ziel"}},
		{`{"time":"` + iso + `","route":"/a/{id}","ziel":"/a/1","took":"4ms"}`, "route templates", Options{PathField: "ziel"}},
	} {
		_, err := Read(t.Context(), strings.NewReader(c.text), Options{})
		require.ErrorContains(t, err, c.advice)
		assert.Equal(t, []Request{{LoadMicros: 4000}}, mustRead(t, c.text, c.opts).Requests, c.text)
	}
	_, err := Read(t.Context(), strings.NewReader("\x28\xb5\x2f\xfd\x04\x00"), Options{})
	assert.ErrorContains(t, err, "zstd -dc")
}

func TestW3CFieldsMayChange(t *testing.T) {
	log := mustRead(t, `#Fields: date time cs-uri-stem time-taken
2024-03-15 12:00:00 /a 7
#Date: 2024-03-15 12:00:05
#Fields: date time time-taken cs-uri-stem
2024-03-15 12:00:09 8 /b.html
`, Options{})
	assert.Equal(t, []string{"/a", "/b.html"}, log.Keys)
	assert.EqualValues(t, 8000, log.Requests[1].LoadMicros)
	assert.Zero(t, log.Skipped)
}

func TestProxyLogGivesTheOriginsTimes(t *testing.T) {
	var text string
	for i, end := range []string{
		`"miss","origin_duration_ms":120`, `"hit"`, `"bypass","origin_duration_ms":5`, `"hit","load_duration_ms":121`,
	} {
		text += fmt.Sprintf(`{"time":"2024-03-15T12:00:0%d.5Z","method":"GET","host":"shop","uri":"/a","status":200,"duration_ms":0.05,"outcome":%s}`+"\n", i, end)
	}
	log := mustRead(t, text, Options{})
	assert.Equal(t, []string{"shop/a"}, log.Keys)
	assert.Equal(t, []Request{{0, 0, 120_000}, {time.Second, 0, 0}, {3 * time.Second, 0, 121_000}}, log.Requests)
	assert.Equal(t, 1, log.LeftOut)
}

func TestMerge(t *testing.T) {
	merge := func(opts Options, texts ...string) (*Log, error) {
		var sources []Source
		for i, text := range texts {
			sources = append(sources, Source{fmt.Sprint("file", i), strings.NewReader(text)})
		}
		return Merge(t.Context(), sources, opts)
	}
	hits := traffic(40, 7, 1250*time.Millisecond)
	asCSV := sample{header: "time,method,path,took\n", line: func(h hit) string { return fmt.Sprint(epoch(h.at), ",", h.method, ",", h.path, ",", h.load) }}
	asPairs := sample{line: func(h hit) string {
		return fmt.Sprint("ts=", epoch(h.at), " method=", h.method, " path=", h.path, " took=", h.load)
	}}
	want := mustRead(t, asCSV.text(hits), Options{})

	got, err := merge(Options{}, asPairs.text(hits[25:]), "", asCSV.text(hits[:25])+"torn\n")
	require.NoError(t, err)
	assert.Equal(t, []any{want.Start, want.Keys, want.Requests}, []any{got.Start, got.Keys, got.Requests})
	assert.Equal(t, Reading{"file2", "csv", "", []string{"time", "method", "path", "duration from took"}}, got.Readings[got.FirstSkippedSource])
	assert.Equal(t, 27, got.FirstSkippedLine)

	_, err = merge(Options{}, clf, "words")
	require.ErrorContains(t, err, "file1: no usable line")

	_, err = merge(Options{}, clf, "a.example "+clf)
	require.ErrorContains(t, err, "--host-field none")
	got, err = merge(Options{HostField: none}, clf, "a.example "+clf, strings.Replace(clf, "GET /", "GET http://a.example/", 1))
	require.NoError(t, err)
	assert.Len(t, got.Keys, 1)
}

func TestKeepSeesStatusAndPath(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		wantStatus := map[bool]int{false: 200}[s.name == "tsv"]
		s.opts.Keep = func(status int, path string) bool { return status == wantStatus && path == "/products/0" }
		log := mustRead(t, s.text(traffic(6, 3, time.Second)), s.opts)
		assert.Len(t, log.Requests, 2)
		assert.Equal(t, 4, log.LeftOut)
	})
}

// A data frame turns a column of whole numbers into floats if one of them is missing.
func TestAStatusMayHaveADecimalPoint(t *testing.T) {
	log := mustRead(t, "time,path,status\n1710507845,/a,200.0\n1710507846,/b,302.0\n", Options{Keep: func(status int, _ string) bool { return status != 302 }})
	assert.Equal(t, []string{"/a"}, log.Keys)
}

func TestJSONKeysMayChangePlaces(t *testing.T) {
	log := mustRead(t, `{"ts":1710507845.5,"url":"/a\u0026\"b\"","urls":1}
{"ts":1710507846.5,"urls":"/no","url" : "/c\\u0026\/"}
{"url":"/d\\n","ts":1710507847.5}
{"url":"/torn","ts":`, Options{})
	assert.Equal(t, []string{`/a&"b"`, `/c\u0026/`, `/d\n`}, log.Keys)
	assert.Equal(t, 1, log.Skipped)
}

func TestAStatusIsANumber(t *testing.T) {
	log := mustRead(t, "time,path,status,status_code\n1710507845,/a,done,200\n1710507846,/b,done,500\n", Options{Keep: func(status int, _ string) bool { return status == 200 }})
	assert.Equal(t, []string{"/a"}, log.Keys)
}

func TestAScannersPathIsNoRouteTemplate(t *testing.T) {
	assert.Len(t, mustRead(t, "time,path\n1710507845,/items/{id}\n"+strings.Repeat("1710507845,/a\n", 20), Options{}).Keys, 2)
}

func TestNamedFieldsComeBeforeTheLineInside(t *testing.T) {
	assert.Equal(t, []string{"/b"}, mustRead(t, `{"time":"`+iso+`","ziel":"/b","log":`+jsonString(t, clf)+`}`, Options{PathField: "ziel"}).Keys)
}

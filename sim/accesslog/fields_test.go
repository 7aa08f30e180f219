package accesslog

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	clf = `192.0.2.7 - - [15/Mar/2024:12:00:00 +0000] "GET /a?token=secret HTTP/1.1" 200 5`
	iso = "2024-03-15T12:00:00.5Z"
)

func TestKeyAndLoadOfOneLine(t *testing.T) {
	const key = "/a?token=secret"
	for _, c := range []struct {
		text   string
		opts   Options
		key    string
		micros uint32
	}{
		{text: clf + ` "-" "say \"hi\" 0.500" 0.012 0.011`, key: key, micros: 12_000},
		{text: clf + ` "-" "-" "2.75" "0.012"`, key: key, micros: 12_000},
		{text: clf + ` 1710504000.123 0.000`, key: key, micros: 500},
		{text: clf + ` "-" "-" 431 5120`, key: key},
		{text: clf + ` "-" "-" 431 5120 77`, opts: Options{DurationField: "5", DurationUnit: "ms"}, key: key, micros: 77_000},
		{text: clf + ` 431`, opts: Options{DurationField: "none"}, key: key},
		{text: clf + ` urt="0.010, 0.020 : -" host=Shop.example`, key: "shop.example" + key, micros: 30_000},
		{text: clf + ` rt=9.000 up=0.250 "b.example"`, opts: Options{DurationField: "up", DurationUnit: "s", HostField: "3"}, key: "b.example" + key, micros: 250_000},
		{text: "shop.example " + clf, key: "shop.example" + key},
		{text: "shop.example " + clf, opts: Options{HostField: "none"}, key: key},
		{text: "203.0.113.9 " + clf, key: key},
		{text: "shop.example " + strings.Replace(clf, "- -", "- jo hn", 1), key: "shop.example" + key},
		{text: "2001:db8::1 " + clf, key: key},
		{text: "web-1  | " + clf, key: key},
		{text: "Mar 15 12:00:00 web1 nginx[12]: " + clf, key: key},
		{text: `::1 - - [` + iso + `] "GET http://Example.org:80?q HTTP/1.0" 200 -`, key: "example.org/?q"},
		{text: `::1 - - [` + iso + `] "GET /a b" 200 -`, key: "/a b"},
		{text: iso + ` lb 192.0.2.7:1 - -1 -1 -1 503 - 0 0 "GET http://a.example:80/x HTTP/1.1" "curl" - -`, key: "a.example/x"},
		{text: `{"start_time":"` + iso + `","method":"GET","path":"/x","authority":"a","response_flags":"-","duration":7}`, key: "a/x", micros: 7000},
		{text: `{"timestamp":"` + iso + `","httpRequest":{"requestMethod":"GET","requestUrl":"https://a/x","latency":"0.25s"}}`, key: "a/x", micros: 250_000},
		{text: `{"@timestamp":"` + iso + `","log":{"file":{"path":"/var/log"}},"url.path":"/x","url.query":"q","http.request.method":"get","event":{"duration":5000}}`, key: "/x?q", micros: 5},
		{text: `app | {"time":"` + iso + `","request":"GET \/x HTTP/1.1","request_time":0.5,"hostname":"pod-1"},`, key: "/x", micros: 500_000},
		{text: `{"time":"` + iso + `","request":"GET /caf\xC3\xA9 HTTP/1.1"}`, key: `/caf\xC3\xA9`},
		{text: `{"a":{"b":1710504000},"k":"user:1","w":2}`, opts: Options{TimeField: "a.b", PathField: "k", DurationField: "w", DurationUnit: "ms"}, key: "user:1", micros: 2000},
		{text: "Zeit;Ziel;Art;Dauer [ms]\n" + iso + ";/x;GET;1.234,5", opts: Options{TimeField: "zeit", PathField: "Ziel", MethodField: "Art", DurationField: "Dauer [ms]"}, key: "/x", micros: 1_234_500},
		{text: "time,timestamp,url\n12,1710504000,/x", opts: Options{DurationUnit: "ms"}, key: "/x", micros: 12_000},
		{text: "time,path\n\ufefftime,path\n" + iso + ",/x", key: "/x"},
		{text: `{"time":"` + iso + `","uri":"/x?a,time,url,b",}`, key: "/x?a,time,url,b"},
		{text: strings.Replace(clf, "secret", "a,time,url,b", 1), key: "/a?token=a,time,url,b"},
		{text: "request_time,path\n" + iso + ",/x", key: "/x"},
		{text: "time,path,note,\n" + iso + `, "/x,""y""" ,"two` + "\nlines,\n\",\n,,,", key: `/x,"y"`},
		{text: "time,path\n" + iso + ",/é\x1b[31m\xff\u202e<b>", key: "/é%1B[31m%FF%E2%80%AE<b>"},
	} {
		log := mustRead(t, c.text, c.opts)
		assert.Equal(t, []string{c.key}, log.Keys, c.text)
		assert.Equal(t, []Request{{LoadMicros: c.micros}}, log.Requests, c.text)
		assert.Zero(t, log.Skipped, c.text)
	}
}

func TestErrorsNameCauseAndFix(t *testing.T) {
	for _, c := range []struct {
		text string
		opts Options
		want []string
	}{
		{text: " \n", want: []string{"empty"}},
		{text: "time,path\n", want: []string{"header and no rows"}},
		{text: "PK\x03\x04\x00\x00", want: []string{"not text"}},
		{text: "[\n{\n\"path\": \"/a\"\n}\n]", want: []string{"one object on each line"}},
		{text: "1710504000,GET,/a?token=secret\n1710504001,GET,/b", want: []string{"CSV with a header"}},
		{text: "Zeit;Ziel\n1;/a", want: []string{"--time-field", `"Zeit", "Ziel"`}},
		{text: `{"time":"` + iso + `","ziel":"/a?token=secret"}`, want: []string{"--path-field", `"ziel"`}},
		{text: "time,path\n" + iso + ",/a", opts: Options{HostField: "site"}, want: []string{"--host-field", `"site"`}},
		{text: "time,method,path\n1710507845,,/a\n", want: []string{"the method is missing", "--method-field none"}},
		{text: strings.Replace(clf, "GET", "POST", 1), want: []string{"1 requests have other methods"}},
		{text: clf + " 1234", want: []string{"line 1", `"1234"`, "--duration-unit"}},
		{text: clf, opts: Options{DurationField: "rt"}, want: []string{"--duration-field", `"rt"`}},
		{text: clf, opts: Options{PathField: "url"}, want: []string{"--path-field does not apply"}},
		{text: clf, opts: Options{DurationUnit: "h"}, want: []string{"--duration-unit"}},
		{text: clf, opts: Options{DateOrder: "ymd"}, want: []string{"--date-order"}},
		{text: "time,path,duration\n" + iso + ",/a,0.25", want: []string{"line 2", `"0.25"`, "--duration-unit"}},
		{text: "time,path,request_time\n" + iso + ",/a,250", want: []string{"line 2", `"250"`, "--duration-unit"}},
		{text: "time,path,duration_ms\n" + iso + ",/a,slow", want: []string{"line 2", `"slow"`, "--duration-field"}},
		{text: "time;path;duration_ms\n" + iso + ";/a;7\n" + iso + ";/a;1.234", want: []string{"line 3", `"1.234"`, "thousands"}},
		{text: "time,path\n01/02/2024 10:00:00,/a", want: []string{"line 2", "01/02/2024", "ambiguous", "--date-order"}},
		{text: "time,path\n13/02/24 10:00:00,/a", want: []string{"line 2", "13/02/24", "--date-order"}},
		{text: "time,path\n13/02/2024 10:00:00,/a\n02/14/2024 10:00:00,/a", want: []string{"line 2", "line 3", "--date-order"}},
		{text: "time,path,duration_s\n" + iso + ",/a,250", want: []string{"line 2", "over 10 s", "--duration-unit"}},
		{text: "starting with workers=4", want: []string{"expected the common or combined format"}},
		{text: "time,path\n2024-03-15,/a", want: []string{"line 2", "--time-layout"}},
		{text: "time,path\n45366.5,/a", want: []string{"line 2", "45366.5", "--time-layout s, ms, us, ns or days"}},
		{text: "time,path\n1.71050E+12,/a", want: []string{"line 2", "spreadsheet"}},
		{text: "time,path\n/a?token=secret,1710504000", want: []string{"line 2", "--time-field"}},
	} {
		_, err := Read(t.Context(), strings.NewReader(c.text), c.opts)
		require.Error(t, err, c.text)
		for _, want := range c.want {
			assert.ErrorContains(t, err, want, c.text)
		}
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestTimestamps(t *testing.T) {
	want := noon.Add(time.Hour + 4*time.Minute + 5250*time.Millisecond).UnixNano()
	for opts, values := range map[*Options][]string{
		{}: {
			"1710507845.25", "1710507845,250", "1,710,507,845.25", "1.710.507.845.250", "1710507845250", "1710507845250000", "1710507845250000000", "1.71050784525e9",
			"2024-03-15T13:04:05.25Z", "2024-03-15 13:04:05,250", "2024-03-15T18:34:05.25+05:30", "2024-03-15 09:04:05.25-04",
			"2024/03/15 13:04:05.25 UTC", "2024-03-15 14:04:05.25 +0100 CET", "[15/Mar/2024:05:04:05.25 -0800]",
			"Fri, 15 Mar 2024 13:04:05.25 GMT", "Mar 15, 2024 @ 13:04:05.250", "15-MAR-24 13:04:05.25",
			"3/15/2024 1:04:05.25 PM", "15/03/2024, 13:04:05.25", "15.03.2024 13:04:05.25",
		},
		{DateOrder: "mdy"}:                   {"3/15/24 13:04:05.25", "03.15.2024 13:04:05.25", "15/Mar/2024:13:04:05.25 +0000"},
		{Location: time.FixedZone("", 3600)}: {"2024-03-15 14:04:05.25", "2024-03-15T13:04:05.25Z"},
		{TimeLayout: "20060102150405.000"}:   {"20240315130405.250"},
		{TimeLayout: "days"}:                 {"45366.54450520833"},
		{TimeLayout: "ms", DateOrder: "dmy"}: {"1710507845250"},
	} {
		for _, value := range values {
			s, ok := newTimeReader(opts).read("", value)
			assert.True(t, ok, value)
			assert.Equal(t, want, s.at, value)
		}
	}
	dotted, _ := newTimeReader(&Options{}).read("", "04.03.2024 12:00:00")
	assert.Equal(t, stamp{at: noon.AddDate(0, 0, -11).UnixNano()}, dotted, "day first, with no second reading")
	assert.True(t, newTimeReader(&Options{TimeLayout: time.Stamp}).reads("Mar 15 12:00:00"), "syslog has no year")
	for _, value := range []string{
		"", "200", "17105078", "20240315130405", "99999999999999999999", "1e999", "2024-02-30 10:00:00", "2024-03-15 24:00:00",
		"2024-03-15T13:04:05+99:00", "2024-03-15 13:04:05 EST", "15/Mxr/2024:13:04:05", "0001-01-01T00:00:00Z",
	} {
		assert.False(t, newTimeReader(&Options{}).reads(value), value)
	}
}

func TestDateOrderComesFromTheWholeLog(t *testing.T) {
	hits := traffic(sampleLines*2, 5, 5*time.Minute+time.Millisecond)
	write := func(layout string) string {
		return sample{header: "time,path\n", line: func(h hit) string { return h.at.AddDate(0, 0, -14).Format(layout) + "," + h.path }}.text(hits)
	}
	want := mustRead(t, write(time.RFC3339Nano), Options{})
	assert.Equal(t, want, mustRead(t, write("02/01/2006 15:04:05.000"), Options{}))
	assert.Equal(t, want, mustRead(t, write("1/2/2006 3:04:05.000 PM"), Options{}))
}

func TestDecimalMarks(t *testing.T) {
	for values, want := range map[string][]uint32{
		"12,5|1.234|1,234":            {12_500, 1_234_000, 1234},
		"12.5|1,234|1.234":            {12_500, 1_234_000, 1234},
		"1.234.567|1.234|1,5":         {1_234_567_000, 1_234_000, 1500},
		"12,345|7,120":                {12_345, 7120},
		"1,234.5|1\u00a0234,5|1e3":    {1_234_500, 1_234_500, 1_000_000},
		"1.5 s|20µs|1m2s":             {1_500_000, 20, 62_000_000},
		"1|2|3|4|NaN|-7|1,2,3|-|1e99": {1000, 2000, 3000, 4000, 0, 0, 0, 0, 1<<32 - 1},
	} {
		text := "time;path;duration_ms\n"
		for i, v := range strings.Split(values, "|") {
			text += fmt.Sprintf("%d;/a;%s\n", noon.Unix()+int64(i), v)
		}
		var got []uint32
		for _, r := range mustRead(t, text, Options{}).Requests {
			got = append(got, r.LoadMicros)
		}
		assert.Equal(t, want, got, values)
	}
}

func TestClientAddressesStayOutOfKeys(t *testing.T) {
	for _, address := range []string{"192.0.2.%d", "2001:db8::%x"} {
		text := "host,time,method,url,rt\n"
		for i := range 16 {
			text += fmt.Sprintf(address+",%s,GET,/a,0.1\n", i, iso)
		}
		log := mustRead(t, text, Options{})
		assert.Equal(t, []string{"/a"}, log.Keys)
		assert.Contains(t, log.Notes[0], "--host-field")
		assert.Len(t, mustRead(t, text, Options{HostField: "host"}).Keys, 16)
	}
}

func TestCaddyMessagesAreNoRequests(t *testing.T) {
	access := `{"ts":1710504000.5,"logger":"http.log.access","request":{"method":"GET","uri":"/a"},"duration":0.1}` + "\n"
	log := mustRead(t, `{"ts":1710503999.5,"msg":"serving"}`+"\n"+strings.Replace(access, "access", "error", 1)+access, Options{})
	assert.Len(t, log.Requests, 1)
	assert.Equal(t, 2, log.Skipped)
}

func TestRareKeysGiveUpTheirNames(t *testing.T) {
	var table keyTable
	var requests []Request
	read := func(keys ...string) {
		for _, key := range keys {
			requests = append(requests, Request{Key: table.number([]byte(key))})
		}
	}
	read("/early")
	table.nameBytes = firstReadNameBytes
	read("/once", "/twice", "/twice", "/also-once")
	assert.Equal(t, []string{"/early", "#1", "/twice", "#3"}, table.renumber(requests))
}

func TestConnectionsWithoutARequestAreNotDamage(t *testing.T) {
	for _, form := range []string{`192.0.2.7 - - [` + iso + `] "%s" %d 0`, `{"time":"` + iso + `","request":"%s","status":%d}`} {
		text := strings.Repeat(fmt.Sprintf(form+"\n", "GET /a HTTP/1.1", 200), 4)
		for _, sent := range []string{"-", "", `\x16\x03\x01`} {
			text += fmt.Sprintf(form+"\n", sent, 400)
		}
		log := mustRead(t, text, Options{})
		assert.Equal(t, []int{4, 3, 0}, []int{len(log.Requests), log.NoRequest, log.Skipped}, text)
	}
	s3 := `5f2c9a shop [15/Mar/2024:12:00:00 +0000] 192.0.2.7 - 7K2M9Q REST.%s 200 - - 5 9 - "-" "-" -` + "\n"
	log := mustRead(t, fmt.Sprintf(s3+s3, `GET.OBJECT a "GET /a HTTP/1.1"`, "COPY.OBJECT_GET a -"), Options{})
	assert.Equal(t, []int{1, 1, 0}, []int{len(log.Requests), log.NoRequest, log.Skipped})
}

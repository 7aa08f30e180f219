package rfc

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	cc     = "Cache-Control"
	minute = "max-age=60"
)

var epoch = time.Date(2031, time.March, 4, 12, 0, 0, 0, time.UTC)

func date(offset time.Duration) string { return epoch.Add(offset).Format(http.TimeFormat) }

// header makes a header of names and values in turn.
func header(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
	return h
}

func TestFieldsAreKnownByTheWordsInTheirNames(t *testing.T) {
	for want, names := range map[FieldKind]string{
		Credential: `Authorization Proxy-Authorization apikey X-Api-Key X_API_KEY X-Auth-Token Private-Token Remote-User X-Forwarded-User
			X-Forwarded-Email Cf-Access-Jwt-Assertion X-Amzn-Oidc-Data X-Ms-Client-Principal Ocp-Apim-Subscription-Key X-Consumer-Id
			X-Forwarded-Client-Cert Ssl-Client-Subject-Dn X-Session-Id X-Client-Id X-Vault-Token X-Uid X-Tenant-Token`,
		Tenant: `X-Tenant X-Tenant-Id X-Scope-OrgID OpenAI-Organization`,
		Ordinary: `User-Agent Sec-Fetch-User Sec-WebSocket-Key Sec-Ch-Ua X-Device-User-Agent Keep-Alive Referer X-Requested-With Purpose
			Traceparent Tracestate Baggage Sentry-Trace X-Amzn-Trace-Id X-B3-Spanid X-Request-Id X-Correlation-Id X-Request-Guid
			X-Datadog-Trace-Id Uberctx-User-Id Idempotency-Key Cf-Ray Cf-Connecting-Ip Cdn-Loop X-Client-Data
			Sec-WebSocket-Protocol X-Ssl-Cipher Connect-Protocol-Version`,
		Routing: `X-Forwarded-Host X_Forwarded_Host CloudFront-Forwarded-Proto CF-Visitor Front-End-Https Ssl-Offloaded X-ARR-SSL
			Fastly-SSL X-Scheme X-Forwarded-Https X-Original-Host`,
	} {
		for name := range strings.FieldsSeq(names) {
			assert.Equal(t, want, KindOf(name), name)
		}
	}
}

func TestCookieCannotHideBehindAnAnalyticsCookie(t *testing.T) {
	for line, want := range map[string][]string{
		"_ga=GA1.2.3; _ga_XY=1;_fbp=2": nil,
		"_ga=1; session=a":             {"session=a"},
		"_ga=1, session=a":             {"_ga=1, session=a"},
		"_ga=1 session=a":              {"_ga=1 session=a"},
		"_garden_session=a":            {"_garden_session=a"},
	} {
		assert.Equal(t, want, WithoutCookies([]string{line}, IsAnalyticsCookie), line)
	}
}

func TestLifetime(t *testing.T) {
	const unstored = -1
	guessing := Policy{Heuristic: true, DefaultTTL: 7 * time.Second}
	for _, c := range []struct {
		policy  Policy
		status  int
		fields  []string
		seconds int64
	}{
		{status: 200, seconds: unstored},
		{status: 200, fields: []string{cc, "public", "ETag", `"a"`, "Last-Modified", date(-time.Hour)}, seconds: unstored},
		{status: 200, fields: []string{cc, `Max-Age="60"`}, seconds: 60},
		{status: 200, fields: []string{cc, minute, cc, "s-maxage=5, s-maxage=9", "Expires", date(time.Hour)}, seconds: 5},
		{status: 200, fields: []string{cc, "max-age=99999999999999999999999"}, seconds: 1 << 31},
		{status: 200, fields: []string{cc, "max-age=1.5", "Expires", date(time.Hour)}, seconds: unstored},
		{status: 200, fields: []string{cc, `a="no-store, max-age=9", max-age=60`}, seconds: 60},
		{status: 200, fields: []string{cc, `max-age=60, a="open, private`}, seconds: unstored},
		{status: 200, fields: []string{cc, "no-cache, max-age=60", "ETag", `"a"`}, seconds: 0},
		{status: 200, fields: []string{"Expires", date(time.Hour)}, seconds: 3600},
		{status: 200, fields: []string{"Expires", "Tue, 04 Mar 2031 13:00:00 UTC"}, seconds: unstored},
		{status: 200, fields: []string{cc, "no-store, must-understand, max-age=60"}, seconds: 60},
		{status: 599, fields: []string{cc, "no-store, must-understand, max-age=60"}, seconds: unstored},
		{status: 500, fields: []string{cc, minute}, seconds: 60},
		{status: 206, fields: []string{cc, minute}, seconds: unstored},
		{status: 429, fields: []string{cc, minute}, seconds: unstored},

		{status: 200, fields: []string{cc, "no-store", "CDN-Cache-Control", `max-age=1, x=(a "b");c, max-age=9;d=1`}, seconds: 9},
		{status: 200, fields: []string{cc, minute, "CDN-Cache-Control", "no-store"}, seconds: unstored},
		{status: 200, fields: []string{cc, minute, "CDN-Cache-Control", "none", "Expires", date(time.Hour)}, seconds: unstored},
		{status: 200, fields: []string{cc, minute, "CDN-Cache-Control", `max-age="9"`}, seconds: unstored},
		{status: 200, fields: []string{cc, minute, "CDN-Cache-Control", "Max-Age=9"}, seconds: 60},
		{status: 200, fields: []string{cc, minute, "CDN-Cache-Control", "max-age=9,"}, seconds: 60},
		{status: 200, fields: []string{cc, minute, "CDN-Cache-Control", ""}, seconds: 60},

		{policy: guessing, status: 200, seconds: 7},
		{policy: guessing, status: 404, fields: []string{"Last-Modified", date(-time.Hour)}, seconds: 360},
		{policy: guessing, status: 200, fields: []string{"Last-Modified", date(-9000 * time.Hour)}, seconds: 86400},
		{policy: guessing, status: 200, fields: []string{"Expires", "0"}, seconds: unstored},
		{policy: guessing, status: 200, fields: []string{"Pragma", "no-cache"}, seconds: unstored},
		{policy: guessing, status: 200, fields: []string{"Pragma", "no-cache", cc, minute}, seconds: 60},
		{policy: guessing, status: 302, seconds: unstored},
		{policy: guessing, status: 302, fields: []string{cc, "public"}, seconds: 7},
	} {
		h := header(c.fields...)
		h.Set("Date", date(0))
		got := int64(unstored)
		if verdict := c.policy.Judge(c.status, h, Anonymous, false); verdict.Refusal == "" {
			got = int64(verdict.Lifetime / time.Second)
		}
		assert.Equal(t, c.seconds, got, "%d %q", c.status, c.fields)
	}
}

func TestInitialAge(t *testing.T) {
	received := epoch.Add(900 * time.Millisecond)
	age := func(pairs ...string) time.Duration {
		age, _ := InitialAge(header(pairs...), received.Add(-time.Millisecond), received)
		return age
	}
	assert.Equal(t, time.Millisecond, age("Date", date(0)))
	assert.Equal(t, time.Millisecond, age("Date", date(time.Hour), "Age", "-5"))
	assert.Equal(t, 7*time.Second+time.Millisecond, age("Age", "7, 100"))
	assert.Equal(t, 59900*time.Millisecond, age("Date", date(-time.Minute), "Age", "7"))
}

func TestParseDateIsStrict(t *testing.T) {
	for _, valid := range []string{
		"Tue, 04 Mar 2031 12:00:00 GMT", "TUE, 04 mar 2031 12:00:00 gmt", "Tuesday, 04-Mar-31 12:00:00 GMT", "Tue Mar  4 12:00:00 2031",
	} {
		got, ok := ParseDate(valid)
		assert.True(t, ok && got.Equal(epoch), valid)
	}
	for _, invalid := range []string{
		"", "0", "Tue, 04 Mar 2031 1:00:00 GMT", "Tue, 04 Mar 2031 12:00:00.5 GMT", "Tue,  04 Mar 2031 12:00:00 GMT",
		"Tuesday, 04-Mar-31 12:00:00 EST", "Tue, 04 Mar 31 12:00:00 GMT", "Tue, 31 Feb 2031 12:00:00 GMT",
	} {
		_, ok := ParseDate(invalid)
		assert.False(t, ok, invalid)
	}
}

// Scanning to the end again for each member would take minutes.
func TestUnclosedQuotesAreReadInOnePass(t *testing.T) {
	assert.True(t, parseCacheControl([]string{strings.Repeat(`\",`, 300_000) + "no-store"}).NoStore)
}

func FuzzResponseFields(f *testing.F) {
	f.Add(`max-age=60, no-cache="a, b"`, `max-age=5;a=1, b=(1 "x")`, date(time.Hour), "a, B", "5")
	f.Add(`a="\", public`, `,`, "0", "*", "-1")
	f.Fuzz(func(t *testing.T, control, targeted, expires, vary, age string) {
		policy := Policy{Heuristic: true, TTL: time.Duration(len(age)), StaleIfError: time.Hour}
		h := header(cc, control, "CDN-Cache-Control", targeted, "Expires", expires, "Vary", vary, "Age", age, "Date", date(0))
		verdict := policy.Judge(http.StatusOK, h, Credentialed, false)
		initialAge, _ := InitialAge(h, epoch, epoch)
		for _, d := range []time.Duration{verdict.Lifetime, verdict.StaleIfError, verdict.StaleWhileRevalidate, initialAge} {
			require.True(t, d >= 0 && d <= MaxDelta, d)
		}
		if verdict.Refusal == "" {
			all := strings.ToLower(control + targeted)
			require.True(t, strings.Contains(all, "public"))
			require.NotContains(t, verdict.Vary, "*")
		}

		// Whatever stands beside it, "private" holds.
		h.Del("CDN-Cache-Control")
		for _, lines := range [][]string{{control + ", private"}, {"private, " + control}, {control, "private"}} {
			h[cc] = lines
			require.NotEmpty(t, policy.Judge(http.StatusOK, h, Anonymous, false).Refusal, "%q", lines)
		}
	})
}

func FuzzDate(f *testing.F) {
	f.Add(date(0))
	f.Add("Tue Mar  4 12:00:00 2031")
	f.Fuzz(func(t *testing.T, s string) {
		if got, ok := ParseDate(s); ok {
			again, ok := ParseDate(got.UTC().Format(http.TimeFormat))
			require.True(t, ok && again.Equal(got))
		}
	})
}

func FuzzRange(f *testing.F) {
	f.Add("bytes=1-3", uint8(10))
	f.Add("bytes=-99999999999999999999", uint8(1))
	f.Fuzz(func(t *testing.T, spec string, size uint8) {
		part, ok := ParseRange([]string{spec}, int64(size))
		if !ok {
			return
		}
		require.True(t, 0 <= part.Start && part.Start <= part.End && part.End <= int64(size), part)
		body := make([]byte, size)
		for i := range body {
			body[i] = byte(i)
		}
		r, w := httptest.NewRequest("GET", "/", nil), httptest.NewRecorder()
		r.Header.Set("Range", spec)
		if http.ServeContent(w, r, "a.bin", time.Time{}, bytes.NewReader(body)); w.Code == http.StatusPartialContent {
			require.Equal(t, w.Body.String(), string(body[part.Start:part.End]))
		}
	})
}

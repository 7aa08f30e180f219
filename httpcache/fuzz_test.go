package httpcache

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

func TestParseDateIsStrict(t *testing.T) {
	for _, valid := range []string{
		"Tue, 04 Mar 2031 12:00:00 GMT", "TUE, 04 mar 2031 12:00:00 gmt", "Tuesday, 04-Mar-31 12:00:00 GMT", "Tue Mar  4 12:00:00 2031",
	} {
		got, ok := parseDate(valid)
		assert.True(t, ok && got.Equal(epoch), valid)
	}
	for _, invalid := range []string{
		"", "0", "Tue, 04 Mar 2031 1:00:00 GMT", "Tue, 04 Mar 2031 12:00:00.5 GMT", "Tue,  04 Mar 2031 12:00:00 GMT",
		"Tuesday, 04-Mar-31 12:00:00 EST", "Tue, 04 Mar 31 12:00:00 GMT", "Tue, 31 Feb 2031 12:00:00 GMT",
	} {
		_, ok := parseDate(invalid)
		assert.False(t, ok, invalid)
	}
}

// Scanning to the end again for each member would take minutes.
func TestUnclosedQuotesAreReadInOnePass(t *testing.T) {
	assert.True(t, parseCacheControl([]string{strings.Repeat(`\",`, 300_000) + "no-store"}).noStore)
}

func FuzzResponseFields(f *testing.F) {
	f.Add(`max-age=60, no-cache="a, b"`, `max-age=5;a=1, b=(1 "x")`, date(time.Hour), "a, B", "5")
	f.Add(`a="\", public`, `,`, "0", "*", "-1")
	f.Fuzz(func(t *testing.T, control, targeted, expires, vary, age string) {
		options := Options{Heuristic: true}
		h := header(cc, control, "CDN-Cache-Control", targeted, "Expires", expires, "Vary", vary, "Age", age, "Date", date(0))
		ruling := options.judge(http.StatusOK, h, credentialed)
		for _, d := range []time.Duration{ruling.lifetime, ruling.staleIfError, ruling.staleWhileRevalidate, initialAge(h, epoch, epoch)} {
			require.True(t, d >= 0 && d <= maxDelta, d)
		}
		if ruling.storable {
			all := strings.ToLower(control + targeted)
			require.True(t, strings.Contains(all, "public") || strings.Contains(all, "s-maxage"))
			require.NotContains(t, ruling.vary, "*")
		}

		// Whatever stands beside it, "private" holds.
		h.Del("CDN-Cache-Control")
		for _, lines := range [][]string{{control + ", private"}, {"private, " + control}, {control, "private"}} {
			h[cc] = lines
			require.False(t, options.judge(http.StatusOK, h, anonymous).storable, "%q", lines)
		}
	})
}

func FuzzDate(f *testing.F) {
	f.Add(date(0))
	f.Add("Tue Mar  4 12:00:00 2031")
	f.Fuzz(func(t *testing.T, s string) {
		if got, ok := parseDate(s); ok {
			again, ok := parseDate(got.UTC().Format(http.TimeFormat))
			require.True(t, ok && again.Equal(got))
		}
	})
}

func FuzzRange(f *testing.F) {
	f.Add("bytes=1-3", uint8(10))
	f.Add("bytes=-99999999999999999999", uint8(1))
	f.Fuzz(func(t *testing.T, spec string, size uint8) {
		part, ok := parseRange([]string{spec}, int64(size))
		if !ok {
			return
		}
		require.True(t, 0 <= part.start && part.start <= part.end && part.end <= int64(size), part)
		body := make([]byte, size)
		for i := range body {
			body[i] = byte(i)
		}
		r, w := httptest.NewRequest("GET", "/", nil), httptest.NewRecorder()
		r.Header.Set("Range", spec)
		if http.ServeContent(w, r, "a.bin", time.Time{}, bytes.NewReader(body)); w.Code == http.StatusPartialContent {
			require.Equal(t, w.Body.String(), string(body[part.start:part.end]))
		}
	})
}

func variantKeyOf(fields []string, pairs ...string) string {
	var s slot
	s.descend(&index{Fields: fields}, &http.Request{Header: header(pairs...)})
	return s.key
}

func FuzzVariantKeys(f *testing.F) {
	f.Add("a", "b", "ab", "")
	f.Fuzz(func(t *testing.T, a1, b1, a2, b2 string) {
		for _, names := range [][]string{{"A", "B"}, {"Accept", "Origin"}} {
			same := variantKeyOf(names, names[0], a1, names[1], b1) == variantKeyOf(names, names[0], a2, names[1], b2)
			require.Equal(t, a1 == a2 && b1 == b2, same)
		}
		// Whatever is folded, one field cannot pass for part of the next.
		names := []string{"Accept-Encoding", "Origin"}
		if b1 != b2 {
			require.NotEqual(t, variantKeyOf(names, names[0], a1, names[1], b1), variantKeyOf(names, names[0], a2, names[1], b2))
		}
	})
}

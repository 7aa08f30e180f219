package route_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/xfetch/xfetch/internal/route"
)

func TestEverySpellingOfAPatternIsTheSame(t *testing.T) {
	for want, spellings := range map[string][]string{
		"/my%20account/*": {"/my account/*", "/my%20account/*", "/%6Dy%20account/*"},
		"/café":           {"/café", "/caf%C3%A9", "/caf%c3%a9"},
		"/50%25%20off":    {"/50% off", "/50%%20off", "/50%25%20off"},
		"/%7Bid%7D%FF":    {"/{id}\xff"},
	} {
		for _, spelling := range spellings {
			assert.Equal(t, want, route.Encode(route.Decode(spelling)))
		}
	}
}

func TestEncodedPatternIsOneWordThatDecodesToIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.OneOf(rapid.String(), rapid.StringMatching(`[%20 a#{"\\]*`)).Draw(t, "pattern")
		assert.NotRegexp(t, "[\\s\\pZ\\pC{}\"'`\\\\?#]", route.Encode(pattern))
		assert.Equal(t, pattern, route.Decode(route.Encode(pattern)))
	})
}

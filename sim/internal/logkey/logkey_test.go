package logkey_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/sim/internal/logkey"
)

func TestMaskKeepsOnlyNames(t *testing.T) {
	for key, want := range map[string]string{
		"/":                                  "/",
		"shop.example/prices?lang=en&page=2": "shop.example/prices?lang=*&page=*",
		"/my%20account/orders":               "/my%20account/*",
		"/reset/9f8e7d6c5b4a":                "/reset/*",
		"/reset/secret":                      "/reset/*",
		"/users/ann%40example.com/orders":    "/users/*/orders",
		"/geo/192.0.2.1":                     "/geo/*",
		"/cart;jsessionid=AB12":              "/*",
		"/page#access_token=abc":             "/*",
		"/f?secret&word==&ann@example.com=1": "/f?*&*&*",
		"/f?a=1&b=2&c=3&d=4&e=5&f=6":         "/f?a=*&b=*&c=*&d=*&*",
		"a1b2c3.preview.example:8080/":       "*.preview.example:*/",
		"192.0.2.1/":                         "*/",
		"ann.lee@example.com/inbox":          "*.com/inbox",
		"user:17":                            "user:*",
		"ann@example.com:profile":            "*",
		"secret":                             "*",
	} {
		assert.Equal(t, want, logkey.Mask(key), key)
	}
}

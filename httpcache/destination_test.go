package httpcache

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/sched"
)

func TestDestination(t *testing.T) {
	c, err := New(Options{Rules: []Rule{{Path: "/healthz", Bypass: true, Unlimited: true}}})
	require.NoError(t, err)
	defer c.Close()
	of := func(q lookup, url string) sched.Target {
		q.cache = c
		q.prepare(httptest.NewRequest(http.MethodGet, url, nil), nil)
		return q.destination()
	}
	assert.Equal(t, sched.Target{Class: "/products/*"}, of(lookup{}, "http://made.up/products/17"))
	assert.Equal(t, sched.Target{Origin: "api.example:81", Class: "/search"}, of(lookup{base: &baseTransport{}}, "http://API.example:81/search"))
	assert.Equal(t, sched.Target{Origin: "app", Ceiling: 4, Class: "/healthz", Exempt: true},
		of(lookup{route: Route{Origin: "app", MaxConcurrentLoads: 4}}, "/healthz"))
}

package httpcache

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

func TestWriteToARouteThatStoresNothingCostsRedisNothing(t *testing.T) {
	link := redistest.Start(t).Link(t)
	rules := []Rule{{Path: "/orders/*", Bypass: true}, {Path: "/graphql", GraphQL: true}}
	g := newNode(t, link.Client, Options{Rules: rules}, func(w http.ResponseWriter, r *http.Request) {
		respond(w, "", cc, minute, "Location", r.Header.Get("Then"))
	})
	before := link.Writes()
	g.do(http.MethodPost, "/orders/new", "Then", "/orders/1")
	g.do(http.MethodDelete, "/orders/1")
	g.ask(aMutation)
	assert.Equal(t, before, link.Writes())

	g.do(http.MethodPost, "/products/1")
	assert.Greater(t, link.Writes(), before, "another node may hold it")
	g.get("/products/1")
	g.do(http.MethodPost, "/orders/new", "Then", "/products/1")
	assert.False(t, g.isHit("/products/1"))
}

package httpcache

import (
	"fmt"
	"net/http"
	"sync/atomic"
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

func TestAQuickWriteIsSentToRedisOnce(t *testing.T) {
	link := redistest.Start(t).Link(t)
	g := newNode(t, link.Client, Options{}, page(cc, minute))
	least := 100 // a busy machine may stall between the header and the end
	for range 10 {
		before := link.Writes()
		g.do(http.MethodPost, "/")
		least = min(least, link.Writes()-before)
	}
	assert.Equal(t, 2, least, "one round trip changes Redis, and one tells the nodes")
}

func TestAWriteThatGoesOnAfterItsHeaderIsNotKeptFromTheFleet(t *testing.T) {
	var version atomic.Int64
	answered, end := newGate(), newGate()
	defer end.open()
	fleet, _ := newFleet(t, 2, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			version.Add(1)
		}
		respond(w, fmt.Sprint(version.Load()), cc, minute)
		if r.Method == http.MethodPut {
			answered.open()
			end.wait(r)
		}
	})
	assert.Equal(t, "00", fleet[0].get("/").body+fleet[1].get("/").body)
	fleet[0].later(t.Context(), http.MethodPut, "/")
	<-answered.opened
	assert.Equal(t, "1", fleet[0].get("/").body, "this node does not take the old page from Redis")
	fleet[1].until("the other node has heard", func() bool { return fleet[1].get("/").body == "1" })
}

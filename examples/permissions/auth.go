package main

import (
	"net/http"
	"sync"
	"sync/atomic"
)

// authService stands in for the slow service that the gateway protects.
type authService struct {
	delay func() // runs after the answer is decided, and before it is sent
	calls atomic.Int64

	mu      sync.Mutex
	granted map[grant]bool
}

func (a *authService) set(g grant, allowed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.granted == nil {
		a.granted = map[grant]bool{}
	}
	a.granted[g] = allowed
}

func (a *authService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.calls.Add(1)
	a.mu.Lock()
	allowed := a.granted[grant{bearerToken(r), r.URL.Query().Get("resource")}]
	a.mu.Unlock()
	if a.delay(); !allowed {
		w.WriteHeader(http.StatusForbidden)
	}
}

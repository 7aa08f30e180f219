package main

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var reports = grant{"token", "/reports"}

// stand is a gateway on real connections, whose auth service holds each answer
// until the test lets it go.
type stand struct {
	*gateway
	auth    *authService
	url     string
	decided chan chan struct{}
}

func newStand(t *testing.T) *stand {
	s := &stand{decided: make(chan chan struct{}, 1000)}
	s.auth = &authService{delay: func() {
		send := make(chan struct{})
		s.decided <- send
		select {
		case <-send:
		case <-t.Context().Done():
		}
	}}
	s.auth.set(reports, true)
	authServer := httptest.NewServer(s.auth)
	t.Cleanup(authServer.Close)
	var err error
	s.gateway, err = newGateway(authServer.URL)
	require.NoError(t, err)
	front := httptest.NewServer(s.gateway)
	t.Cleanup(front.Close)
	t.Cleanup(func() { assert.NoError(t, s.answers.Close()) })
	s.url = front.URL
	return s
}

func (s *stand) send(key grant, n int) <-chan map[string]int {
	answers := make(chan map[string]int, 1)
	go func() { answers <- burst(s.url, key, n) }()
	return answers
}

func TestSimultaneousRequestsMakeOneCall(t *testing.T) {
	for _, n := range []int{7, 1000} {
		s := newStand(t)
		answers := s.send(reports, n)
		require.Eventually(t, func() bool { return s.answers.Stats().Waits == uint64(n) }, 25*time.Second, time.Millisecond)
		close(<-s.decided)
		assert.Equal(t, map[string]int{"200 OK": n}, <-answers)
		assert.EqualValues(t, 1, s.auth.calls.Load())
	}
}

func TestARevocationHoldsAtOnce(t *testing.T) {
	s := newStand(t)
	before := s.send(reports, 1)
	allow := <-s.decided

	s.auth.set(reports, false)
	require.NoError(t, s.forget(t.Context(), reports))
	close(allow)
	assert.Equal(t, map[string]int{"200 OK": 1}, <-before)

	after := s.send(reports, 7)
	close(<-s.decided)
	assert.Equal(t, map[string]int{"403 Forbidden": 7}, <-after)
}

func TestAnotherTokenGetsItsOwnAnswer(t *testing.T) {
	s := newStand(t)
	for token, status := range map[string]string{"token": "200 OK", "other": "403 Forbidden"} {
		answers := s.send(grant{token, reports.resource}, 1)
		close(<-s.decided)
		assert.Equal(t, map[string]int{status: 1}, <-answers)
	}
}

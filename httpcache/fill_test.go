package httpcache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// trickle is a body that comes in steps, and then ends with err.
type trickle struct {
	ctx   context.Context
	rest  []byte
	step  int
	pause time.Duration
	err   error
}

func (b *trickle) Read(p []byte) (int, error) {
	select {
	case <-time.After(b.pause):
	case <-b.ctx.Done():
		return 0, b.ctx.Err()
	}
	if len(b.rest) == 0 {
		return 0, b.err
	}
	n := copy(p[:min(len(p), b.step)], b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

// Clients come, go and read at any pace, while the body may be too large, too slow or
// broken, and memory may be short. Each gets the origin's bytes, and ends as the origin did.
func TestEveryReaderOfAFillGetsTheOriginsBytes(t *testing.T) {
	content := make([]byte, 600<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			milliseconds := func(label string) time.Duration {
				return time.Duration(rapid.SampledFrom([]int{0, 1, 20, 400}).Draw(t, label)) * time.Millisecond
			}
			body := content[:rapid.SampledFrom([]int{1, 5000, 100 << 10, 256 << 10, 256<<10 + 1, len(content)}).Draw(t, "size")]
			origin := trickle{rest: body, step: rapid.IntRange(4<<10, 64<<10).Draw(t, "step"), pause: milliseconds("pause")}
			origin.err = rapid.SampledFrom([]error{io.EOF, io.EOF, errors.New("reset")}).Draw(t, "end")
			length := rapid.SampledFrom([]int64{-1, int64(len(body))}).Draw(t, "length")
			transport, err := NewTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
				own := origin
				own.ctx = r.Context()
				return &http.Response{StatusCode: 200, Header: header(cc, "max-age=3600"), ContentLength: length, Body: io.NopCloser(&own)}, nil
			}), Options{MaxBodyBytes: 256 << 10, LoadTimeout: time.Second, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			transport.memory.limit = rapid.SampledFrom([]int64{200 << 10, 400 << 10, minBudget}).Draw(t, "budget")

			var clients sync.WaitGroup
			for range rapid.IntRange(1, 6).Draw(t, "clients") {
				path, pace, leaves := rapid.IntRange(0, 1).Draw(t, "path"), milliseconds("pace"), rapid.IntRange(0, 3).Draw(t, "leaves") == 0
				time.Sleep(milliseconds("gap"))
				clients.Go(func() {
					ctx, leave := context.WithCancel(context.Background())
					defer leave()
					if leaves {
						time.AfterFunc(3*pace, leave)
					}
					r, _ := http.NewRequestWithContext(ctx, "GET", fmt.Sprint("http://shop.example/", path), nil)
					resp, err := transport.RoundTrip(r)
					var got []byte
					if err == nil {
						defer resp.Body.Close()
					}
					for buffer := make([]byte, 20<<10); err == nil; time.Sleep(pace) {
						var n int
						n, err = resp.Body.Read(buffer)
						got = append(got, buffer[:n]...)
					}
					assert.True(t, string(got) == string(body[:len(got)]))
					if isEOF(err) {
						assert.Equal(t, []any{len(body), io.EOF}, []any{len(got), origin.err})
					} else if !leaves {
						assert.ErrorIs(t, err, origin.err)
					}
				})
			}
			clients.Wait()
			time.Sleep(time.Minute)
			assert.Zero(t, transport.memory.used.Load())
			assert.Zero(t, transport.Stats().LoadsInFlight)
			require.NoError(t, transport.Close())
		})
	})
}

type panicking struct{ released <-chan struct{} }

func (p panicking) Read([]byte) (int, error) {
	<-p.released
	panic("no")
}

func TestBodyThatPanicsBreaksOffAndFreesItsBuffer(t *testing.T) {
	released := make(chan struct{})
	transport, err := NewTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: 200, Header: header(cc, minute), ContentLength: 1 << 20, Body: io.NopCloser(panicking{released})}, nil
	}), Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer transport.Close()
	resp, err := (&http.Client{Transport: transport}).Get("http://shop.example/")
	require.NoError(t, err)
	close(released)
	_, err = io.ReadAll(resp.Body)
	assert.ErrorIs(t, err, errOriginPanicked)
	assert.Zero(t, transport.memory.used.Load())
}

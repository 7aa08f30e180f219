package engine

import (
	"context"

	"github.com/xfetch/xfetch/internal/core"
)

// traceWait tells TraceWait of a reader that is about to wait for f, and returns what to call afterwards.
func (e *Engine[K, V]) traceWait(reader context.Context, f *core.Flight[K, V]) (done func()) {
	ticket := f.Ticket.Load() // now, since a flight that has ended has none
	end := e.TraceWait(reader)
	return func() {
		load := context.Background()
		if ticket != nil {
			j := ticket.Work.(*Job[K, V])
			j.mu.Lock()
			if j.observation != nil {
				load = j.observation.values
			}
			j.mu.Unlock()
		}
		if end != nil {
			end(load)
		}
	}
}

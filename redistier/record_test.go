package redistier_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/sim"
	"github.com/xfetch/xfetch/sim/accesslog"
)

// begunWriter says when its recording has begun.
type begunWriter struct {
	io.Writer
	begun func()
}

func (w begunWriter) Write(p []byte) (int, error) {
	w.begun()
	return w.Writer.Write(p)
}

func TestTheRecordingsOfAFleetAreMerged(t *testing.T) {
	f := newFleet(t)
	nodes := []*node{f.node(), f.node(), f.node()}
	ctx, stop := context.WithCancel(t.Context())
	var sources []accesslog.Source
	var begun, ended sync.WaitGroup
	for _, n := range nodes {
		file := new(bytes.Buffer)
		sources = append(sources, accesslog.Source{Reader: file})
		begun.Add(1)
		ended.Go(func() { assert.NoError(t, n.Record(ctx, begunWriter{file, sync.OnceFunc(begun.Done)})) })
	}
	begun.Wait()
	const keys = 20
	for _, n := range nodes {
		for k := range keys {
			_, err := n.Get(t.Context(), fmt.Sprint("key ", k))
			require.NoError(t, err)
		}
	}
	stop()
	ended.Wait()

	w, err := sim.ReplayRecordings(t.Context(), sources)
	require.NoError(t, err)
	assert.Len(t, w.Log.Keys, keys, "the nodes know a key by the same hash")
	report, err := sim.Run(t.Context(), sim.Config{Workload: w, Strategies: []sim.Strategy{sim.Adaptive}})
	require.NoError(t, err)
	assert.EqualValues(t, keys, f.loads.Load())
	assert.EqualValues(t, keys, report.Results[0].Loads)
}

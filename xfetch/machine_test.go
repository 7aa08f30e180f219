package xfetch_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/xfetch/xfetch/xfetch"
)

// TestAgainstTheModel runs random operations on a cache and on the model. It is
// seeded; -rapid.seed tries other sequences.
func TestAgainstTheModel(t *testing.T) {
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.steps": "60", "rapid.nofailfile": "true"}
	defaults["rapid.shrinktime"] = "5s" // each mutation that it catches pays this
	if *long {
		defaults["rapid.checks"] = "30000"
	}
	flag.Visit(func(f *flag.Flag) { delete(defaults, f.Name) })
	for name, value := range defaults {
		require.NoError(t, flag.Set(name, value))
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newMachine(t)
			defer m.close()
			t.Repeat(map[string]func(*rapid.T){
				"": m.check, "read": m.read, "read more": m.read, "read on": m.read, "reload": m.reload,
				"end a load": m.endLoad, "end another": m.endLoad, "end one more": m.endLoad,
				"invalidate": m.invalidateSome, "wait": m.waitASecond, "wait on": m.waitASecond,
				"reconfigure": m.reconfigure, "look": m.look, "get": m.get, "get more": m.get, "get on": m.get,
			})
		})
	})
}

var (
	machineKeys = rapid.SampledFrom([]string{"a", "a", "b", "c"})
	machineTags = rapid.SampledFrom([]string{"x", "y"})
)

func seconds(t *rapid.T, label string, choices ...time.Duration) time.Duration {
	return rapid.SampledFrom(choices).Draw(t, label) * time.Second
}

type callerKey struct{}

// machine holds a cache and its model side by side.
type machine struct {
	model
	cache      *xfetch.Cache[string, string]
	loads      []*modelLoad // unfinished
	calls      []*modelCall // unchecked
	values     int
	evictions  uint64
	closed     chan struct{}
	removed    journal[string] // values that OnRemove was given
	held       map[string]bool // values that were stored at the last check
	loadEvents atomic.Uint64
	batches    journal[*heldBatch] // calls of LoadMany that the model has yet to account for

	mu    sync.Mutex
	begun map[*modelCall]*heldLoad // loads that the model has yet to account for
}

func newMachine(t *rapid.T) *machine {
	m := &machine{closed: make(chan struct{}), begun: map[*modelCall]*heldLoad{}}
	m.entries, m.current, m.failures = map[string]*modelEntry{}, map[string]*modelLoad{}, map[string]modelFailure{}
	m.opts = textOptions{
		TTL:                  seconds(t, "TTL", 1, 4),
		StaleWhileRevalidate: seconds(t, "StaleWhileRevalidate", 0, 2),
		StaleIfError:         seconds(t, "StaleIfError", 0, 3),
		NotFoundTTL:          seconds(t, "NotFoundTTL", 0, 2),
		LoadTimeout:          seconds(t, "LoadTimeout", 2, 1000),
		Refresh:              rapid.SampledFrom([]xfetch.Refresh{xfetch.Adaptive, xfetch.Classic, xfetch.Never}).Draw(t, "Refresh"),
		Beta:                 rapid.SampledFrom([]float64{1, 1e7}).Draw(t, "Beta"),
		Jitter:               rapid.SampledFrom([]float64{0, 0.2}).Draw(t, "Jitter"), // less than a second
		MaxEntries:           rapid.SampledFrom([]int{0, 1, 2}).Draw(t, "MaxEntries"),
		MaxBytes:             rapid.SampledFrom([]int64{0, 400}).Draw(t, "MaxBytes"),
		MaxConcurrentLoads:   rapid.SampledFrom([]int{0, 1000}).Draw(t, "MaxConcurrentLoads"),
		Size:                 func(_, value string) int64 { return int64(value[len(value)-1]-'0') * 40 },
		LoadContext:          func(caller context.Context) context.Context { return caller },
		OnRemove:             func(_, value string, _ xfetch.Removal) { m.removed.add(value) },
		OnLoad:               func(context.Context, string, xfetch.LoadEvent) { m.loadEvents.Add(1) },
		Logger:               slog.New(slog.DiscardHandler),
		Load: func(ctx context.Context, key string) (string, error) {
			r, err := m.load(ctx, key, nil)
			return r.Value, err
		},
	}
	if maxBatch := rapid.SampledFrom([]int{0, 0, 2, 3}).Draw(t, "MaxBatch"); maxBatch > 0 {
		m.batchReads(maxBatch)
	}
	var hash func(string) uint64
	if rapid.Bool().Draw(t, "degenerate hash") {
		hash = func(string) uint64 { return 0 }
	}
	var err error
	m.cache, err = xfetch.NewWithHash(m.opts, hash)
	require.NoError(t, err)
	return m
}

func (m *machine) close() {
	_ = m.cache.Close()
	close(m.closed)
}

func (m *machine) load(ctx context.Context, key string, old *string) (textResult, error) {
	l := &heldLoad{ctx: ctx, key: key, old: old, answer: make(chan func() (textResult, error))}
	m.mu.Lock()
	m.begun[ctx.Value(callerKey{}).(*modelCall)] = l
	m.mu.Unlock()
	select {
	case answer := <-l.answer:
		return answer()
	case <-m.closed:
		return textResult{}, errDown
	}
}

func (m *machine) call(key string, fn func(context.Context) (string, error)) *modelCall {
	c := &modelCall{call: &call{}, key: key}
	m.calls = append(m.calls, c)
	go func() {
		c.value, c.err = fn(context.WithValue(context.Background(), callerKey{}, c))
		c.done.Store(true)
	}()
	synctest.Wait()
	return c
}

// expectLoad takes the load that c must have set off.
func (m *machine) expectLoad(t *rapid.T, c *modelCall) *modelLoad {
	l := &modelLoad{heldLoad: &heldLoad{key: c.key}, began: m.now, dropsSeen: len(m.dropped), batched: c.batched}
	if !c.batched {
		require.Contains(t, m.begun, c, "a load should have begun")
		l.heldLoad = m.begun[c]
	}
	delete(m.begun, c)
	if e := m.entries[c.key]; e != nil && !e.notFound {
		l.replaces = e
	}
	if e := m.entries[c.key]; e != nil {
		l.oldTags, l.anyTag = e.tags, e.anyTag
	}
	m.loads = append(m.loads, l)
	return l
}

func (m *machine) expectLead(t *rapid.T, c *modelCall) *modelLoad {
	l := m.expectLoad(t, c)
	l.leader, l.waiters = c, []*modelCall{c}
	return l
}

func (m *machine) read(t *rapid.T) {
	key := machineKeys.Draw(t, "key")
	m.expectRead(t, m.call(key, func(ctx context.Context) (string, error) {
		value, _, err := m.cache.Fetch(ctx, key, m.load)
		return value, err
	}))
}

func (m *machine) expectRead(t *rapid.T, c *modelCall) {
	switch key := c.key; {
	case m.live(key):
		c.gets(m.entries[key])
		m.entries[key].bookers = append(m.entries[key].bookers, c)
		if m.begun[c] != nil && m.mayRefresh(key) && m.opts.Refresh != xfetch.Never && !m.entries[key].notFound {
			m.current[key] = m.expectLoad(t, c)
		}
	case m.revalidates(key):
		if c.gets(m.entries[key]); m.mayRefresh(key) {
			m.current[key] = m.expectLoad(t, c)
		}
	case m.current[key] != nil:
		c.dropsSeen = len(m.dropped)
		m.current[key].waiters = append(m.current[key].waiters, c)
	case m.backsOff(key):
		m.fallBack(c, xfetch.ErrBackoff)
	default:
		m.current[key] = m.expectLead(t, c)
	}
}

func (m *machine) reload(t *rapid.T) {
	key := machineKeys.Draw(t, "key")
	c := m.call(key, func(ctx context.Context) (string, error) { return m.cache.Reload(ctx, key) })
	c.batched = m.opts.MaxBatch > 0
	m.current[key] = m.expectLead(t, c)
	m.current[key].forReload, m.current[key].personal = true, true
}

func (m *machine) newValue() string {
	m.values++
	return fmt.Sprint("v", m.values)
}

func (m *machine) endLoad(t *rapid.T) {
	if len(m.loads) == 0 {
		t.Skip("no load")
	}
	l := m.loads[rapid.IntRange(0, len(m.loads)-1).Draw(t, "load")]
	if l.gathers() {
		t.Skip("it has yet to start")
	} else if l.batched {
		m.endBatch(t, l.batch)
		return
	}
	err := rapid.SampledFrom([]error{nil, nil, errDown, errDown, xfetch.ErrNotFound}).Draw(t, "error")
	r, life := textResult{Value: m.newValue()}, time.Duration(0)
	if !l.forReload {
		r.Tags = rapid.SliceOfN(machineTags, 0, 2).Draw(t, "Tags")
		switch rapid.IntRange(0, 7).Draw(t, "kind") {
		case 4:
			r.NoStore = true
		case 5:
			r.Private = true
		case 6, 7:
			life = seconds(t, "life", -1, 0, 3)
			r.Expires, r.Keep = time.Now().Add(life), seconds(t, "Keep", 0, 2)
			r.StaleWhileRevalidate, r.StaleIfError = seconds(t, "own SWR", 0, -1, 2), seconds(t, "own SIE", 0, -1, 2)
		}
	}
	l.ends(r, err)
	m.expectEnd(t, l, r, life, err)
}

func (m *machine) expectEnd(t *rapid.T, l *modelLoad, r textResult, life time.Duration, err error) {
	again := m.finish(l, r, life, err)
	// Any of them may have won the lead, so the one that did goes first.
	i := slices.IndexFunc(again, func(c *modelCall) bool { return m.begun[c] != nil })
	if i < 0 {
		i = slices.IndexFunc(again, func(c *modelCall) bool { return c.batched })
	}
	if i > 0 {
		again[0], again[i] = again[i], again[0]
	}
	for _, c := range again {
		if r.Private && !m.live(c.key) {
			m.expectLead(t, c).personal = true
		} else {
			m.expectRead(t, c)
		}
	}
	m.loads = slices.DeleteFunc(m.loads, func(l *modelLoad) bool { return l.isFinished })
}

func (m *machine) invalidateSome(t *rapid.T) {
	ctx, key := context.Background(), machineKeys.Draw(t, "key")
	switch rapid.SampledFrom([]string{"DeleteTag", "Set", "SetResult", "Delete", "Clear"}).Draw(t, "by") {
	case "Set":
		value := m.newValue()
		require.NoError(t, m.cache.Set(ctx, key, value))
		m.invalidate(key)
		m.entries[key] = m.newEntry(textResult{Value: value}, 0, false)
	case "SetResult":
		life := seconds(t, "life", 0, 3)
		r := textResult{Value: m.newValue(), Expires: time.Now().Add(life), Tags: rapid.SliceOfN(machineTags, 0, 2).Draw(t, "Tags")}
		require.NoError(t, m.cache.SetResult(ctx, key, r))
		m.invalidate(key)
		if life > 0 {
			m.entries[key] = m.newEntry(r, life, false)
		}
	case "Delete":
		require.NoError(t, m.cache.Delete(ctx, key))
		m.invalidate(key)
	case "DeleteTag":
		tag := machineTags.Draw(t, "tag")
		require.NoError(t, m.cache.DeleteTag(ctx, tag))
		m.deleteTag(tag)
	case "Clear":
		require.NoError(t, m.cache.Clear(ctx))
		clear(m.entries)
		clear(m.current)
		clear(m.failures)
	}
}

func (m *machine) reconfigure(t *rapid.T) {
	if m.opts.MaxBatch == 0 && rapid.Bool().Draw(t, "resize") {
		require.NoError(t, m.cache.Resize(rapid.IntRange(0, 2).Draw(t, "MaxEntries"), rapid.SampledFrom([]int64{0, 400}).Draw(t, "MaxBytes")))
		return
	}
	ttl := seconds(t, "TTL", 1, 4)
	require.NoError(t, m.cache.SetTTL(ttl))
	synctest.Wait()
	m.setTTL(ttl)
}

// look makes the calls that neither load nor wait, in a state where they should not.
func (m *machine) look(t *rapid.T) {
	key := machineKeys.Draw(t, "key")
	value, ok := m.cache.Lookup(context.Background(), key)
	e := m.entries[key]
	require.Equal(t, m.live(key) && !e.notFound, ok)
	if !ok {
		return
	}
	require.Equal(t, e.value, value)
	info, _ := m.cache.Inspect(key)
	require.Equal(t, m.now-e.born, info.Age)
	require.ElementsMatch(t, e.tags, info.Tags)
	value, err := m.cache.ReloadIfOlder(context.Background(), key, info.Age)
	require.NoError(t, err)
	require.Equal(t, e.value, value)
}

// checkCallbacks expects one call of OnRemove for each value that has left since the last check.
func (m *machine) checkCallbacks(t *rapid.T) {
	held := map[string]bool{}
	for _, e := range m.entries {
		if !e.notFound {
			held[e.value] = true
			delete(m.held, e.value)
		}
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(m.held)), m.removed.take())
	m.held = held
	require.Equal(t, m.cache.Stats().Loads, m.loadEvents.Load())
}

func (m *machine) waitASecond(t *rapid.T) {
	// A booked load begins within a second, so its timeout would fall between the model's.
	for _, l := range slices.Clone(m.loads) {
		if l.booked && l.began+m.opts.LoadTimeout <= m.now+time.Second {
			l.fails(errDown)
			m.expectEnd(t, l, textResult{}, 0, errDown)
		}
	}
	elapse(time.Second)
	m.expectBookedLoads(t)
	m.seeBatches(t)
	m.now += time.Second
	for key, e := range m.entries {
		if e.release <= m.now {
			delete(m.entries, key)
		}
	}
	for _, l := range slices.Clone(m.loads) {
		if l.began+m.opts.LoadTimeout <= m.now {
			m.expectEnd(t, l, textResult{}, 0, context.DeadlineExceeded)
		}
	}
}

// expectBookedLoads takes the loads that began with no read in the second from now. Each
// must refresh a live value that is not loading, for a read of that value.
func (m *machine) expectBookedLoads(t *rapid.T) {
	for _, key := range slices.Sorted(maps.Keys(m.entries)) {
		e := m.entries[key]
		if m.opts.Refresh != xfetch.Adaptive || !m.live(key) || e.notFound || m.current[key] != nil {
			continue
		}
		if i := slices.IndexFunc(e.bookers, func(c *modelCall) bool { return m.begun[c] != nil }); i >= 0 {
			l := m.expectLoad(t, e.bookers[i])
			l.booked, m.current[key] = true, l
		}
	}
}

func (m *machine) check(t *rapid.T) {
	require.Empty(t, m.begun, "a load began that should not have")
	require.NoError(t, m.cache.Check(len(m.current)))
	m.checkBatches(t)

	// The model does not say which entries are evicted, only that no others go.
	for key := range m.entries {
		if !m.cache.Holds(key) {
			delete(m.entries, key)
			m.evictions++
		}
	}
	require.Equal(t, m.evictions, m.cache.Stats().Evictions)
	require.Equal(t, len(m.entries), m.cache.Len())
	m.checkCallbacks(t)
	all := maps.Collect(m.cache.All())
	for key, e := range m.entries {
		value, ok := m.cache.Peek(key)
		require.Equal(t, value, all[key])
		require.Equal(t, m.live(key) && !e.notFound, ok)
		require.True(t, !ok || value == e.value)
	}

	m.calls = slices.DeleteFunc(m.calls, func(c *modelCall) bool {
		require.Equal(t, c.decided, c.done.Load(), "whether a call of %s has returned", c.key)
		if c.decided {
			require.ErrorIs(t, c.err, c.wantErr)
			require.Equal(t, c.wantValue, c.value)
		}
		return c.decided
	})
}

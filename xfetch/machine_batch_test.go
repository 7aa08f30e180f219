package xfetch_test

import (
	"context"
	"slices"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/xfetch/xfetch/xfetch"
)

// Under MaxBatch the model has the same loads as without. It does not say which of them share
// a call, only that each gets into one in time, and that no call breaks a rule.

// heldBatch is one call of LoadMany.
type heldBatch struct {
	first  *modelCall // whose context it has
	keys   []string
	loads  []*modelLoad
	answer chan batchAnswer
}

type batchAnswer struct {
	values map[string]string
	err    error
}

func machineClass(key string) string { return map[string]string{"c": "other"}[key] }

// batchReads leaves out what a test cannot see while a batch gathers: whether a read has begun
// an early refresh, and whether a reader came before the eviction that the batch's next key caused.
func (m *machine) batchReads(maxBatch int) {
	m.opts.Refresh, m.opts.MaxEntries, m.opts.MaxBytes = xfetch.Never, 0, 0
	m.opts.MaxBatch, m.opts.Class = maxBatch, machineClass
	m.opts.LoadMany = func(ctx context.Context, keys []string) (map[string]string, error) {
		b := &heldBatch{first: ctx.Value(callerKey{}).(*modelCall), keys: keys, answer: make(chan batchAnswer)}
		m.batches.add(b)
		select {
		case answer := <-b.answer:
			return answer.values, answer.err
		case <-m.closed:
			return nil, errDown
		}
	}
}

func (m *machine) get(t *rapid.T) {
	if m.opts.MaxBatch == 0 {
		t.Skip("no batches")
	}
	for range rapid.IntRange(1, 4).Draw(t, "reads") { // enough to fill a batch
		key := rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f"}).Draw(t, "key")
		c := m.call(key, func(ctx context.Context) (string, error) { return m.cache.Get(ctx, key) })
		c.batched = true
		m.expectRead(t, c)
		m.checkBatches(t)
	}
}

// seeBatches gives each key of each new call to the load that waits for it.
func (m *machine) seeBatches(t *rapid.T) {
	for _, b := range m.batches.take() {
		require.LessOrEqual(t, len(b.keys), m.opts.MaxBatch)
		for i, key := range b.keys {
			require.NotContains(t, b.keys[:i], key)
			require.Equal(t, machineClass(b.first.key), machineClass(key))
			found := slices.IndexFunc(m.loads, func(l *modelLoad) bool { return l.gathers() && l.personal && l.leader == b.first })
			if found >= 0 {
				require.Equal(t, []string{b.first.key}, b.keys)
			} else {
				found = slices.IndexFunc(m.loads, func(l *modelLoad) bool {
					return l.gathers() && !l.personal && l.key == key && (l.leader == nil) == b.first.decided
				})
			}
			require.NotEqual(t, -1, found, "%s should not be loaded", key)
			m.loads[found].batch, b.loads = b, append(b.loads, m.loads[found])
		}
	}
}

func (l *modelLoad) gathers() bool { return l.batched && l.batch == nil }

// checkBatches allows a load to wait only for a moment, and only behind another of its kind.
func (m *machine) checkBatches(t *rapid.T) {
	m.seeBatches(t)
	for _, l := range m.loads {
		if l.gathers() {
			require.False(t, l.personal || l.began < m.now, "the load of %s should have started", l.key)
			require.True(t, slices.ContainsFunc(m.loads, func(ahead *modelLoad) bool {
				return ahead.batch != nil && !ahead.personal && machineClass(ahead.key) == machineClass(l.key) && (ahead.leader == nil) == (l.leader == nil)
			}), "the load of %s waits for nothing", l.key)
		}
	}
}

func (m *machine) endBatch(t *rapid.T, b *heldBatch) {
	answer, byKey := batchAnswer{values: map[string]string{}}, xfetch.KeyErrors[string]{}
	allFail := rapid.IntRange(0, 3).Draw(t, "the call fails") == 3
	errs := make([]error, len(b.loads))
	for i, key := range b.keys {
		switch errs[i] = rapid.SampledFrom([]error{nil, nil, errDown, xfetch.ErrNotFound}).Draw(t, "error"); {
		case errs[i] == nil:
			answer.values[key] = m.newValue()
		case allFail:
			errs[i], answer.err = errDown, errDown
		case errs[i] == errDown: //nolint:errorlint // it was drawn bare
			byKey[key], answer.err = errDown, byKey
		}
	}
	b.answer <- answer
	synctest.Wait()
	for i, l := range b.loads {
		m.expectEnd(t, l, textResult{Value: answer.values[l.key]}, 0, errs[i])
	}
}

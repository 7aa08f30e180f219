package xfetch_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/xfetch"
)

// version names one load or one Set. A failed load's error is its version.
type version struct {
	id     int64
	tag    string
	failed bool
}

func (v version) Error() string { return fmt.Sprint("load ", v.id, " failed") }

type opKind int

const (
	opGet opKind = iota
	opLoad
	opSet
	opDelete
	opDeleteTag
)

type keyOp struct {
	kind    opKind
	version version // read, loaded or set
	tag     string
}

// register is the specification of one key. A load counts as a write at the moment
// it begins, since its result is what every reader gets from then on. So a reader
// that gets the result of a load begun before an invalidation breaks it, and so
// does a second load of a key that has a value or a load.
func register(evicts bool) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return version{} },
		Step: func(state, input, _ any) (bool, any) {
			held, op := state.(version), input.(keyOp)
			switch {
			case op.kind == opGet:
				return op.version == held, held
			case op.kind == opLoad:
				return evicts || held.id == 0 || held.failed, op.version
			case op.kind == opSet:
				return true, op.version
			case op.kind == opDelete || op.tag == held.tag:
				return true, version{}
			}
			return true, held
		},
	}
}

const historyKeys = 3

// history drives a cache from many goroutines, and records what each key saw.
type history struct {
	cache *xfetch.Cache[int, version]
	ticks atomic.Int64 // orders events, and numbers versions

	mu  sync.Mutex
	ops [historyKeys][]porcupine.Operation
}

func (h *history) record(began, ended int64, op keyOp, keys ...int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, key := range keys {
		h.ops[key] = append(h.ops[key], porcupine.Operation{Input: op, Call: began, Return: ended})
	}
}

// dawdle lets others run, in the same instant of fake time or a later one.
func dawdle(n int) {
	switch n % 4 {
	case 0:
		time.Sleep(time.Duration(n%3) * time.Millisecond)
	case 1:
		runtime.Gosched()
	}
}

func (h *history) step(ctx context.Context, random *rand.Rand) (err error) {
	key, tag, draw := random.IntN(historyKeys), fmt.Sprint(random.IntN(2)), random.IntN(1<<20)
	began := h.ticks.Add(1)
	switch n := random.IntN(20); {
	case n < 2:
		set := version{id: began}
		err = h.cache.Set(ctx, key, set)
		h.record(began, h.ticks.Add(1), keyOp{kind: opSet, version: set}, key)
	case n < 5:
		err = h.cache.Delete(ctx, key)
		h.record(began, h.ticks.Add(1), keyOp{kind: opDelete}, key)
	case n < 6:
		err = h.cache.Clear(ctx)
		h.record(began, h.ticks.Add(1), keyOp{kind: opDelete}, 0, 1, 2)
	case n < 9:
		err = h.cache.DeleteTag(ctx, tag)
		// It acts twice: on loads in flight, and then on entries. The second step may
		// drop a value loaded in between, which is as harmless as an eviction.
		h.record(began, h.ticks.Add(1), keyOp{kind: opDeleteTag, tag: tag}, 0, 1, 2, 0, 1, 2)
	default:
		var got version
		got, _, err = h.cache.Fetch(ctx, key, func(context.Context, int, *version) (xfetch.Result[version], error) {
			loaded := version{id: h.ticks.Add(1), tag: tag}
			if draw%5 == 0 {
				loaded.tag, loaded.failed = "", true
			}
			h.record(began, loaded.id, keyOp{kind: opLoad, version: loaded}, key)
			if dawdle(draw); loaded.failed {
				return xfetch.Result[version]{}, loaded
			}
			return xfetch.Result[version]{Value: loaded, Tags: []string{tag}}, nil
		})
		if errors.As(err, &got) {
			err = nil
		}
		h.record(began, h.ticks.Add(1), keyOp{kind: opGet, version: got}, key)
	}
	return err
}

func TestEachKeyIsLinearizable(t *testing.T) {
	seeds := uint64(60)
	if *long {
		seeds = 10_000
	}
	for seed := range seeds {
		evicts := seed%3 == 0
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			opts := xfetch.Options[int, version]{TTL: time.Hour}
			if evicts {
				opts.MaxEntries, opts.MaxConcurrentLoads = 1, 2
			}
			h := &history{cache: open(t, opts)}
			errs := make([]error, 5)
			var wg sync.WaitGroup
			for client := range errs {
				wg.Go(func() {
					random := rand.New(rand.NewPCG(seed, uint64(client)))
					for range 80 {
						errs[client] = errors.Join(errs[client], h.step(t.Context(), random))
						dawdle(random.IntN(12))
					}
				})
			}
			wg.Wait()
			require.NoError(t, errors.Join(errs...))
			for key, ops := range h.ops {
				require.True(t, porcupine.CheckOperations(register(evicts), ops), "key %d: %+v", key, ops)
			}
		})
	}
}

package codec_test

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/codec"
)

type gobCodec[T any] struct{}

func (gobCodec[T]) Marshal(v T) ([]byte, error) {
	var buf bytes.Buffer
	err := gob.NewEncoder(&buf).Encode(v)
	return buf.Bytes(), err
}

func (gobCodec[T]) Unmarshal(b []byte) (v T, err error) {
	err = gob.NewDecoder(bytes.NewReader(b)).Decode(&v)
	return v, err
}

func writing[T any](c codec.Codec[T], v T) error {
	f, err := codec.ValueFormat(c)
	if err == nil {
		_, err = f.Append(nil, &v)
	}
	return err
}

func asJSON[T any](v T) error { return writing(jsonCodec[T]{}, v) }
func asGob[T any](v T) error  { return writing(gobCodec[T]{}, v) }

// account marshals itself as go-redis asks, and is equal to any other with its ID.
type account struct {
	ID     int
	Banned bool `json:"-"`
	loaded bool
}

func (a account) MarshalBinary() ([]byte, error)  { return json.Marshal(a) }
func (a *account) UnmarshalBinary(b []byte) error { return json.Unmarshal(b, a) }
func (a account) Equal(other account) bool        { return a.ID == other.ID }

type guarded struct {
	mu    sync.RWMutex
	Name  string
	Roles map[string]bool `json:"-"`
	Hits  atomic.Int32
}

// utcCodec keeps only the instant.
type utcCodec struct{ jsonCodec[time.Time] }

func (utcCodec) Marshal(t time.Time) ([]byte, error) { return json.Marshal(t.UTC()) }

func TestChangedValuesAreRefusedByName(t *testing.T) {
	type row struct {
		Claims map[string]any
		Flag   *bool
		Name   string
		Rows   []row
		Keys   map[time.Time]int
		Err    error  `json:"-"`
		Hook   func() `json:"-"`
	}
	type clash struct {
		Base
		ID int
	}
	hit := &guarded{}
	hit.Hits.Add(1)
	for want, err := range map[string]error{
		"account.Banned would come back changed from codec_test.account.MarshalBinary": writing(nil, []account{{ID: 1}, {ID: 2, Banned: true}}),
		"account.Banned would come back changed from Options.Codec":                    asJSON(account{Banned: true}),

		"row.Claims[] would":    asJSON(row{Claims: map[string]any{"level": 1}}),
		"row.Rows[].Flag would": asGob(row{Rows: []row{{}, {Flag: new(false)}}}),
		"row.Name would":        asJSON(row{Name: "s3cret\xff"}),
		"row.Err would":         asJSON(row{Err: assert.AnError}),
		"row.Hook would":        asJSON(row{Hook: func() {}}),
		"row.Keys[] would":      asJSON(row{Keys: map[time.Time]int{time.Now(): 1}}),
		"row.Flag would":        asGob(row{Flag: new(false)}),
		"clash.Base.ID would":   asJSON(clash{Base{1}, 2}),
		"guarded.Roles[] would": asJSON(&guarded{Roles: map[string]bool{"s3cret": true}}),
		"guarded.Hits would":    asJSON(hit),
		"big.Float would":       asJSON(big.NewFloat(0.1)),
		"time.Time would":       writing[time.Time](utcCodec{}, time.Now().In(time.FixedZone("", 3600))),
		"url.URL.Path would":    writing(nil, url.URL{Scheme: "https", Host: "a", Path: "s3cret"}),
		"regexp.Regexp would":   writing(nil, regexp.MustCompilePOSIX("a|ab")),
	} {
		if assert.ErrorIs(t, err, codec.ErrChanged, want) {
			assert.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
	assert.ErrorContains(t, writing(nil, map[time.Time]int{time.Now(): 1}), "call UTC")
}

// family's links to parents are restored when it is read.
type family struct {
	Children []*family
	Parent   *family `json:"-"`
}

func (f *family) UnmarshalJSON(b []byte) error {
	type plain family
	err := json.Unmarshal(b, (*plain)(f))
	for _, child := range f.Children {
		child.Parent = f
	}
	return err
}

func TestValuesThatAreEqualInMeaningAreAccepted(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	type lazy struct {
		Name  string
		once  sync.Once
		upper string
	}
	memo := &lazy{Name: "a"}
	memo.once.Do(func() { memo.upper = "A" })
	root := &family{}
	root.Children = []*family{{Parent: root}, {Parent: root}}

	for i, err := range []error{
		asJSON([]time.Time{{}, time.Now(), time.Now().UTC(), time.Now().In(berlin)}),
		asGob([]time.Time{{}, time.Now(), time.Now().UTC(), time.Now().In(berlin)}),
		asJSON(struct {
			A []int          `json:",omitempty"`
			M map[string]int `json:",omitempty"`
		}{[]int{}, map[string]int{}}),
		asJSON([]json.RawMessage{nil, []byte(`{"a": "<b>"}`)}),
		asJSON(map[string]any{"a": []any{1.5, "b", nil, map[string]any{}}}),
		asJSON(net.IP{192, 0, 2, 1}),
		asJSON(map[netip.Addr]netip.Prefix{netip.MustParseAddr("fe80::1%eth0"): {}}),
		asJSON([]*big.Rat{new(big.Rat), big.NewRat(4, 2)}),
		asGob([]float64{math.NaN(), math.Copysign(0, -1)}),
		asJSON(account{ID: 1, loaded: true}),
		asJSON(&guarded{Name: "a"}),
		asJSON(memo),
		asJSON(root),
		writing(nil, regexp.MustCompile(`^a(b|c)*\d$`)),
		writing(nil, map[time.Time]time.Time{time.Now().UTC(): time.Now()}),
	} {
		assert.NoError(t, err, "value %d", i)
	}
}

func TestALockedValueIsRefusedWithoutWaiting(t *testing.T) {
	v := &guarded{}
	v.mu.Lock()
	assert.ErrorContains(t, asJSON(v), "guarded.mu")
	v.mu.Unlock()
	require.NoError(t, asJSON(v))
	assert.True(t, v.mu.TryLock(), "the lock was given back")
}

// counts is a map that its owner writes, and marshals, under a lock.
type counts = map[int]int

// busyValue encodes a value many times while its map is being written. A comparison
// that read the map without the lock would end the process.
func busyValue[T any](t *testing.T, v *T, lock sync.Locker, m counts, refusalsAllowed bool) {
	f, err := codec.ValueFormat[*T](lockingCodec[T]{lock, m})
	require.NoError(t, err)
	var (
		stop   atomic.Bool
		writer sync.WaitGroup
	)
	writer.Go(func() {
		for i := 0; !stop.Load(); i++ {
			lock.Lock()
			m[i%64]++
			lock.Unlock()
		}
	})
	defer writer.Wait()
	defer stop.Store(true)
	for range 500 {
		if _, err := f.Append(nil, &v); !refusalsAllowed {
			require.NoError(t, err, "%T", v)
		}
	}
}

type lockingCodec[T any] struct {
	lock sync.Locker
	m    counts
}

func (c lockingCodec[T]) Marshal(*T) ([]byte, error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	return json.Marshal(map[string]counts{"M": c.m})
}

func (lockingCodec[T]) Unmarshal(b []byte) (*T, error) {
	v := new(T)
	return v, json.Unmarshal(b, v)
}

type semaphore chan struct{}

func (s semaphore) Lock()   { s <- struct{}{} }
func (s semaphore) Unlock() { <-s }

func TestWhatALockMayGuardIsNotReadWithoutIt(t *testing.T) {
	type (
		owner      struct{ mu sync.Mutex }
		unexported struct {
			mu *sync.Mutex
			m  counts
		}
		exported struct {
			mu *sync.Mutex
			M  counts
		}
		beside[Lock any] struct {
			lock Lock
			M    counts
		}
	)
	o, m, turn := &owner{}, counts{}, make(chan struct{}, 1)
	busyValue(t, &unexported{&o.mu, m}, &o.mu, m, false)
	busyValue(t, &struct{ m counts }{m}, &o.mu, m, false)
	busyValue(t, &exported{&o.mu, m}, &o.mu, m, true)
	busyValue(t, &beside[*owner]{o, m}, &o.mu, m, false)
	busyValue(t, &beside[sync.Locker]{&o.mu, m}, &o.mu, m, false)
	busyValue(t, &beside[chan struct{}]{turn, m}, semaphore(turn), m, false)
}

type byID struct{ jsonCodec[account] }

func (byID) Equal(a, b account) bool { return a.ID == b.ID && a.ID != 0 }

func TestACodecsEqualDecides(t *testing.T) {
	assert.NoError(t, writing[account](byID{}, account{ID: 1, Banned: true}))
	assert.ErrorIs(t, writing[account](byID{}, account{}), codec.ErrChanged)
}

func TestFloatsThatTextWouldRoundComeBackExactly(t *testing.T) {
	tenth := big.NewFloat(0.1)
	back := roundTrip(t, []*big.Float{tenth, nil, big.NewFloat(2)})
	assert.Zero(t, back[0].Cmp(tenth))
	assert.Nil(t, back[1])
	assert.Zero(t, back[2].Cmp(big.NewFloat(2)))
}

package recording

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/clock"
)

const opening = Magic + "1\n{}\n"

func decodeAll(file []byte) (events []Event, err error) {
	d, err := NewDecoder(bytes.NewReader(file))
	for err == nil {
		var e Event
		if err = d.Next(&e); err == nil {
			events = append(events, e)
		}
	}
	return events, err
}

var everyKind = []Event{
	{Kind: Held, Key: 0xab_cdef_0123, Age: time.Second, Took: time.Millisecond, Life: time.Minute, Stale: time.Hour},
	{Kind: Read, At: time.Microsecond, Key: 1},
	{Kind: Read, At: time.Microsecond, Key: 1, Thinning: maxThinning},
	{Kind: Loaded, At: time.Second, Key: 2, Took: time.Second, Life: time.Hour, Class: "a"},
	{Kind: NotKept, At: time.Second, Key: 2, Took: time.Second},
	{Kind: NotFound, At: time.Second, Key: 2, Took: time.Second, Life: time.Second, Class: "a"},
	{Kind: Set, At: time.Second, Key: 3, Life: time.Second},
	{Kind: Deleted, At: time.Second, Key: 3},
	{Kind: Dropped, At: time.Second, Key: 3},
	{Kind: Cleared, At: time.Second},
	{Kind: Sampled, At: time.Second, Count: 3},
	{Kind: Lost, At: time.Second, Count: 300},
	{Kind: Counted, At: time.Second, Totals: Totals{1, 2, 3, 4, 5}},
	{Kind: Read, At: time.Second, Key: 1, Thinning: 2, Pinned: true},
	{Kind: Unpinned, At: time.Second},
}

// These bytes are version 1, as its documentation has it. They must never change.
const everyKindEncoded = "\x01\x00\x23\x01\xef\xcd\xab\xc0\x84\x3d\xe8\x07\x80\x8e\xce\x1c\x80\xc8\xce\xb4\x0d" +
	"\x00\x01\x01\x00\x00\x00\x00" + "\x9e\x00\x01\x00\x00\x00\x00" + "\x0c\x00\x01a" +
	"\x02\xbf\x84\x3d\x02\x00\x00\x00\x00\xc0\x84\x3d\x80\xc8\xce\xb4\x0d\x00\x01" +
	"\x03\x00\x02\x00\x00\x00\x00\xc0\x84\x3d\x00" + "\x04\x00\x02\x00\x00\x00\x00\xc0\x84\x3d\xc0\x84\x3d\x00\x01" +
	"\x05\x00\x03\x00\x00\x00\x00\xc0\x84\x3d\x00" + "\x06\x00\x03\x00\x00\x00\x00" + "\x07\x00\x03\x00\x00\x00\x00" +
	"\x08\x00" + "\x09\x00\x03" + "\x0a\x00\xac\x02" + "\x0b\x00\x01\x02\x03\x04\x05" + "\xc2\x00\x01\x00\x00\x00\x00" + "\x0d\x00"

func TestTheFormat(t *testing.T) {
	var enc encoder
	var encoded []byte
	for _, e := range everyKind {
		encoded = enc.append(encoded, &e)
	}
	assert.Equal(t, []byte(everyKindEncoded), encoded)

	for end := range len(encoded) + 1 {
		events, err := decodeAll([]byte(opening + everyKindEncoded[:end]))
		require.True(t, errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF), err)
		assert.Equal(t, everyKind[:len(events)], append([]Event{}, events...))
		if end == len(encoded) {
			assert.Len(t, events, len(everyKind))
		}
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add([]byte(everyKindEncoded))
	f.Add([]byte(strings.Repeat("\x0c\x00\x00", 2*maxClasses)))
	f.Add([]byte(strings.Repeat("\x08\xff\xff\xff\xff\xff\xff\xff\xff\x7f", 4)))
	f.Fuzz(func(t *testing.T, damaged []byte) {
		events, _ := decodeAll(append([]byte(opening), damaged...))
		for _, e := range events {
			require.True(t, e.At >= 0 && e.At <= maxDuration && e.Kind <= Unpinned, "%+v", e)
		}
	})
}

// record runs traffic in a bubble, and writes what a recorder makes of it.
func record(t *testing.T, w io.Writer, traffic func(*Recorder, *clock.Stopwatch)) (lost uint64) {
	return recordUnder(t, Secret{16: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}, w, traffic)
}

func recordUnder(t *testing.T, secret Secret, w io.Writer, traffic func(*Recorder, *clock.Stopwatch)) (lost uint64) {
	watch := clock.Start(clock.Real{})
	r := New(Header{TTL: time.Minute}, secret, watch)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		traffic(r, watch)
	}()
	lost, err := r.Write(ctx, w, Cache{Held: func(func(uint64, Event) bool) {}, Totals: func() (Totals, error) { return Totals{}, nil }})
	require.NoError(t, err)
	return lost
}

// reads makes a million reads a second.
func reads(span time.Duration, next func() uint64) func(*Recorder, *clock.Stopwatch) {
	return func(r *Recorder, watch *clock.Stopwatch) {
		serial := uint64(0)
		for range span / time.Millisecond {
			now := watch.Now()
			for range 1000 {
				if hash := next() * 0x9e3779b97f4a7c15; r.Takes(hash) {
					serial++
					r.Read(hash, now, serial)
				}
			}
			time.Sleep(time.Millisecond)
		}
	}
}

func TestAMillionReadsASecondStayWithinTheBudget(t *testing.T) {
	const span = 15 * time.Second
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		next      func() uint64
		leastKeys int
	}{
		"one key":    {func() uint64 { return 7 }, 1},
		"hot keys":   {func() uint64 { return random.Uint64N(1000) }, 250},
		"cold keys":  {random.Uint64, 50_000},
		"half, half": {func() uint64 { return random.Uint64() >> (random.UintN(2) * 60) }, 25_000},
	} {
		synctest.Test(t, func(t *testing.T) {
			var file bytes.Buffer
			record(t, &file, reads(span, c.next))
			assert.Less(t, float64(file.Len()), 100e6/600*span.Seconds()+2*burstBytes, name)

			events, _ := decodeAll(file.Bytes())
			depth, keys := 0, map[ID]int{}
			for _, e := range events {
				if e.Kind == Sampled {
					depth = int(e.Count)
				}
			}
			for _, e := range events {
				if e.Kind == Read && e.Key.Depth() >= depth {
					keys[e.Key] += 1 << e.Thinning
				}
			}
			assert.GreaterOrEqual(t, len(keys), c.leastKeys, name)
			if name == "hot keys" {
				total := 0
				for _, n := range keys {
					total += n
				}
				assert.InEpsilon(t, 1000*span.Seconds(), total/len(keys), 0.05, "each key's reads add up")
			}
		})
	}
}

func TestThinningIsFairUnderAnySecret(t *testing.T) {
	const span = 3 * time.Second
	for _, secret := range []Secret{{}, {31: 0x40}, {24: 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}} {
		for _, keys := range []uint64{64, 89} { // read in turn, so that each has a regular series of counts
			synctest.Test(t, func(t *testing.T) {
				var file bytes.Buffer
				n := uint64(0)
				recordUnder(t, secret, &file, reads(span, func() uint64 { n++; return n % keys }))
				events, _ := decodeAll(file.Bytes())
				total := 0
				for _, e := range events {
					if e.Kind == Read {
						total += 1 << e.Thinning
					}
				}
				assert.InEpsilon(t, 1e6*span.Seconds(), total, 0.1, "%d keys under %x", keys, secret)
			})
		}
	}
}

func TestAllTheHottestKeysArePinned(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	hot, samples := new(hotKeys), make([]uint64, maxPins)
	for i := range samples {
		samples[i] = random.Uint64()
		for range readsPerWindow {
			hot.count(samples[i], 0)
		}
	}
	var p pins
	p.choose(hot, 0)
	for i, sample := range samples {
		assert.True(t, p.has(sample), "key %d", i)
	}
}

func TestWritesToHotKeysStayWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var file bytes.Buffer
		record(t, &file, func(r *Recorder, watch *clock.Stopwatch) {
			n := uint64(0)
			reads(3*time.Second, func() uint64 {
				if n++; n%4 == 0 {
					r.Note(n%100*0x9e3779b97f4a7c15, Event{Kind: Deleted})
				}
				return n % 100
			})(r, watch)
		})
		assert.Less(t, file.Len(), 4*burstBytes)
	})
}

type stalledWriter struct {
	bytes.Buffer
	stall time.Duration
}

func (w *stalledWriter) Write(p []byte) (int, error) {
	time.Sleep(w.stall)
	w.stall = 0
	return w.Buffer.Write(p)
}

func TestASlowWriterLosesEventsAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perSecond, seconds = 10_000, 90
		file := &stalledWriter{stall: 80 * time.Second}
		lost := record(t, file, func(r *Recorder, watch *clock.Stopwatch) {
			for i := range uint64(seconds * perSecond / 100) {
				for j := range uint64(100) {
					r.Read(100*i+j, watch.Now(), j)
				}
				time.Sleep(time.Second / (perSecond / 100))
			}
			assert.Equal(t, seconds*time.Second, time.Duration(watch.Now()), "no read waited")
		})

		events, _ := decodeAll(file.Bytes())
		kinds := map[Kind]uint64{}
		for _, e := range events {
			kinds[e.Kind] += max(1, e.Count)
		}
		assert.Positive(t, lost)
		assert.Equal(t, lost, kinds[Lost])
		assert.EqualValues(t, seconds*perSecond, kinds[Read]+lost)
	})
}

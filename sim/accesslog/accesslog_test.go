package accesslog

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eachSample(t *testing.T, test func(*testing.T, sample)) {
	for _, s := range samples {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}

func TestEveryFormat(t *testing.T) {
	hits := traffic(sampleLines+100, 40, 1250*time.Millisecond)
	eachSample(t, func(t *testing.T, s sample) {
		log := mustRead(t, s.text(hits), s.opts)
		assert.Equal(t, s.format, log.Format)
		assert.Zero(t, log.Skipped)
		assert.Empty(t, log.Notes)
		assert.Equal(t, len(hits)/10, log.OtherMethods)

		want := slices.DeleteFunc(slices.Clone(hits), func(h hit) bool { return h.method == "POST" })
		require.Len(t, log.Requests, len(want))
		for i, r := range log.Requests {
			h, at := want[i], log.Start.Add(r.At)
			if s.wholeSeconds {
				h.at, at = h.at.Truncate(time.Second), at.Truncate(time.Second)
			}
			if s.noLoad {
				h.load = 0
			}
			require.Equal(t, h.at, at)
			require.Equal(t, s.host+h.path, log.Keys[r.Key])
			require.Equal(t, h.load.Microseconds(), int64(r.LoadMicros))
		}
	})
}

func TestSameResultHoweverSaved(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		lines := s.lines(traffic(200, 7, 50*time.Millisecond))
		text := s.join(lines)
		want := mustRead(t, text, s.opts)

		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		for name, saved := range map[string]string{
			"shuffled":       s.join(lines),
			"CRLF":           strings.ReplaceAll(text, "\n", "\r\n"),
			"CR":             strings.ReplaceAll(text, "\n", "\r"),
			"blank lines":    strings.ReplaceAll(text, "\n", "\n \t\n"),
			"no last LF":     strings.TrimSuffix(text, "\n"),
			"BOM":            "\ufeff" + text,
			"UTF-16":         utf16,
			"leading NULs":   strings.Repeat("\x00", 5000) + text,
			"gzip":           gzipped(t, text),
			"joined gzips":   gzipped(t, s.join(lines[:90])) + gzipped(t, strings.Join(lines[90:], "\n")),
			"comment on top": "# exported\n" + text,
		} {
			assert.Equal(t, want, mustRead(t, saved, s.opts), name)
		}
	})
}

// A torn line is skipped or, if the cut spares every field, read as it was meant.
// It never harms another line.
func TestTornLines(t *testing.T) {
	hits := traffic(6, 100, 1250*time.Millisecond)
	eachSample(t, func(t *testing.T, s sample) {
		lines := s.lines(hits)
		whole, rest := mustRead(t, s.join(lines), s.opts), mustRead(t, s.join(lines[1:]), s.opts)
		for cut := 1; cut < len(lines[0]); cut += 5 {
			for _, torn := range []string{lines[0][:cut], lines[0][cut:]} {
				log := mustRead(t, s.join(append([]string{torn}, lines[1:]...)), s.opts)
				if log.Skipped == 0 {
					require.Len(t, log.Requests, len(whole.Requests), torn)
					require.Contains(t, log.Keys[0], hits[0].path, torn)
					continue
				}
				require.Equal(t, 1, log.Skipped, torn)
				require.Equal(t, 1+strings.Count(s.header, "\n"), log.FirstSkippedLine, torn)
				require.Equal(t, rest.Requests, log.Requests, torn)
			}
		}
	})
}

func TestCutAndRunTogetherLinesAreReported(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		lines := s.lines(traffic(9, 100, time.Second))
		lines[3], lines[6] = lines[3][:min(len(lines[3])/3, 60)], lines[6][:len(lines[6])/2]+lines[7]
		log := mustRead(t, s.join(lines), s.opts)
		if s.name != "common" { // in which the second line's start passes for a client's name
			assert.Equal(t, 2, log.Skipped)
		}
		assert.Equal(t, 4+strings.Count(s.header, "\n"), log.FirstSkippedLine)
		assert.NotEmpty(t, log.FirstSkippedReason)
	})
}

func TestDamagedGzip(t *testing.T) {
	zipped := gzipped(t, samples[0].text(traffic(5000, 5000, time.Second)))

	log := mustRead(t, zipped[:len(zipped)/2], Options{})
	assert.InDelta(t, 2250, len(log.Requests), 250)
	assert.Equal(t, 1, log.Skipped)
	assert.Equal(t, len(log.Requests)+log.OtherMethods+1, log.FirstSkippedLine)
	assert.Contains(t, strings.Join(log.Notes, ""), "cut short")

	wrongSum := []byte(zipped)
	wrongSum[len(wrongSum)-6]++
	for text, want := range map[string]string{string(wrongSum): "checksum", zipped[:5]: "gzip header", zipped[:12]: "ends early"} {
		_, err := Read(t.Context(), strings.NewReader(text), Options{})
		assert.ErrorContains(t, err, want)
	}
}

func TestWholeSecondsAreSpread(t *testing.T) {
	log := mustRead(t, samples[0].text(traffic(10_000, 1, 0)), Options{})
	var tenths [10]int
	for _, r := range log.Requests {
		tenths[log.Start.Add(r.At).Sub(noon)/(time.Second/10)]++
	}
	for _, n := range tenths {
		assert.InDelta(t, 900, n, 120)
	}
}

func TestAFewFineTimesDoNotStopTheSpreading(t *testing.T) {
	log := mustRead(t, "time,path\n1710504009.5,/a\n"+strings.Repeat("1710504000,/a\n", 9), Options{})
	assert.Positive(t, log.Requests[1].At)
}

func TestSparseLogHasNoWildTimes(t *testing.T) {
	for _, requests := range []int{3, 9} {
		assert.Zero(t, mustRead(t, samples[0].text(traffic(requests, 1, 48*time.Hour)), Options{}).Skipped)
	}
}

func TestMinutesAreSpread(t *testing.T) {
	log := mustRead(t, "time,method,path,rt\n"+strings.Repeat("3/15/2024 12:00,GET,/a,1.0\n", 100), Options{})
	assert.InDelta(t, 55, log.Requests[99].At.Seconds(), 5)
	assert.Contains(t, log.Notes[0], "within their minute")
}

func TestWildTimes(t *testing.T) {
	hits := traffic(300, 300, time.Second)
	hits[50].at, hits[20].at = time.Unix(0, 0), noon.AddDate(18, 0, 0)
	hits[70].at = noon.Add(3 * time.Hour) // a lull, not a fault
	log := mustRead(t, samples[0].text(hits), Options{})
	assert.Equal(t, 2, log.Skipped)
	assert.Equal(t, 21, log.FirstSkippedLine)
	assert.Equal(t, noon, log.Start.Truncate(time.Second))
	assert.Len(t, log.Requests, 268)
	assert.Len(t, log.Keys, 268)

	for i := 200; i < len(hits); i++ { // a second session is no outlier
		hits[i].at = hits[i].at.AddDate(0, 1, 0)
	}
	assert.Equal(t, 2, mustRead(t, samples[0].text(hits), Options{}).Skipped)
}

// endless repeats its text for ever.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestEndlessInputIsRefusedEarly(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("x", 4096): "line 1 is longer than the limit of 1 MiB",
		"no log here\n":           "no usable line in the first 2000",
		combinedLine(hit{noon, "GET", "/", 0}) + " 1234\n": "--duration-unit",
	} {
		var read int64
		_, err := Read(t.Context(), &endless{text: text}, Options{Progress: func(n int64) { read = n }})
		assert.ErrorContains(t, err, want)
		assert.Less(t, read, int64(4<<20))
	}
}

func TestLineLimit(t *testing.T) {
	in := newInput(t.Context(), &endless{text: strings.Repeat("\n", 4096)}, &totals{lines: MaxLines - 10})
	defer in.close()
	_, err := in.sample()
	assert.ErrorContains(t, err, "limit of 50 million lines")
}

func TestCancelWhileReaderBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		defer w.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := Read(ctx, r, Options{})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestCancelWhileReading(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Read(ctx, &endless{text: samples[0].text(traffic(100, 5, time.Second))}, Options{Progress: func(int64) { cancel() }})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestCancelWhileSorting(t *testing.T) {
	requests := make([]Request, 1<<18)
	for i := range requests {
		requests[i].At = time.Duration(i * 7919 % 10007)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	compared := 0
	err := sortRequests(ctx, requests, func(a, b Request) int { compared++; return byTime(a, b) })
	assert.ErrorIs(t, err, context.Canceled)
	assert.Less(t, compared, len(requests))
}

func TestReaderFailureIsNotAnEnd(t *testing.T) {
	text := samples[0].text(traffic(10, 5, time.Second))
	for _, failure := range []error{errors.New("disk failed"), io.ErrUnexpectedEOF} {
		_, err := Read(t.Context(), io.MultiReader(strings.NewReader(text), iotest.ErrReader(failure)), Options{})
		assert.ErrorIs(t, err, failure)
	}
}

func TestProgressCountsCompressedBytes(t *testing.T) {
	zipped := gzipped(t, samples[0].text(traffic(2*progressEveryLines, 5, time.Second)))
	var seen []int64
	mustRead(t, zipped, Options{Progress: func(n int64) { seen = append(seen, n) }})
	require.Len(t, seen, 3)
	assert.True(t, slices.IsSorted(seen))
	assert.EqualValues(t, len(zipped), seen[2])
}

func TestOtherMethodsDoNotHideSkippedLines(t *testing.T) {
	_, err := Read(t.Context(), strings.NewReader("time,method,path\n1700000000,POST,/a\n1700000001,G?T,/a\n1700000002,G?T,/b\n"), Options{})
	assert.ErrorContains(t, err, "2 lines were skipped; on line 3, the method is missing or damaged")
}

package accesslog

import (
	"bufio"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkRead reads 200,000 lines, at 1,000 a second over 50,000 keys. The
// target is 500,000 lines/s in every format.
func BenchmarkRead(b *testing.B) {
	const lines = 200_000
	hits := traffic(lines, 50_000, time.Millisecond)
	run := func(name string, opts Options, text func() string) {
		b.Run(name, func(b *testing.B) {
			text := text()
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				require.Len(b, mustRead(b, text, opts).Requests, lines/10*9)
			}
			b.ReportMetric(float64(lines*b.N)/b.Elapsed().Seconds(), "lines/s")
		})
	}
	for _, s := range samples {
		run(s.name, s.opts, func() string { return s.text(hits) })
	}
	run("combined-gzip", Options{}, func() string { return gzipped(b, samples[1].text(hits)) })
}

// BenchmarkTenMillion reads ten million lines, each with a key of its own of
// over 80 bytes. The target is 1 GiB; run it alone, as it reports the process's peak.
func BenchmarkTenMillion(b *testing.B) {
	const lines = 10_000_000
	for b.Loop() {
		r, w := io.Pipe()
		go func() {
			out := bufio.NewWriterSize(w, chunkBytes)
			var start, text []byte
			for i := range int64(lines) {
				if i%5000 == 0 {
					at := noon.Add(time.Duration(i/5000) * time.Second).Format(clfTime)
					start = fmt.Appendf(start[:0], `192.0.2.7 - - [%s] "GET /api/v2/catalogue/search?category=garden-furniture&sort=price&lang=en-GB&session=`, at)
				}
				text = strconv.AppendInt(append(text[:0], start...), i, 10)
				text = append(text, ` HTTP/1.1" 200 5120 "-" "`+agent+`" 0.012`+"\n"...)
				_, _ = out.Write(text) // Flush returns the error
			}
			w.CloseWithError(out.Flush())
		}()
		log, err := Read(b.Context(), r, Options{})
		require.NoError(b, err)
		require.Equal(b, lines, len(log.Keys))
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys>>20), "peak-MiB")
	b.ReportMetric(float64(lines*b.N)/b.Elapsed().Seconds(), "lines/s")
}

package proxy

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/internal/throttle"
)

// standardOutput is the name of the access log that is not a file.
const standardOutput = "-"

// accessLog writes a line of JSON for each request.
type accessLog struct {
	path     string
	warnings *throttle.Log

	mu   sync.Mutex
	out  io.Writer
	file *os.File // nil for standard output
}

// logLine is the format that docs/proxy.md gives, and "xfetch tune" reads.
type logLine struct {
	Time           time.Time `json:"time"`
	Client         string    `json:"client"`
	Method         string    `json:"method"`
	Host           string    `json:"host"`
	URI            string    `json:"uri"`
	Status         int       `json:"status"`
	Bytes          int64     `json:"bytes"`
	Duration       float64   `json:"duration_ms"`
	Outcome        string    `json:"outcome"`
	Reason         string    `json:"reason,omitempty"`
	Credential     string    `json:"credential,omitempty"`
	OriginStatus   int       `json:"origin_status,omitempty"`
	OriginDuration float64   `json:"origin_duration_ms,omitempty"`
	LoadDuration   float64   `json:"load_duration_ms,omitempty"`
}

// reopen opens the file by its name, which follows a rotation. If that fails,
// the old file stays in use.
func (l *accessLog) reopen() error {
	if l.path == standardOutput {
		return nil
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640) // a URL may hold a token
	if err != nil {
		return err
	}
	l.switchTo(file, file)
	return nil
}

func (l *accessLog) close() { l.switchTo(io.Discard, nil) }

func (l *accessLog) switchTo(out io.Writer, file *os.File) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		_ = l.file.Close() // each write has reported its own error
	}
	l.out, l.file = out, file
}

type logLineKey struct{}

// around logs the requests that next answers, also if it aborts them.
func (l *accessLog) around(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		line := &logLine{Time: time.Now(), Client: client, Method: r.Method, Host: r.Host, URI: r.RequestURI, Outcome: "refused"}
		if r.URL.IsAbs() {
			line.URI = r.URL.RequestURI()
		}
		defer l.write(line)
		next.ServeHTTP(&loggedWriter{w, line}, r.WithContext(context.WithValue(r.Context(), logLineKey{}, line)))
	})
}

// noteReport adds what the cache says of r to its line.
func noteReport(r *http.Request, report httpcache.Report) {
	if line, ok := r.Context().Value(logLineKey{}).(*logLine); ok {
		line.Outcome, line.Reason, line.Credential = report.Outcome.String(), report.Reason.String(), report.Credential
		line.OriginStatus, line.OriginDuration = report.OriginStatus, milliseconds(report.OriginTime)
		line.LoadDuration = milliseconds(report.LoadTime)
	}
}

func (l *accessLog) write(line *logLine) {
	line.Duration, line.Status = milliseconds(time.Since(line.Time)), cmp.Or(line.Status, http.StatusOK)
	l.mu.Lock()
	defer l.mu.Unlock()
	encoder := json.NewEncoder(l.out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(line); err != nil {
		l.warnings.Warn("cannot write the access log", slog.Any("error", err))
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// loggedWriter notes a response's status and size.
type loggedWriter struct {
	http.ResponseWriter
	line *logLine
}

func (w *loggedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *loggedWriter) WriteHeader(status int) {
	if w.line.Status == 0 && status >= http.StatusOK {
		w.line.Status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *loggedWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	w.line.Bytes += int64(n)
	return n, err
}

func (w *loggedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.line.Status = http.StatusSwitchingProtocols
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

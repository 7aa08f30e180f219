package gateway

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/xfetch"
)

const (
	defaultRecordSeconds, maxRecordSeconds = 600, 3600
	// lastBytesTimeout is how long a client may take over the end of a recording.
	lastBytesTimeout = time.Minute
)

// Record answers a request to an admin API with a recording, which ends early if the
// request's context does. If it returns any status but 200, it has written nothing.
func Record(w http.ResponseWriter, r *http.Request, cache *httpcache.Cache) (status int, text string) {
	seconds := defaultRecordSeconds
	for name, values := range r.URL.Query() {
		var err error
		if seconds, err = strconv.Atoi(values[0]); name != "seconds" || len(values) > 1 || err != nil || seconds < 1 || seconds > maxRecordSeconds {
			return http.StatusBadRequest, "Give seconds=N, from 1 to " + strconv.Itoa(maxRecordSeconds) + ", or nothing for ten minutes."
		}
	}
	span := time.Duration(seconds) * time.Second
	ctx, cancel := context.WithTimeout(r.Context(), span)
	defer cancel()
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(span + lastBytesTimeout)) // not every writer has one

	body := &download{w: w}
	switch err := cache.Record(ctx, body); {
	case body.begun:
		return http.StatusOK, "" // what has been sent can be replayed, however it ended
	case errors.Is(err, xfetch.ErrRecording):
		return http.StatusConflict, "Another recording is under way."
	}
	return http.StatusServiceUnavailable, "The cache is closed."
}

// download flushes each write, so that a client that is interrupted has all up to there.
type download struct {
	w     http.ResponseWriter
	begun bool
}

func (d *download) Write(p []byte) (int, error) {
	if h := d.w.Header(); !d.begun {
		d.begun = true
		h.Set("Content-Type", "application/octet-stream")
		h.Set("Content-Disposition", `attachment; filename="xfetch.rec"`)
		h.Set("Cache-Control", "no-store")
	}
	n, err := d.w.Write(p)
	_ = http.NewResponseController(d.w).Flush() // the next write reports a broken connection
	return n, err
}

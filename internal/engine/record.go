package engine

import (
	"context"
	"io"
	"log/slog"

	"github.com/xfetch/xfetch/internal/recording"
)

// Record writes a recording until ctx ends.
func (e *Engine[K, V]) Record(ctx context.Context, w io.Writer, header recording.Header) error {
	var agree func(recording.Secret) recording.Secret
	if e.Fleet != nil {
		agree = func(offer recording.Secret) recording.Secret { return e.Fleet.AgreeOnSecret(ctx, offer) }
	}
	lost, err := e.Core.Record(ctx, w, header, agree)
	if lost > 0 {
		e.Logger.Warn("xfetch: a recording lost events, because its writer was slow", slog.Uint64("events", lost))
	}
	return err
}

package catalog

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Listen applies the changes of every writer to the cache, until ctx ends. It has a connection
// of its own, which must not go through a pooler in transaction mode. A connection that
// goes silent is given up within two heartbeats.
func (p *Products) Listen(ctx context.Context, config *pgx.ConnConfig, heartbeat time.Duration) {
	for {
		err := p.listenOnce(ctx, config, heartbeat)
		if ctx.Err() != nil {
			return
		}
		slog.Warn("catalog: cannot hear of changes, so products are cached only briefly", "error", err)
		select {
		case <-time.After(heartbeat):
		case <-ctx.Done():
		}
	}
}

func (p *Products) listenOnce(ctx context.Context, config *pgx.ConnConfig, heartbeat time.Duration) (err error) {
	var conn *pgx.Conn
	if err := within(ctx, 10*heartbeat, func(ctx context.Context) (err error) {
		conn, err = pgx.ConnectConfig(ctx, config)
		return err
	}); err != nil {
		return err
	}
	defer func() {
		// PostgreSQL keeps no notification for a listener that is away. A shorter TTL also applies
		// to what is stored, and unlike reading past the cache, it still shares each key's load.
		err = errors.Join(err, p.cache.SetTTL(deafTTL), within(ctx, heartbeat, conn.Close))
	}()
	if err := within(ctx, heartbeat, func(ctx context.Context) error {
		_, err := conn.Exec(ctx, "listen products")
		return err
	}); err != nil {
		return err
	}
	// In this order: Clear covers the changes before LISTEN took effect, also for loads in flight.
	err = errors.Join(p.cache.Clear(ctx), p.cache.SetTTL(listeningTTL))
	for err == nil {
		err = within(ctx, heartbeat, func(ctx context.Context) error { return p.applyNext(ctx, conn) })
		if pgconn.Timeout(err) {
			err = within(ctx, heartbeat, conn.Ping) // a dead connection is as quiet as an idle one
		}
	}
	return err
}

func (p *Products) applyNext(ctx context.Context, conn *pgx.Conn) error {
	change, err := conn.WaitForNotification(ctx)
	if err != nil {
		return err
	}
	if id, err := strconv.ParseInt(change.Payload, 10, 64); err == nil {
		return p.cache.Delete(ctx, id)
	}
	return p.cache.Clear(ctx)
}

func within(ctx context.Context, limit time.Duration, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return do(ctx)
}

//go:build linux

package catalog

import (
	"context"
	_ "embed"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/postgres"
	"github.com/xfetch/xfetch/xfetch"
)

//go:embed schema.sql
var schema string

const heartbeat = 500 * time.Millisecond

// shop is a process with a cache. Its own writes, through exec, are those of another program.
type shop struct {
	*Products
	t *testing.T

	refuse, silence atomic.Bool // the listener's new connections; what it sends and hears
}

func open(t *testing.T, url string) *shop {
	pool, err := pgxpool.New(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	products, err := New(pool)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, products.Shutdown(context.Background())) })
	s := &shop{Products: products, t: t}
	s.exec("truncate products; insert into products values (1, 'teapot', 100)")
	return s
}

func (s *shop) exec(sql string) {
	_, err := s.pool.Exec(s.t.Context(), sql)
	require.NoError(s.t, err)
}

// cents is -1 for a product that is not found.
func (s *shop) cents(id int64) int64 {
	product, err := s.Get(s.t.Context(), id)
	if errors.Is(err, xfetch.ErrNotFound) {
		return -1
	}
	assert.NoError(s.t, err)
	return product.Cents
}

func (s *shop) until(what string, condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, 30*time.Second, 5*time.Millisecond, what)
}

func (s *shop) untilCents(id, want int64) {
	s.t.Helper()
	s.until("the change is seen", func() bool { return s.cents(id) == want })
}

// untilListening returns with the product cached for longer than the test lasts.
func (s *shop) untilListening(id int64) {
	s.t.Helper()
	s.until("the listener is connected", func() bool {
		s.cents(id)
		info, _ := s.cache.Inspect(id)
		return info.ExpiresIn > time.Minute
	})
}

// silenced is a connection through a firewall that has forgotten it.
type silenced struct {
	net.Conn
	silent *atomic.Bool
}

func (c silenced) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.silent.Load() {
			return n, err
		}
	}
}

func (s *shop) listen() {
	config := s.pool.Config().ConnConfig
	config.RuntimeParams["application_name"] = "listener"
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if s.refuse.Load() {
			return nil, errors.New("the test refuses")
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return silenced{conn, &s.silence}, err
	}
	var listener sync.WaitGroup
	listener.Go(func() { s.Listen(s.t.Context(), config, heartbeat) })
	s.t.Cleanup(listener.Wait)
	s.untilListening(1)
}

func TestBesidePostgreSQL(t *testing.T) {
	db, err := postgres.Start(schema)
	if errors.Is(err, postgres.ErrNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Stop()) })

	t.Run("a writer reads its own change, whatever is read meanwhile", func(t *testing.T) {
		s := open(t, db.URL)
		require.NoError(t, s.cache.SetTTL(listeningTTL))
		for cents := int64(101); cents <= 120; cents++ {
			require.NoError(t, s.Change(t.Context(), 1, func(tx pgx.Tx) error {
				_, err := tx.Exec(t.Context(), "update products set cents = $1 where id = 1", cents)
				// This is why to invalidate here would be of no use.
				require.NoError(t, s.cache.Delete(t.Context(), 1))
				require.Equal(t, cents-1, s.cents(1))
				return err
			}))
			require.Equal(t, cents, s.cents(1))
		}
	})
	t.Run("every kind of change by another program arrives", func(t *testing.T) {
		s := open(t, db.URL)
		s.listen()
		s.exec("update products set cents = 200")
		s.untilCents(1, 200)
		require.EqualValues(t, -1, s.cents(2))
		s.exec("update products set id = 2")
		s.untilCents(1, -1)
		s.untilCents(2, 200)
		s.untilListening(2)
		s.exec("delete from products")
		s.untilCents(2, -1)
		s.exec("insert into products values (3, 'cup', 300)")
		s.untilListening(3)
		s.exec("truncate products")
		s.untilCents(3, -1)
	})
	for name, drop := range map[string]func(*shop){
		"is closed": func(s *shop) {
			s.exec("select pg_terminate_backend(pid, 30000) from pg_stat_activity where application_name = 'listener'")
		},
		"goes silent": func(s *shop) { s.silence.Store(true) },
	} {
		t.Run("a change is seen after the connection "+name, func(t *testing.T) {
			s := open(t, db.URL)
			s.listen()
			s.refuse.Store(true)
			drop(s)
			s.exec("update products set cents = 200")
			s.untilCents(1, 200)

			s.exec("update products set cents = 300")
			s.silence.Store(false)
			s.refuse.Store(false)
			s.untilListening(1)
			require.EqualValues(t, 300, s.cents(1))
			s.exec("update products set cents = 400")
			s.untilCents(1, 400)
		})
	}
}

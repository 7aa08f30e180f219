// Package catalog is a recipe: a cache that stays right beside a PostgreSQL table, whoever
// writes to it. docs/database.md explains it, and its tests run it against a real server.
package catalog

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/xfetch/xfetch/xfetch"
)

const (
	// listeningTTL may be long, because every change is announced.
	listeningTTL = time.Hour
	// deafTTL is how out of date a value may be while no announcement can arrive.
	deafTTL = time.Second
)

// Product is a row of the table in schema.sql.
type Product struct {
	ID    int64
	Name  string
	Cents int64
}

// Products reads and writes the table. Run [Products.Listen] beside it.
type Products struct {
	pool  *pgxpool.Pool
	cache *xfetch.Cache[int64, Product]
}

// New takes a pool of the primary. A replica could give back the row that was just invalidated.
func New(pool *pgxpool.Pool) (_ *Products, err error) {
	p := &Products{pool: pool}
	p.cache, err = xfetch.New(xfetch.Options[int64, Product]{
		TTL:         deafTTL, // until Listen has connected
		NotFoundTTL: deafTTL, // always, since SetTTL does not shorten these
		LoadMany:    p.query,
		MaxBatch:    100,
	})
	return p, err
}

func (p *Products) query(ctx context.Context, ids []int64) (map[int64]Product, error) {
	rows, _ := p.pool.Query(ctx, "select id, name, cents from products where id = any($1)", ids) // rows has the error too
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Product])
	byID := make(map[int64]Product, len(found))
	for _, product := range found {
		byID[product.ID] = product
	}
	return byID, err
}

// Get returns a product, or xfetch.ErrNotFound.
func (p *Products) Get(ctx context.Context, id int64) (Product, error) { return p.cache.Get(ctx, id) }

// Change runs a transaction that writes one product. This process's next Get sees the change.
func (p *Products) Change(ctx context.Context, id int64, write func(pgx.Tx) error) error {
	err := pgx.BeginFunc(ctx, p.pool, write)
	// Only now: before the commit, a read would load the old row again. And after an error
	// too, since the commit may have succeeded and only its reply been lost.
	return errors.Join(err, p.cache.Delete(ctx, id))
}

// Shutdown waits for the queries that are running. Close the pool after it.
func (p *Products) Shutdown(ctx context.Context) error { return p.cache.Shutdown(ctx) }

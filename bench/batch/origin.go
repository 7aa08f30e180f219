//go:build linux

package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// tableRows is ten times what a cache holds. A run ends before it would read a row twice.
const tableRows = 1_000_000

var createTable = []string{
	fmt.Sprintf("create unlogged table users as select id::bigint, 'user ' || id as name from generate_series(0, %d) id", tableRows-1),
	"alter table users add primary key (id)", "vacuum analyze users",
}

// coldKey is the nth of all keys, in an order that scatters them over the table.
func coldKey(n int64) (_ int64, ok bool) { return n * 618_033 % tableRows, n < tableRows }

// origin is one node's pool, and what has been asked of it.
type origin struct {
	pool          *pgxpool.Pool
	queries, rows atomic.Int64
}

// connect returns once every connection is open and has prepared both queries.
func connect(url string) (*origin, error) {
	ctx := context.Background()
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(*poolSize)
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, selectOne, 0); err != nil {
			return err
		}
		_, err := conn.Exec(ctx, selectMany, []int64{0})
		return err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	for range *poolSize {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
	}
	return &origin{pool: pool}, nil
}

const (
	selectOne  = "select name from users where id = $1"
	selectMany = "select id, name from users where id = any($1)"
)

func (o *origin) one(ctx context.Context, id int64) (name string, err error) {
	o.queries.Add(1)
	o.rows.Add(1)
	err = o.pool.QueryRow(ctx, selectOne, id).Scan(&name)
	return name, err
}

func (o *origin) many(ctx context.Context, ids []int64) (map[int64]string, error) {
	o.queries.Add(1)
	o.rows.Add(int64(len(ids)))
	var id int64
	var name string
	names := make(map[int64]string, len(ids))
	rows, _ := o.pool.Query(ctx, selectMany, ids) // rows has the error too
	_, err := pgx.ForEachRow(rows, []any{&id, &name}, func() error {
		names[id] = name
		return nil
	})
	return names, err
}

// oneByAny is one, through the query of many.
func (o *origin) oneByAny(ctx context.Context, id int64) (string, error) {
	names, err := o.many(ctx, []int64{id})
	return names[id], err
}

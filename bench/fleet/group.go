//go:build linux

package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/xfetch/xfetch/internal/testrig/postgres"
	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

// group is the instances of one strategy.
type group []member

type member struct {
	cmd     *exec.Cmd
	orders  io.WriteCloser
	reports *json.Decoder
}

// start returns a group that is ready. It must be stopped, even with an error.
func (b *bench) start(instances int, strategy, query string, ttl time.Duration) (g group, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if b.postgres == nil {
		if b.postgres, err = postgres.Start(createTable, "vacuum analyze orders"); err != nil {
			return nil, err
		}
	}
	for i := range instances {
		m := member{cmd: exec.Command(self, "-instance")}
		m.cmd.Stderr = os.Stderr
		redistest.DieWithParent(m.cmd)
		if m.orders, err = m.cmd.StdinPipe(); err != nil {
			return g, err
		}
		out, err := m.cmd.StdoutPipe()
		if err != nil {
			return g, err
		}
		if err := m.cmd.Start(); err != nil {
			return g, err
		}
		m.reports = json.NewDecoder(out)
		g = append(g, m)
		if err := json.NewEncoder(m.orders).Encode(setup{strategy, b.redis.Addr, b.postgres.URL, query, ttl, i}); err != nil {
			return g, err
		}
		if err := m.reports.Decode(new(report)); err != nil {
			return g, err
		}
	}
	return g, nil
}

func (g group) stop() {
	for _, m := range g {
		_ = m.cmd.Process.Kill() // it may have failed already
		_ = m.cmd.Wait()
	}
}

// do gives an order, and adds up the reports in the order of the instances.
func (g group) do(o order) (total report, err error) {
	if o.At.IsZero() {
		o.At = time.Now().Add(time.Duration(len(g)) * 5 * time.Millisecond)
	}
	for _, m := range g {
		if err := json.NewEncoder(m.orders).Encode(o); err != nil {
			return total, err
		}
	}
	for _, m := range g {
		var r report
		if err := m.reports.Decode(&r); err != nil {
			return total, err
		}
		total.Reads, total.Queries = append(total.Reads, r.Reads...), append(total.Queries, r.Queries...)
		total.Hits, total.Waits = total.Hits+r.Hits, total.Waits+r.Waits
	}
	return total, nil
}

//go:build linux

// Package postgres starts a PostgreSQL server for a test or a benchmark. It uses no driver,
// which would be a requirement of every user of the main module.
package postgres

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

const nobody = 65534

// ErrNotInstalled is the error of Start on a machine without PostgreSQL.
var ErrNotInstalled = errors.New("PostgreSQL's initdb was not found")

// Server is a PostgreSQL on loopback, with its data in a temporary folder.
type Server struct {
	URL      string
	bin, dir string
	server   *exec.Cmd
}

// Start returns once the server has run the statements.
func Start(statements ...string) (_ *Server, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps it off PATH
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		return nil, ErrNotInstalled
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1]) // the other programs are beside the real one
	if err != nil {
		return nil, err
	}
	p := &Server{bin: filepath.Dir(initdb)}
	if p.dir, err = os.MkdirTemp("", "xfetch-postgres"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Stop())
		}
	}()
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 { // it refuses to run as root
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(p.dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	program := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(p.bin, name), append(args, "-D", p.dir)...)
		cmd.SysProcAttr, cmd.Dir = attr, p.dir
		return cmd
	}
	if out, err := program("initdb", "--no-sync", "--auth=trust", "--username=bench").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}
	port, err := redistest.FreePort()
	if err != nil {
		return nil, err
	}
	server := program("postgres", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", p.dir, "-F", "-N", "300",
		"-c", "max_parallel_workers_per_gather=0", "-c", "autovacuum=off")
	if err := server.Start(); err != nil {
		return nil, err
	}
	p.server, p.URL = server, fmt.Sprintf("postgres://bench@127.0.0.1:%d/postgres?sslmode=disable", port)
	return p, p.run(statements)
}

func (p *Server) run(statements []string) error {
	deadline := time.Now().Add(time.Minute)
	for exec.Command(filepath.Join(p.bin, "pg_isready"), "-d", p.URL).Run() != nil && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
	}
	args := []string{"--no-psqlrc", "-v", "ON_ERROR_STOP=1", "-d", p.URL, "-c", "select"}
	for _, statement := range statements {
		args = append(args, "-c", statement)
	}
	if out, err := exec.Command(filepath.Join(p.bin, "psql"), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("psql: %w\n%s", err, out)
	}
	return nil
}

// Stop ends the server and removes its data.
func (p *Server) Stop() (err error) {
	if p.server != nil {
		err = errors.Join(p.server.Process.Signal(syscall.SIGINT), p.server.Wait())
	}
	return errors.Join(err, os.RemoveAll(p.dir))
}

//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// rig is the origin, and a folder for the servers' files.
type rig struct {
	origin *origin
	server *httptest.Server
	dir    string
}

func newRig() (*rig, error) {
	dir, err := os.MkdirTemp(*workDir, "httpbench")
	if err != nil {
		return nil, err
	}
	o := new(origin)
	r := &rig{origin: o, server: httptest.NewServer(o), dir: dir}
	return r, os.Chmod(dir, 0o755) // nginx's workers may run as another user
}

func (r *rig) close() {
	r.server.Close()
	_ = os.RemoveAll(r.dir)
}

// contender is a server under test. Each runs as a process of its own.
type contender struct {
	name    string
	command func(address, origin, dir string) ([]string, error)
}

func goServer(name, kind string) contender {
	return contender{name, func(address, _, _ string) ([]string, error) {
		self, err := os.Executable()
		return []string{self, "-child", kind, "-listen", address}, err
	}}
}

func xfetchProxy(name string, flags ...string) contender {
	return contender{name, func(address, origin, _ string) ([]string, error) {
		return append([]string{*xfetchPath, "proxy", "--listen", address, "--origin", "http://" + origin}, flags...), nil
	}}
}

func (r *rig) proxyWithRules(name, rules string) (contender, error) {
	file := filepath.Join(r.dir, name+".rules")
	return xfetchProxy(name, "--config", file), os.WriteFile(file, []byte(rules), 0o644)
}

const caddyfile = `{
	admin off
	persist_config off
	auto_https off
	default_bind 127.0.0.1
	storage file_system %s
	log {
		level ERROR
	}
	%s
}
http://:%s {
	%s
	reverse_proxy %s
}
`

// caddy takes global options, and directives to go before reverse_proxy.
func caddy(name, global, site string) contender {
	return contender{name, func(address, origin, dir string) ([]string, error) {
		_, port, _ := net.SplitHostPort(address)
		config := filepath.Join(dir, "Caddyfile")
		return []string{*caddyPath, "run", "--config", config},
			os.WriteFile(config, fmt.Appendf(nil, caddyfile, dir, global, port, site, origin), 0o644)
	}}
}

// earlyRefresh has Varnish treat the last quarter of a lifetime as grace. It then
// refreshes in the background, and serves nothing that has expired.
const earlyRefresh = `sub vcl_backend_response { set beresp.grace = beresp.ttl / 4; set beresp.ttl = beresp.ttl - beresp.grace; }`

// varnish takes its default grace in seconds, attributes of the backend, and more VCL.
func varnish(name, grace, backend, vcl string) contender {
	return contender{name, func(address, origin, dir string) ([]string, error) {
		config := filepath.Join(dir, "default.vcl")
		return []string{
			"varnishd", "-F", "-j", "none", "-T", "none", "-n", dir, "-a", address, "-f", config,
			"-s", "malloc,256m", "-p", "default_grace=" + grace,
		}, os.WriteFile(config, fmt.Appendf(nil, "vcl 4.1;\nbackend origin { .host = %q; %s }\n%s\n", origin, backend, vcl), 0o644)
	}}
}

const nginxConfig = `daemon off;
worker_processes auto;
pid nginx.pid;
events { worker_connections 4096; }
http {
	access_log off;
	sendfile on;
	tcp_nopush on;
	open_file_cache max=100;
	keepalive_requests 100000000;
	client_body_temp_path body; proxy_temp_path proxy;
	fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	proxy_cache_path cache keys_zone=cache:128m use_temp_path=off;
	map $args $is_private { private 1; }
	upstream origin { zone origin 64k; server %s %s; keepalive 64; }
	server {
		listen %s;
		location / {
			proxy_pass http://origin;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_set_header Host $http_host;
			proxy_cache cache;
			proxy_cache_lock on;
			%s
		}
	}
}
`

// nginx takes parameters of the upstream server, and directives of the location.
func nginx(name, upstream, location string) contender {
	return contender{name, func(address, origin, dir string) ([]string, error) {
		config := filepath.Join(dir, "nginx.conf")
		return []string{"nginx", "-p", dir, "-e", "stderr", "-c", config},
			os.WriteFile(config, fmt.Appendf(nil, nginxConfig, origin, upstream, address, location), 0o644)
	}}
}

// running is a contender's process.
type running struct {
	url  string
	pid  int
	stop func()
}

// start returns once c accepts connections.
func (r *rig) start(ctx context.Context, c contender, origin *httptest.Server) (*running, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := free.Addr().String()
	_ = free.Close()
	dir := filepath.Join(r.dir, fmt.Sprint(free.Addr().(*net.TCPAddr).Port))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	args, err := c.command(address, origin.Listener.Addr().String(), dir)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	var output bytes.Buffer
	process := exec.CommandContext(ctx, args[0], args[1:]...)
	process.Stdout, process.Stderr = &output, &output
	process.Cancel = func() error { return process.Process.Signal(syscall.SIGTERM) }
	process.WaitDelay = 5 * time.Second
	stop := func() { cancel(); _ = process.Wait() }
	if err := process.Start(); err != nil {
		cancel()
		return nil, err
	}
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return &running{"http://" + address, process.Process.Pid, stop}, nil
		}
	}
	stop()
	return nil, fmt.Errorf("%s did not start:\n%s", c.name, &output)
}

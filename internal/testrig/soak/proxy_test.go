//go:build unix

package soak_test

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/testrig/redistest"
)

// gcPercent is the proxy's own. Setting it leaves out the proxy's floor under the
// heap, so that collections are frequent and their goal follows the live heap.
const gcPercent = 50

// proxy is one place in the fleet, which a new process takes after a kill.
type proxy struct {
	command []string
	dir     string // for its files
	ready   string // what it logs once it serves
	at      address
	cmd     *exec.Cmd
	address atomic.Pointer[address] // nil while it is dead
}

type address struct{ listen, metrics, purge string }

// The limits are small enough to be reached.
const loadTimeout, originTimeout = "4s", "5s"

// newProxy returns xfetch proxy for one origin, and Caddy for several.
func newProxy(t *testing.T, program, redisURL string, origins []*origin) *proxy {
	listen, admin := freeAddress(t), freeAddress(t)
	p := &proxy{dir: t.TempDir(), at: address{listen: "http://" + listen, metrics: "http://" + admin + "/metrics"}}
	maxBytes := fmt.Sprint(1+len(origins), "MiB")
	if len(origins) == 1 {
		p.ready, p.at.purge, p.command = "msg=serving", "http://"+admin+"/purge", []string{
			program, "proxy", "--origin", origins[0].url, "--redis", redisURL, "--namespace", "soak", "--listen", listen, "--admin", admin,
			"--max-bytes", maxBytes, "--load-timeout", loadTimeout, "--origin-timeout", originTimeout,
		}
		return p
	}
	config := fmt.Appendf(nil, caddyOptions, admin, p.dir, redisURL, maxBytes, loadTimeout)
	_, port, _ := strings.Cut(listen, ":")
	for _, o := range origins {
		config = fmt.Appendf(config, caddySite, hostOf(o.number), port, o.url, originTimeout)
	}
	path := filepath.Join(p.dir, "Caddyfile")
	require.NoError(t, os.WriteFile(path, config, 0o600))
	p.ready, p.at.purge, p.command = "serving initial configuration", "http://"+admin+"/xfetch/purge", []string{program, "run", "--config", path}
	return p
}

const caddyOptions = `{
	admin %s
	persist_config off
	storage file_system %q
	xfetch {
		namespace soak
		redis %s
		max_bytes %s
		load_timeout %s
	}
}
`

const caddySite = `http://%s:%s {
	bind 127.0.0.1
	xfetch
	reverse_proxy %s {
		transport http {
			response_header_timeout %s
		}
	}
}
`

func freeAddress(t *testing.T) string {
	port, err := redistest.FreePort()
	require.NoError(t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

func (p *proxy) logPath() string { return filepath.Join(p.dir, "log") }

func (p *proxy) start() error {
	log, err := os.OpenFile(p.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	earlier := len(p.log())
	p.cmd = exec.Command(p.command[0], p.command[1:]...)
	p.cmd.Env, p.cmd.Stderr = []string{fmt.Sprint("GOGC=", gcPercent), "HOME=" + p.dir}, log
	redistest.DieWithParent(p.cmd)
	if err := p.cmd.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if strings.Contains(p.log()[earlier:], p.ready) {
			p.address.Store(&p.at)
			return nil
		}
	}
	return fmt.Errorf("the proxy did not start:\n%s", p.log()[earlier:])
}

func (p *proxy) log() string {
	text, _ := os.ReadFile(p.logPath()) // the caller finds nothing in it
	return string(text)
}

// stop returns nil if the process exits with status 0.
func (p *proxy) stop(signal syscall.Signal) error {
	p.address.Store(nil)
	if p.cmd == nil || p.cmd.Process == nil {
		return nil
	}
	return errors.Join(p.cmd.Process.Signal(signal), p.cmd.Wait())
}

// metrics returns the proxy's metrics by name, without their labels.
func (p *proxy) metrics(client *http.Client) (map[string]float64, error) {
	at := p.address.Load()
	if at == nil {
		return nil, errors.New("the proxy is dead")
	}
	resp, err := client.Get(at.metrics)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	values := map[string]float64{}
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		series, value, _ := strings.Cut(lines.Text(), " ")
		name, _, _ := strings.Cut(series, "{")
		if number, err := strconv.ParseFloat(value, 64); err == nil {
			values[name] = number
		}
	}
	return values, lines.Err()
}

// Node holds some caches, and lets a test work them over HTTP. It is built against
// every release and the checkout, so it may use only what the first release
// documents. It prints its address, and exits when its standard input closes.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/xfetch/xfetch/redistier"
	"github.com/xfetch/xfetch/xfetch"
)

var (
	name      = flag.String("name", "", "marks what this node loads")
	redisAddr = flag.String("redis", "", "host:port of the shared tier, if any")

	loads atomic.Int64
)

// patience keeps a busy machine from looking like a fault of Redis.
const patience = 30 * time.Second

func main() {
	flag.Parse()
	serveCaches()
	servePages()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	log.Fatal(http.Serve(listener, nil))
}

// newMark tells one load from every other, on any node.
func newMark() string { return fmt.Sprint(*name, "-", loads.Add(1)) }

func remote(namespace string) xfetch.Remote {
	if *redisAddr == "" {
		return nil
	}
	client := redis.NewClient(&redis.Options{Addr: *redisAddr})
	return must(redistier.New(client, redistier.Options{Namespace: namespace, Timeout: patience, Lease: 3 * patience}))
}

type store interface {
	Save(io.Writer) error
	Restore(io.Reader) error
	Stats() xfetch.Stats
}

// serveStore adds what the cache and the HTTP cache have in common.
func serveStore(kind string, s store) {
	handle(kind+"/save", func(w io.Writer, _ *http.Request) error { return s.Save(w) })
	handle(kind+"/restore", func(_ io.Writer, r *http.Request) error { return s.Restore(r.Body) })
	handle(kind+"/subscribed", func(w io.Writer, _ *http.Request) error { return show(w, s.Stats().Remote.Subscribed) })
	handle(kind+"/bad", func(w io.Writer, _ *http.Request) error { return show(w, s.Stats().Remote.BadEntries) })
}

func handle(path string, do func(io.Writer, *http.Request) error) {
	http.HandleFunc("/"+path, func(w http.ResponseWriter, r *http.Request) {
		if err := do(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
}

func show(w io.Writer, v any) error {
	_, err := fmt.Fprintf(w, "%+v", v)
	return err
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

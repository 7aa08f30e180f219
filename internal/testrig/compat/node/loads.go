package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

// serveLoads adds reads whose loads are out of the ordinary.
func serveLoads[K comparable, V any](kind string, cache *xfetch.Cache[K, V], newKey func(string) K, newValue func(string) V) {
	fetch := func(id string, load func(*xfetch.Result[V]) error) any {
		value, _, err := cache.Fetch(context.Background(), newKey(id), func(context.Context, K, *V) (xfetch.Result[V], error) {
			r := xfetch.Result[V]{Value: newValue(newMark()), Tags: []string{"tag:" + id}}
			err := load(&r)
			return r, err
		})
		if err != nil {
			return "failed"
		}
		return value
	}
	handle(kind+"/brief", func(w io.Writer, r *http.Request) error {
		return show(w, fetch(id(r), func(r *xfetch.Result[V]) error {
			r.Expires, r.StaleIfError = time.Now().Add(50*time.Millisecond), time.Hour
			return nil
		}))
	})
	handle(kind+"/fail", func(w io.Writer, r *http.Request) error {
		return show(w, fetch(id(r), func(*xfetch.Result[V]) error { return errors.New("the origin is down") }))
	})
	handle(kind+"/reload", func(_ io.Writer, r *http.Request) error {
		_, err := cache.Reload(r.Context(), newKey(id(r)))
		return err
	})

	// A load runs from begin to end, one at a time.
	loading, proceed, result := make(chan struct{}), make(chan struct{}), make(chan any)
	handle(kind+"/begin", func(_ io.Writer, r *http.Request) error {
		go func(id string) {
			result <- fetch(id, func(*xfetch.Result[V]) error {
				loading <- struct{}{}
				<-proceed
				return nil
			})
		}(id(r))
		<-loading
		return nil
	})
	handle(kind+"/end", func(w io.Writer, _ *http.Request) error {
		proceed <- struct{}{}
		return show(w, <-result)
	})
}

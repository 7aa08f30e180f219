package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

type key struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id"`
}

type user struct {
	Mark    string         `json:"mark"`
	Banned  bool           `json:"banned"`
	Joined  time.Time      `json:"joined"`
	Limits  map[string]int `json:"limits,omitempty"`
	Addr    netip.Addr     `json:"addr"`
	Balance *big.Int       `json:"balance"`
}

func newUser(mark string) user {
	return user{
		Mark: mark, Banned: true, Joined: time.Unix(1e9, 5).UTC(), Limits: map[string]int{"rps": 3},
		Addr: netip.MustParseAddr("192.0.2.1"), Balance: new(big.Int).Lsh(big.NewInt(-3), 80),
	}
}

type jsonCodec[T any] struct{}

func (jsonCodec[T]) Marshal(v T) ([]byte, error) { return json.Marshal(v) }

func (jsonCodec[T]) Unmarshal(data []byte) (v T, err error) {
	err = json.Unmarshal(data, &v)
	return v, err
}

// sealed marshals itself.
type sealed[T any] struct{ Inner T }

func (s sealed[T]) MarshalBinary() ([]byte, error)     { return json.Marshal(s.Inner) }
func (s *sealed[T]) UnmarshalBinary(data []byte) error { return json.Unmarshal(data, &s.Inner) }

// document has a type to which Go 1.27 gives another name, and another way of printing.
type document struct{ Body json.RawMessage }

func (d document) String() string { return string(d.Body) }

func id(r *http.Request) string { return r.URL.Query().Get("id") }

func serveCaches() {
	type plain struct {
		Mark   string
		Joined time.Time
		Scores []float64
	}
	newKey := func(id string) key { return key{"acme", id} }
	serveCache("plain", xfetch.Options[string, plain]{},
		func(id string) string { return id },
		func(mark string) plain {
			return plain{mark, time.Unix(1e9, 5).In(time.FixedZone("NPT", 20700)), []float64{0.5}}
		})
	serveCache("struct", xfetch.Options[key, user]{}, newKey, newUser)
	serveCache("codec", xfetch.Options[key, user]{KeyCodec: jsonCodec[key]{}, Codec: jsonCodec[user]{}}, newKey, newUser)
	serveCache("methods", xfetch.Options[sealed[key], sealed[user]]{},
		func(id string) sealed[key] { return sealed[key]{newKey(id)} },
		func(mark string) sealed[user] { return sealed[user]{newUser(mark)} })
	serveCache("raw", xfetch.Options[string, document]{},
		func(id string) string { return id },
		func(mark string) document { return document{json.RawMessage(strconv.Quote(mark))} })
}

// serveCache serves a cache in which each key has the tag "tag:" and its ID, and the ID "none" has no value.
func serveCache[K comparable, V any](kind string, opts xfetch.Options[K, V], newKey func(string) K, newValue func(string) V) {
	opts.TTL, opts.NotFoundTTL, opts.Refresh, opts.Remote = time.Hour, time.Hour, xfetch.Never, remote(kind)
	opts.Load = func(context.Context, K) (V, error) { return newValue(newMark()), nil }
	cache := must(xfetch.New(opts))

	serveStore(kind, cache)
	handle(kind+"/get", func(w io.Writer, r *http.Request) error {
		wanted, loaded := id(r), false
		value, _, err := cache.Fetch(r.Context(), newKey(wanted), func(context.Context, K, *V) (xfetch.Result[V], error) {
			loaded = true
			if wanted == "none" {
				return xfetch.Result[V]{}, xfetch.ErrNotFound
			}
			return xfetch.Result[V]{Value: newValue(newMark()), Tags: []string{"tag:" + wanted}}, nil
		})
		switch {
		case errors.Is(err, xfetch.ErrNotFound) && loaded:
			return show(w, "loaded a not-found")
		case errors.Is(err, xfetch.ErrNotFound):
			return show(w, "remembered a not-found")
		}
		return errors.Join(err, show(w, value))
	})
	serveLoads(kind, cache, newKey, newValue)
	handle(kind+"/set", func(_ io.Writer, r *http.Request) error {
		return cache.Set(r.Context(), newKey(id(r)), newValue("set-by-"+*name))
	})
	handle(kind+"/delete", func(_ io.Writer, r *http.Request) error { return cache.Delete(r.Context(), newKey(id(r))) })
	handle(kind+"/deletetag", func(_ io.Writer, r *http.Request) error { return cache.DeleteTag(r.Context(), "tag:"+id(r)) })
	handle(kind+"/clear", func(_ io.Writer, r *http.Request) error { return cache.Clear(r.Context()) })
}

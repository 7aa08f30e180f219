package xfetch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

// snapshotToFile replaces the file only once the new snapshot is whole.
func snapshotToFile[K comparable, V any](cache *xfetch.Cache[K, V], path string) error {
	file, err := os.CreateTemp(filepath.Dir(path), "snapshot-*") // readable only by its owner
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(cache.Save(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func snapshotFromFile[K comparable, V any](cache *xfetch.Cache[K, V], path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the first start
	} else if err != nil {
		return err
	}
	defer file.Close()
	return cache.Restore(file)
}

// A process restores before it serves, and saves before it closes the cache.
func ExampleCache_Save() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "users.snapshot")

	for range 2 {
		cache, err := xfetch.New(xfetch.Options[int, string]{
			TTL: time.Hour,
			Load: func(_ context.Context, id int) (string, error) {
				fmt.Println("loading user", id)
				return "Ada", nil
			},
		})
		if err != nil {
			log.Fatal(err)
		}
		if err := snapshotFromFile(cache, path); err != nil {
			log.Print("starting cold: ", err)
		}

		fmt.Println(cache.Get(context.Background(), 7))

		if err := snapshotToFile(cache, path); err != nil {
			log.Print(err)
		}
		cache.Close()
	}
	// Output:
	// loading user 7
	// Ada <nil>
	// Ada <nil>
}

// A damaged snapshot leaves the cache as it was, so the process can start cold.
func ExampleCache_Restore() {
	cache, err := xfetch.New(xfetch.Options[int, string]{TTL: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	var snapshot bytes.Buffer
	if err := cache.Save(&snapshot); err != nil {
		log.Fatal(err)
	}
	snapshot.Truncate(30)
	fmt.Println(cache.Restore(&snapshot))
	// Output:
	// xfetch: cannot restore: the snapshot is truncated, or a length in it is corrupt: it ends after 30 bytes
}

type snapshotJSON[T any] struct{}

func (snapshotJSON[T]) Marshal(v T) ([]byte, error) { return json.Marshal(v) }

func (snapshotJSON[T]) Unmarshal(data []byte) (v T, err error) {
	err = json.Unmarshal(data, &v)
	return v, err
}

// Claims that were parsed from JSON survive JSON, though not msgpack.
func ExampleCodec() {
	type Session struct{ Claims map[string]any }

	for _, codec := range []xfetch.Codec[Session]{nil, snapshotJSON[Session]{}} {
		cache, err := xfetch.New(xfetch.Options[string, Session]{TTL: time.Hour, Codec: codec})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(cache.Save(new(bytes.Buffer)))
		cache.Close()
	}
	// Output:
	// xfetch: cannot save: the value type xfetch_test.Session would not survive msgpack: xfetch_test.Session.Claims[] is an interface, so it would come back as another type; change the type, or set Options.Codec
	// <nil>
}

package xfetch_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/xfetch/xfetch/clock"
	"github.com/xfetch/xfetch/xfetch"
)

func Example() {
	cache, err := xfetch.New(xfetch.Options[string, string]{
		TTL: time.Minute,
		Load: func(ctx context.Context, region string) (string, error) {
			fmt.Println("loading", region)
			return strings.ToUpper(region), nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	for range 2 {
		fmt.Println(cache.Get(context.Background(), "eu-west"))
	}
	// Output:
	// loading eu-west
	// EU-WEST <nil>
	// EU-WEST <nil>
}

// A token lives as long as its issuer says, and not for the cache's TTL.
func ExampleCache_Fetch() {
	fake := clock.NewFake(time.Now())
	cache, err := xfetch.New(xfetch.Options[string, string]{TTL: time.Minute, Clock: fake})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	issueToken := func(ctx context.Context, audience string, old *string) (xfetch.Result[string], error) {
		return xfetch.Result[string]{Value: "token for " + audience, Expires: fake.Now().Add(time.Hour)}, nil
	}
	for range 2 {
		token, info, err := cache.Fetch(context.Background(), "billing", issueToken)
		fmt.Println(token, "from", info.Source, "aged", info.Age, err)
		fake.Advance(10 * time.Minute)
	}
	// Output:
	// token for billing from loader aged 0s <nil>
	// token for billing from memory aged 10m0s <nil>
}

// Keep holds an expired value for the next loader, which may find it unchanged.
func ExampleCache_Fetch_revalidate() {
	type document struct{ etag, body string }
	fake := clock.NewFake(time.Now())
	cache, err := xfetch.New(xfetch.Options[string, document]{TTL: time.Minute, Clock: fake})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	download := func(ctx context.Context, path string, old *document) (xfetch.Result[document], error) {
		if old != nil && old.etag == "v1" {
			fmt.Println("not modified")
			return xfetch.Result[document]{Value: *old, Keep: time.Hour}, nil
		}
		fmt.Println("downloading")
		return xfetch.Result[document]{Value: document{"v1", "terms"}, Keep: time.Hour}, nil
	}
	for range 2 {
		doc, _, err := cache.Fetch(context.Background(), "/terms", download)
		fmt.Println(doc.body, err)
		fake.Advance(10 * time.Minute)
	}
	// Output:
	// downloading
	// terms <nil>
	// not modified
	// terms <nil>
}

func ExampleCache_DeleteTag() {
	ctx := context.Background()
	cache, err := xfetch.New(xfetch.Options[string, string]{TTL: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	loadPage := func(ctx context.Context, path string, _ *string) (xfetch.Result[string], error) {
		tenant, _, _ := strings.Cut(path, "/")
		return xfetch.Result[string]{Value: "page " + path, Tags: []string{"tenant:" + tenant}}, nil
	}
	for _, path := range []string{"north/home", "north/prices", "south/home"} {
		if _, _, err := cache.Fetch(ctx, path, loadPage); err != nil {
			log.Fatal(err)
		}
	}
	if err := cache.DeleteTag(ctx, "tenant:north"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cache.Len(), "left")
	// Output: 1 left
}

func ExampleCache_GetMany() {
	cache, err := xfetch.New(xfetch.Options[int, string]{
		TTL: time.Minute,
		LoadMany: func(ctx context.Context, ids []int) (map[int]string, error) {
			fmt.Println("loading", ids)
			products := map[int]string{}
			for _, id := range ids {
				if id != 404 {
					products[id] = fmt.Sprint("product-", id)
				}
			}
			return products, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	fmt.Println(cache.GetMany(context.Background(), []int{1, 2}))
	fmt.Println(cache.GetMany(context.Background(), []int{2, 3, 404}))
	// Output:
	// loading [1 2]
	// map[1:product-1 2:product-2] <nil>
	// loading [3 404]
	// map[2:product-2 3:product-3] <nil>
}

func ExampleCache_Reload() {
	ctx := context.Background()
	revision := 0
	cache, err := xfetch.New(xfetch.Options[string, int]{
		TTL:  time.Hour,
		Load: func(context.Context, string) (int, error) { revision++; return revision, nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	fmt.Println(cache.Get(ctx, "routes"))
	fmt.Println(cache.Reload(ctx, "routes"))
	fmt.Println(cache.Get(ctx, "routes"))
	// Output:
	// 1 <nil>
	// 2 <nil>
	// 2 <nil>
}

func Example_notFound() {
	cache, err := xfetch.New(xfetch.Options[int, string]{
		TTL:         time.Hour,
		NotFoundTTL: time.Minute,
		Load: func(ctx context.Context, id int) (string, error) {
			fmt.Println("querying")
			return "", xfetch.ErrNotFound // for sql.ErrNoRows, or a 404
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	for range 2 {
		_, err := cache.Get(context.Background(), 404)
		fmt.Println(errors.Is(err, xfetch.ErrNotFound))
	}
	// Output:
	// querying
	// true
	// true
}

// When the origin is slow, a caller takes the expired value after SoftTimeout.
func Example_softTimeout() {
	ctx := context.Background()
	cache, err := xfetch.New(xfetch.Options[string, string]{
		TTL:          time.Nanosecond,
		StaleIfError: time.Hour,
		SoftTimeout:  10 * time.Millisecond,
		Load: func(ctx context.Context, _ string) (string, error) {
			<-ctx.Done() // an origin that does not answer
			return "", ctx.Err()
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	if err := cache.Set(ctx, "rates", "the last known rates"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cache.Get(ctx, "rates"))
	// Output: the last known rates <nil>
}

func ExampleOptions_maxBatch() {
	names := map[int]string{1: "Ada", 2: "Grace"}
	users, _ := xfetch.New(xfetch.Options[int, string]{
		TTL:      time.Minute,
		MaxBatch: 100, // concurrent Gets share a query
		LoadMany: func(_ context.Context, ids []int) (map[int]string, error) {
			found, failed := map[int]string{}, xfetch.KeyErrors[int]{}
			for _, id := range ids {
				if id < 0 {
					failed[id] = errors.New("not a user ID") // the batch's other keys are unharmed
				} else if name, ok := names[id]; ok {
					found[id] = name
				}
			}
			return found, failed
		},
	})
	defer users.Close()

	var answers [3]string
	var requests sync.WaitGroup
	for i, id := range []int{1, -1, 3} {
		requests.Go(func() {
			name, err := users.Get(context.Background(), id)
			answers[i] = fmt.Sprintf("%q %v", name, err)
		})
	}
	requests.Wait()
	fmt.Println(strings.Join(answers[:], "\n"))
	// Output:
	// "Ada" <nil>
	// "" not a user ID
	// "" xfetch: not found
}

func ExampleOptions_loadResult() {
	published := []string{"old"}
	keySets, _ := xfetch.New(xfetch.Options[string, []string]{
		TTL: time.Minute, // for a result that names no expiry
		LoadResult: func(context.Context, string, *[]string) (xfetch.Result[[]string], error) {
			const maxAge = time.Hour // as the response's Cache-Control says
			return xfetch.Result[[]string]{Value: published, Expires: time.Now().Add(maxAge)}, nil
		},
	})
	defer keySets.Close()
	ctx := context.Background()

	fmt.Println(keySets.Get(ctx, "https://issuer.example"))
	published = []string{"old", "new"}
	time.Sleep(20 * time.Millisecond)
	// A token names a key ID that the set lacks.
	fmt.Println(keySets.ReloadIfOlder(ctx, "https://issuer.example", time.Millisecond))
	// Output:
	// [old] <nil>
	// [old new] <nil>
}

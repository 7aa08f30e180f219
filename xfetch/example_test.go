package xfetch_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

func Example() {
	cache, err := xfetch.New(xfetch.Options[string, string]{
		TTL: time.Minute,
		Load: func(ctx context.Context, id string) (string, error) {
			fmt.Println("loading", id)
			return strings.ToUpper(id), nil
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

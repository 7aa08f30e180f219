package httpcache_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/xfetch/xfetch/httpcache"
)

func ExampleNewHandler() {
	router := http.NewServeMux()
	router.HandleFunc("GET /products/{id}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("rendering product", r.PathValue("id"))
		w.Header().Set("Cache-Control", "max-age=600")
		w.Header().Set("Cache-Tag", "products")
	})
	cached, err := httpcache.NewHandler(router, httpcache.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer cached.Close()

	get := func() { cached.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/products/42", nil)) }
	get()
	get()
	fmt.Println("purged, with error", cached.PurgeTag(context.Background(), "products"))
	get()
	// Output:
	// rendering product 42
	// purged, with error <nil>
	// rendering product 42
}

func ExampleNewTransport() {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("asked by", r.Header.Get("Authorization"))
		w.Header().Set("Cache-Control", "private, max-age=600")
	}))
	defer origin.Close()

	// With UserKey, each token has entries of its own.
	transport, err := httpcache.NewTransport(origin.Client().Transport, httpcache.Options{
		UserKey: func(r *http.Request) string { return r.Header.Get("Authorization") },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	for _, token := range []string{"alice", "bob", "alice", "bob"} {
		request, _ := http.NewRequest("GET", origin.URL, nil)
		request.Header.Set("Authorization", token)
		response, err := client.Do(request)
		if err != nil {
			log.Fatal(err)
		}
		response.Body.Close()
	}
	// Output:
	// asked by alice
	// asked by bob
}

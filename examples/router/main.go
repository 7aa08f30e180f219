// Router shows where the HTTP cache goes: around the whole router, and inside
// the authentication that must run on every request.
//
//	go run ./examples/router
//	curl -i -H 'Authorization: Bearer demo' http://127.0.0.1:8080/products/42
package main

import (
	"crypto/subtle"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/xfetch/xfetch/httpcache"
)

func main() { log.Fatal(run()) }

func run() error {
	router := chi.NewRouter() // or a gin.Engine, an echo.Echo, an http.ServeMux
	router.Get("/products/{id}", product)

	cached, err := httpcache.NewHandler(router, httpcache.Options{})
	if err != nil {
		return err
	}
	defer cached.Close()

	// Middleware inside the router runs only when the router does, so not on a hit.
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: authenticate(cached), ReadHeaderTimeout: 10 * time.Second}
	log.Print("serving on http://", server.Addr)
	return server.ListenAndServe()
}

func product(w http.ResponseWriter, r *http.Request) {
	// Without "public", a response to a request with credentials is not stored.
	w.Header().Set("Cache-Control", "public, max-age=10")
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "product %s, as of %s\n", chi.URLParam(r, "id"), time.Now().Format(time.TimeOnly))
}

func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer demo")) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "unauthorized", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

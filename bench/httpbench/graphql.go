//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"
	"time"
)

const graphQLRule = "rule {\npath /graphql\ngraphql\n}\n"

var graphQLReply = fmt.Appendf(nil, `{"data":{"shop":{"name":%q}}}`, strings.Repeat("x", 1<<10-29))

// graphQLRequest returns a request's body, whose query is of 1 KiB.
func graphQLRequest() string {
	query := "query Shop($id: ID!, $first: Int) { shop(id: $id) { name"
	for i := 0; len(query) < 1<<10; i++ {
		query += fmt.Sprintf("\n  shelf%d: products(first: $first) { id title price { amount currency } }", i)
	}
	body, _ := json.Marshal(map[string]any{"query": query + " } }", "operationName": "Shop", "variables": map[string]any{"id": "17", "first": 10}})
	return string(body)
}

// graphQLHits measures hits on a POST of a GraphQL query, beside hits on a GET with as large a response.
func (r *rig) graphQLHits(ctx context.Context) error {
	proxy, err := r.proxyWithRules("xfetch proxy", graphQLRule)
	if err != nil {
		return err
	}
	contenders := []contender{
		caddy("Caddy with xfetch", "", "xfetch {\n"+graphQLRule+"}"), proxy,
		caddy("Souin", "cache {\nallowed_http_verbs GET POST\n}", "cache"),
	}
	request := graphQLRequest()
	post := fmt.Sprintf("wrk.method, wrk.body, wrk.headers['Content-Type'] = 'POST', %q, 'application/json'", request)
	var names, urls, scripts []string
	for _, c := range contenders {
		server, err := r.start(ctx, c, r.server)
		if err != nil {
			return err
		}
		defer server.stop()
		if err := warmGraphQL(ctx, server.url, request); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		names = append(names, c.name+", GET", c.name+", GraphQL")
		urls, scripts = append(urls, server.url+"/1KiB", server.url+"/graphql"), append(scripts, "", post)
	}
	time.Sleep(100 * time.Millisecond) // a server may store after it has answered

	warmed := r.origin.requests.Load()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "body\tserver\thits/s (median)\tslowest turn\tfastest turn\tof a GET in Caddy\tof Souin's GraphQL")
	if err := takeTurns(table, "1KiB", names, func(i int) (wrkResult, error) { return r.wrk(ctx, urls[i], *turn, scripts[i]) }); err != nil {
		return err
	}
	if missed := r.origin.requests.Load() - warmed; missed > 0 {
		return fmt.Errorf("%d requests were not hits", missed)
	}
	return table.Flush()
}

func warmGraphQL(ctx context.Context, base, request string) error {
	if _, _, err := get(ctx, base+"/1KiB"); err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/graphql", strings.NewReader(request))
	if err != nil {
		return err
	}
	r.Header.Set("Content-Type", "application/json")
	resp, err := plainClient.Do(r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err != nil || !bytes.Equal(body, graphQLReply) {
		return fmt.Errorf("the query was not answered: %s (error: %w)", resp.Status, err)
	}
	return nil
}

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/xfetch/xfetch/xfetch"
)

// grant is a question for the auth service. The answer depends on both fields,
// so both are in the key.
type grant struct{ token, resource string }

// gateway guards resources with cached answers from an auth service.
type gateway struct {
	authURL string
	answers *xfetch.Cache[grant, bool]
}

func newGateway(authURL string) (*gateway, error) {
	g := &gateway{authURL: authURL}
	var err error
	g.answers, err = xfetch.New(xfetch.Options[grant, bool]{TTL: time.Minute, Load: g.askAuthService})
	return g, err
}

// askAuthService returns a refusal as a value, so that it is cached too. Only a
// failure to get an answer is an error.
func (g *gateway) askAuthService(ctx context.Context, key grant) (allowed bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, g.authURL+"/check?resource="+url.QueryEscape(key.resource), nil)
	if err != nil {
		return false, err
	}
	req.Header.Set("Authorization", "Bearer "+key.token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusForbidden {
		return false, fmt.Errorf("auth service answered %s", resp.Status)
	}
	return resp.StatusCode == http.StatusOK, nil
}

// forget is called once the auth service has changed its answer. No request that
// arrives afterwards gets the old one, even from a call that is under way.
func (g *gateway) forget(ctx context.Context, key grant) error { return g.answers.Delete(ctx, key) }

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch allowed, err := g.answers.Get(r.Context(), grant{bearerToken(r), r.URL.Path}); {
	case err != nil:
		http.Error(w, "cannot check permissions", http.StatusServiceUnavailable)
	case !allowed:
		http.Error(w, "forbidden", http.StatusForbidden)
	default:
		fmt.Fprintln(w, "welcome")
	}
}

func bearerToken(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

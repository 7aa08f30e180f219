package route_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/xfetch/xfetch/internal/route"
)

func TestEndpointsStayApart(t *testing.T) {
	for _, path := range []string{
		"/", "/search", "/healthz", "/robots.txt", "/sign-in", "/products/", "/api/getUser", "/api/v2/users", "/v1.1/search",
		"/en/pricing", "/pt-br/pricing", "/products/search", "/_next/image", "/chat/poll", "/wp-admin/admin-ajax.php", "/xmlrpc.php",
		"/wp-json/wp/v2/posts", "/.well-known/", "/商品", "/my account/",
	} {
		assert.Equal(t, path, route.Of(path))
	}
	assert.Equal(t, "/", route.Of(""))
}

func TestItemsOfAnEndpointAreOneRoute(t *testing.T) {
	for want, paths := range map[string][]string{
		"/products/*":                {"/products/17", "/products/shoes", "/products/red-shoes/", "/products/17/", "/products/17/red-shoes", "/products/1/2/3"},
		"/api/v2/users/*/orders":     {"/api/v2/users/17/orders", "/api/v2/users/ann@example.com/orders"},
		"/users/*/orders/*":          {"/users/17/orders/9", "/users/17/orders/first"},
		"/_next/static/*":            {"/_next/static/chunks/main.js", "/_next/static/css/3f2a/site"},
		"/en/wiki/*":                 {"/en/wiki/Paris"},
		"/my account/*":              {"/my account/orders"},
		"/reset/*/confirm":           {"/reset/kQzXwPbn/confirm", "/reset/qwhzkxnvbtrplmsdgfjcyaeiou/confirm", "/reset/qwhzkxnv/confirm", "/reset/192.0.2.1/confirm"},
		"/*":                         {"/17", "/a-long-title/", "/2024/03/hello", "/v20240301/a", "//", "/..", "*", `/"`, "/a\nb", "/\xff"},
		"/api/api/api/api/api/api/*": {strings.Repeat("/api", 1000)},
	} {
		for _, path := range paths {
			assert.Equal(t, want, route.Of(path), path)
		}
	}
}

func TestRouteMatchesItsPathAndIsSafeToPrint(t *testing.T) {
	segment := rapid.OneOf(rapid.SampledFrom([]string{"", "api", "v2", "en", "users", "17", "search", "a-b", "x.php"}), rapid.String())
	printable := regexp.MustCompile(`^[\pL\pM0-9/*._ -]{1,150}$`)
	rapid.Check(t, func(t *rapid.T) {
		path := "/" + strings.Join(rapid.SliceOf(segment).Draw(t, "segments"), "/")
		got := route.Of(path)
		assert.Regexp(t, printable, got)
		assert.Regexp(t, "(?s)^"+strings.ReplaceAll(regexp.QuoteMeta(got), `\*`, ".*")+"$", path)
	})
}

func TestKnownRouteAllocatesNothing(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(100, func() { route.Of("/api/v2/organisations/17/subscriptions/9/invoices") }))
}

func BenchmarkOf(b *testing.B) {
	for b.Loop() {
		route.Of("/api/v2/users/17/orders")
	}
}

package xfetchcaddy

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first generated site")
	siteCount = flag.Uint64("sites", 150, "how many sites to generate")
)

// generator writes sites as people do, and as they might.
type generator struct {
	*rand.Rand
	matchers int
	// plain is true while the site has nothing that keeps an upstream out of the cache.
	plain bool
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// matcher returns the name of a new matcher, and adds its definition to lines.
func (g *generator) matcher(lines *[]string) string {
	g.matchers++
	name := fmt.Sprint("@m", g.matchers)
	*lines = append(*lines, name+" "+pick(g,
		"path /a/*", "not path /b/*", "path */own", "path_regexp id ^/(a|b)/", "query v=1", "method GET",
		"header X-Team web", "not header X-Team *", "header_regexp id X-Country ^(f)", "header Cookie *admin*", "header X-Role admin",
		"client_ip 10.0.0.0/8", "not client_ip 10.0.0.0/8", "vars who 10.0.0.1", "vars {zone} eu", "vars {http.auth.user.id} ann",
		"`path('/a/*') && !client_ip('10.0.0.0/8')`", "`{header.X-Country} == 'jp'`", "file {;root FILES;try_files /{header.X-Lang}/page.html;}",
	))
	return name
}

// sometimes is matcher, or else one that matches all.
func (g *generator) sometimes(lines *[]string) string {
	if g.IntN(2) == 0 {
		return "*"
	}
	return g.matcher(lines)
}

func (g *generator) value() string {
	return pick(g, "fixed", "{client_ip}", "{header.X-Country}", "{header.X-Team}", "{cookie.session}", "{vars.who}", "{zone}",
		"{http.auth.user.id}", "{re.id.1}", "{path}", "{orig_uri}", "{host}", "{method}", "{rp.header.X-Role}", "{http.response.header.X-Note}")
}

func (g *generator) block(depth int) string {
	var lines []string
	for range g.IntN(5) {
		line := g.directive(&lines, depth)
		lines = append(lines, line)
	}
	if depth == 0 || g.IntN(2) == 0 {
		lines = append(lines, g.proxy())
	}
	return strings.Join(lines, ";")
}

func (g *generator) directive(lines *[]string, depth int) string {
	switch kind := g.IntN(17); {
	case kind < 4 && depth < 3:
		opening := pick(g, "handle", "route", "handle_path /a/*", "handle_path /b/*")
		if !strings.Contains(opening, " ") {
			opening += " " + g.sometimes(lines)
		}
		return opening + " {;" + pick(g, "", "", "", "xfetch;", "xfetch[ttl 1h];") + g.block(depth+1) + ";}"
	case kind < 6:
		return "request_header " + g.sometimes(lines) + " " + pick(g,
			"X-Who "+g.value(), "X-Who {client_ip}", "X-Debug on", "+X-Region "+g.value(), "-Authorization", "-Cookie", "-X-Country", "Host app.internal", "X-Role admin boss")
	case kind < 8:
		return "header " + g.sometimes(lines) + " " + pick(g, "X-Note {client_ip}", ">X-Note {header.X-Team}", "X-Frame-Options DENY", "X-Frame-Options SAMEORIGIN",
			"Cache-Control no-store", ">Cache-Control no-store", "?X-Origin none", "-Server", "Server hidden", "+Link </style.css>", "Set-Cookie seen=1", "Content-Type text/plain")
	case kind == 8:
		return "vars " + g.sometimes(lines) + " who " + pick(g, "{client_ip}", "{header.X-Team}", "somebody")
	case kind == 9:
		return "map " + pick(g, "{header.X-Country}", "{client_ip}") + " {zone} {;fr eu;10.0.0.1 eu;default far;}"
	case kind == 10:
		return pick(g, "rewrite %s /b{path}", "rewrite %s /{header.X-Country}{uri}", "rewrite %s {path}?by={client_ip}", "uri %s strip_prefix /a", "uri %s query -v")
	case kind == 11:
		return "basic_auth " + g.sometimes(lines) + " USERS"
	case kind == 12:
		return "forward_auth " + g.sometimes(lines) + " GUARD {;uri /;" + pick(g, "copy_headers X-Role", "copy_headers X-Role>X-Who", "method HEAD") + ";}"
	case kind == 13:
		return fmt.Sprintf(pick(g, "respond %s {client_ip} 403", "error %s 403", "redir %s /elsewhere"), g.matcher(lines))
	case kind == 14:
		return "encode " + pick(g, "gzip", "zstd gzip")
	case kind == 15:
		return pick(g, "templates", "invoke shared", "intercept {;@gone status 404;handle_response @gone {;respond {client_ip} 410;};}")
	}
	return strings.Replace(g.proxy(), "reverse_proxy", "reverse_proxy "+g.matcher(lines), 1)
}

func (g *generator) proxy() string {
	to, settings := pick(g, "BLUE", "BLUE", "GREEN"), ""
	switch g.IntN(14) {
	case 0, 1, 2:
		settings = "header_up " + pick(g, "X-Who ", "X-Region ", "+X-Role ") + g.value()
	case 3:
		settings = "header_down X-Told " + g.value()
	case 4:
		settings = pick(g, "rewrite /{header.X-Team}{uri}", "header_up Host {upstream_hostport}", "header_up -Cookie")
	case 5:
		to, settings = "BLUE GREEN", pick(g, "lb_policy first", "lb_policy uri_hash")
	case 6:
		to, settings, g.plain = "BLUE GREEN", pick(g, "lb_policy header X-Country {;fallback first;}", "lb_policy client_ip_hash"), false
	case 7:
		settings = "@gone status 404;handle_response @gone {;" + pick(g, "respond {client_ip}{rp.header.X-Origin}", "error 410", "reverse_proxy GREEN") + ";}"
	case 8:
		settings, g.plain = "handle_response {;@out not client_ip 10.0.0.0/8;respond @out 403;copy_response;}", false
	}
	return "reverse_proxy " + to + " {;" + settings + ";}"
}

func (g *generator) site() string {
	site := g.block(0)
	for strings.Contains(site, "%s") { // those of rewrites, which are defined for the whole site
		var lines []string
		name := g.sometimes(&lines)
		site = strings.Join(append(lines, strings.Replace(site, "%s", name, 1)), ";")
	}
	return "&(shared) {;" + g.proxy() + ";}SITES;http://PORT {;xfetch;" + site + pick(g, "", ";handle_errors {;respond {err.status_code}{vars.who};}") + ";}"
}

// Each site is loaded over the last, so it also meets all that the earlier ones have stored.
func TestGeneratedSitesAnswerAsWithoutTheCache(t *testing.T) {
	clients := [][]string{
		slices.Concat(outside, []string{"X-Country", "jp", "Accept-Encoding", "gzip"}),
		slices.Concat(inside, []string{"X-Country", "fr", "X-Team", "web", "X-Lang", "fr"}),
		slices.Concat(outside, []string{"X-Team", "sales", "Accept-Encoding", "gzip, zstd"}),
		slices.Concat(inside, ann, admin),
		slices.Concat(outside, bob, member, []string{"X-Country", "fr", "Accept-Encoding", "gzip"}),
	}
	tw, compared, hits := newTwins(t), 0, 0
	for seed := *firstSeed; seed < *firstSeed+*siteCount; seed++ {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), plain: true}
		tw.load(g.site())
		tw.written = fmt.Sprintf("of -seed %d\n%s", seed, tw.written)
		for range 3 {
			path := pick(g, "/a", "/b", "") + pick(g, "/page", "/big", "/big", "/own", "/missing") + pick(g, "", "", "?v=1")
			for _, i := range g.Perm(len(clients)) {
				first, _ := tw.agree("GET", path, clients[i]...)
				_, status := tw.agree("GET", path, clients[i]...)
				switch g.IntN(6) {
				case 0:
					if !strings.Contains(tw.written, "{method}") { // a stored GET answers a HEAD
						tw.agree("HEAD", path, clients[i]...)
					}
				case 1:
					tw.agree("GET", path, append([]string{"Range", "bytes=2-999"}, clients[i]...)...)
				case 2:
					tw.agree("GET", path, append([]string{"If-None-Match", first.Header.Get("ETag")}, clients[i]...)...)
				}
				if compared++; strings.Contains(status, "; hit") {
					hits++
				} else if g.plain && first.Status == http.StatusOK && first.Header.Get("X-Origin") != "" && !strings.Contains(path, "own") {
					require.Equal(t, "none", first.Header.Get("X-Origin"), "%s is no hit: %s, on the site %s", path, status, tw.written)
				}
			}
		}
	}
	t.Logf("%d of %d repeated requests were hits", hits, compared)
	assert.Greater(t, hits, compared/3)
}

package xfetchcaddy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	guest           []string
	ann, bob        = login("ann"), login("bob")
	member, admin   = []string{"Cookie", "session=member"}, []string{"Cookie", "session=admin"}
	inside, outside = []string{"X-Forwarded-For", "10.0.0.1"}, []string{"X-Forwarded-For", "192.0.2.1"}
)

func with(field string, values ...string) (clients [][]string) {
	for _, value := range values {
		clients = append(clients, []string{field, value})
	}
	return clients
}

func TestEachClientGetsWhatItWouldWithoutTheCache(t *testing.T) {
	const app = ";reverse_proxy BLUE"
	for name, c := range map[string]struct {
		site, path string
		clients    [][]string
		hits       int
	}{
		"basic_auth in a block": {"xfetch;handle /a {;basic_auth USERS;}" + app, "/a", [][]string{ann, guest, bob}, 3},
		"forward_auth by HEAD":  {"xfetch;handle {;forward_auth GUARD {;uri /;method HEAD;};}" + app, "/a", [][]string{member, guest}, 1},
		"forward_auth's headers": {
			"xfetch;forward_auth GUARD {;uri /;copy_headers X-Role;};request_header -Cookie" + app, "/a", [][]string{admin, member, guest}, 2,
		},
		"forward_auth's placeholders": {
			"xfetch;forward_auth GUARD {;uri /;}" + app + " {;header_up X-Role {rp.header.X-Role};}", "/a", [][]string{admin, member}, 2,
		},
		"a refusal by user": {
			"xfetch;basic_auth USERS;@other not path /users/{http.auth.user.id}/*;respond @other 403" + app, "/users/ann/a", [][]string{ann, bob}, 1,
		},
		"an expression on the stripped path": {
			"xfetch;handle_path /app/* {;@no `path('/admin/*') && !client_ip('10.0.0.0/8')`;respond @no 403" + app + ";}", "/app/admin/a", [][]string{inside, outside}, 1,
		},
		"a refusal by a variable": {
			"xfetch;handle {;vars who {client_ip};@no not vars who 10.0.0.1;respond @no 403" + app + ";}", "/a", [][]string{inside, outside}, 1,
		},
		"a check in handle_response": {
			"xfetch" + app + " {;handle_response {;@no not client_ip 10.0.0.0/8;respond @no 403;copy_response;};}", "/a", [][]string{inside, outside}, 0,
		},
		"a page made by handle_response": {
			"xfetch;header X-Set yes" + app + ` {;@s status 404;handle_response @s {;copy_response_headers {;include X-Origin;};respond "{client_ip} {rp.status_code}";};}`,
			"/missing", [][]string{inside, outside}, 0,
		},
		"a handle_response that does not match": {"xfetch" + app + " {;@s status 5xx;handle_response @s {;respond {client_ip};};}", "/a", [][]string{inside, outside}, 3},
		"replace_status":                        {"xfetch" + app + " {;@s status 404;replace_status @s 200;}", "/missing", [][]string{guest}, 1},
		"credentials swapped for a name": {
			"xfetch;basic_auth USERS;request_header -Authorization;request_header X-Who {http.auth.user.id}" + app, "/own", [][]string{ann, bob}, 0,
		},
		"two sites with one inner name": {
			"http://a.examplePORT {;xfetch;basic_auth USERS;request_header Host app.internal" + app + ";};http://b.examplePORT {;xfetch;request_header Host app.internal" + app + ";}",
			"/own", [][]string{append([]string{"Host", "a.example"}, ann...), {"Host", "b.example"}}, 1,
		},
		"header_up":   {"xfetch" + app + " {;header_up X-Region {header.X-Country};}", "/a", with("X-Country", "fr", "jp"), 2},
		"header_down": {"xfetch" + app + " {;header_down X-Client {client_ip};}", "/a", [][]string{inside, outside}, 2},
		"a field that is removed for some": {
			"xfetch;@out not client_ip 10.0.0.0/8;request_header @out -X-Deb*" + app, "/a", [][]string{append([]string{"X-Debug", "1"}, inside...), outside}, 2,
		},
		"an upstream from a map": {"xfetch;map {header.X-Team} {to} {;web GREEN;default BLUE;};reverse_proxy {to}", "/a", with("X-Team", "web", "sales"), 2},
		"lb_policy header":       {"xfetch;reverse_proxy BLUE GREEN {;lb_policy header X-Shard;}", "/a", with("X-Shard", "1", "2", "3", "4", "5", "6", "7", "8"), 0},
		"a root by header":       {"xfetch[ttl 1h];root FILES/{header.X-Lang};file_server", "/page.html", with("X-Lang", "en", "fr"), 0},
		"templates on files":     {"xfetch[ttl 1h];root FILES;handle {;templates;file_server;}", "/page.html", with("X-Lang", "en", "fr"), 0},
		"templates on an origin": {"xfetch[ttl 1h];handle {;templates" + app + ";}", "/a", with("X-Lang", "en", "fr"), 3},
		"X-Accel-Redirect": {
			"xfetch[default_ttl 1h]" + app + " {;@accel header X-Accel-Redirect *;handle_response @accel {;root FILES;rewrite {rp.header.X-Accel-Redirect};file_server;};}",
			"/link", [][]string{guest}, 0,
		},
		"a type for files": {"xfetch[ttl 1h];root FILES;header Content-Type text/plain;file_server", "/page.html", [][]string{guest}, 0},
		"preset fields":    {"xfetch;header Cache-Control no-store;header X-Frame-Options DENY;header Vary X-Lang" + app, "/a", [][]string{guest}, 1},
		"a forwarded host": {"xfetch" + app, "/a", with("X-Forwarded-Host", "a.example", "b.example"), 2},
	} {
		t.Run(name, func(t *testing.T) {
			tw := newTwins(t)
			tw.load(c.site)
			assert.Equal(t, c.hits, tw.visit(c.path, c.clients...))
		})
	}
}

func TestAReloadTakesEffectOnStoredPages(t *testing.T) {
	tw := newTwins(t)
	const site = "xfetch;handle /admin/* {;basic_auth USERS;};%s;reverse_proxy %s"
	tw.load(fmt.Sprintf(site, "", "BLUE"))
	for _, path := range []string{"/reports/a", "/secret", "/a"} {
		assert.Equal(t, 1, tw.visit(path, guest))
	}
	tw.load(fmt.Sprintf(site, "handle /reports/* {;basic_auth USERS;};respond /secret 403", "BLUE"))
	assert.Equal(t, []int{0, 0, 2}, []int{tw.visit("/reports/a", guest), tw.visit("/secret", guest), tw.visit("/a", guest)})
	tw.load(fmt.Sprintf(site, "", "GREEN"))
	assert.Equal(t, 1, tw.visit("/a", guest))
}

func TestAMatcherOnFilesRunsForAHit(t *testing.T) {
	tw := newTwins(t)
	tw.load("xfetch;root FILES;@m file /maintenance.on;respond @m 503;reverse_proxy BLUE")
	assert.Equal(t, 1, tw.visit("/a", guest))
	require.NoError(t, os.WriteFile(filepath.Join(tw.files, "maintenance.on"), nil, 0o600))
	got, _ := tw.agree("GET", "/a")
	assert.Equal(t, http.StatusServiceUnavailable, got.Status)
}

func TestAHitIsCompressedOnce(t *testing.T) {
	for site, remembered := range map[string]int{
		"xfetch;encode zstd gzip;reverse_proxy BLUE":                                      2,
		"route {;xfetch;encode gzip;reverse_proxy BLUE;}":                                 1,
		"xfetch;encode gzip;handle {;header -Server;reverse_proxy BLUE;}":                 1,
		"xfetch;encode gzip;handle {;header >Content-Type image/png;reverse_proxy BLUE;}": 0,
		"xfetch;encode gzip;header Cache-Control no-transform;reverse_proxy BLUE":         0,
		"xfetch;encode gzip;templates;reverse_proxy BLUE":                                 0,
	} {
		t.Run(site, func(t *testing.T) {
			tw := newTwins(t)
			tw.load(site)
			assert.Equal(t, 9, tw.visit("/big", with("Accept-Encoding", "gzip", "gzip, br, zstd", "br", "br, gzip;q=0.5", "gzip;q=0")...))
			got, _ := tw.agree("GET", "/big", "Accept-Encoding", "gzip")
			tw.agree("GET", "/big", "Accept-Encoding", "gzip", "If-None-Match", got.Header.Get("ETag"))
			tw.agree("GET", "/big", "Accept-Encoding", "gzip", "Range", "bytes=1-1000")
			tw.agree("HEAD", "/big", "Accept-Encoding", "gzip")
			stats := runningStore(t).compressed.Stats()
			assert.Equal(t, remembered, runningStore(t).compressed.Len())
			assert.EqualValues(t, remembered, stats.Misses)
		})
	}
}

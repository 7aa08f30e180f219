package gateway

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/xfetch/xfetch/httpcache"
)

var errUsage = errors.New("give url=URL, url=/PATH, tag=TAG or group=GROUP, each as often as needed and percent-encoded, or all=true; " +
	"host=HOST confines them to one site, and on a purge, soft=true keeps the responses for stale-if-error")

// readSelection parses r's form, which may have one more parameter, named extra. It refuses
// a target that looks as if it would match something, and would not.
func readSelection(r *http.Request, extra string) (s httpcache.Selection, _ error) {
	if r.ParseForm() != nil {
		return s, errUsage
	}
	if unread, _ := io.CopyN(io.Discard, r.Body, 1); unread > 0 {
		return s, errors.New("the body must be application/x-www-form-urlencoded")
	}
	form := r.Form
	s = httpcache.Selection{URLs: form["url"], Tags: form["tag"], Groups: form["group"], All: form.Has("all"), Host: form.Get("host")}
	switch {
	case len(s.URLs)+len(s.Tags)+len(s.Groups) == 0 && !s.All:
		return s, errUsage
	case len(form["host"]) > 1 || form.Has("host") && s.Host == "": // an unset variable must not widen a purge to every site
		return s, errors.New("give one host=, which is not empty")
	}
	for name, values := range form {
		for _, value := range values {
			if err := checkParameter(name, value, extra); err != nil {
				return s, err
			}
		}
	}
	return s, nil
}

func checkParameter(name, value, extra string) error {
	switch {
	case name == "url" && strings.HasSuffix(value, "?*"), (name == "tag" || name == "group") && strings.HasSuffix(value, "*"):
		return errors.New("the only wildcard is /* at the end of a path")
	case name == "url" && strings.ContainsAny(value, " \t"):
		return errors.New("a URL has no spaces; in a form, + is written %2B")
	case name == "tag" && strings.Contains(value, ","):
		return errors.New("give each tag its own tag=")
	case name == "group" && strings.HasPrefix(value, `"`):
		return errors.New("give each group its own group=, without quotes")
	case (name == "all" || name == "soft") && value != "true":
		return errUsage
	}
	switch name {
	case "url", "tag", "group", "host", "all", extra:
		return nil
	}
	return errUsage // most likely the rest of a URL that was not encoded
}

package accesslog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// mapColumns gives each role the column that the user or the dialect names, or
// else the best of the usual names whose values suit it.
func (n *namedFields) mapColumns(d dialect, opts *Options) error {
	given := opts.fields()
	for r, name := range given {
		n.index[r] = -1
		if usual, ok := d.fields[role(r)]; name == "" && ok {
			n.index[r] = n.exact(usual)
		} else if name != "" && name != none {
			if n.index[r] = n.named(name); n.index[r] < 0 {
				return fmt.Errorf("%s: the log has no field %q; it has %s", role(r).flag(), name, listColumns(n.columns))
			}
		}
	}
	if d.fallback != "" && given[roleDuration] == "" && n.index[roleDuration] < 0 {
		n.index[roleDuration], given[roleDuration] = n.exact(d.fallback), none
	}
	times := newTimeReader(opts)
	find := func(r role, suits func(column) bool) {
		if n.index[r] < 0 && given[r] != none {
			n.index[r] = n.best(r, suits)
		}
	}
	anything := func(column) bool { return true }
	holds := func(test func(string) bool) func(column) bool { return func(c column) bool { return c.mostly(test) } }

	find(roleTime, func(c column) bool { return c.mostly(times.reads) || c.mostly(isTimeOfDay) })
	find(roleTime, func(c column) bool { place, _ := rank(c.name, roleDuration); return place != 0 }) // for its error
	if i := n.index[roleTime]; i >= 0 && n.columns[i].mostly(isTimeOfDay) {
		find(roleDate, anything)
	}
	find(roleMethod, anything)
	// A request line is what the client sent, where nginx's uri is what a rewrite made of it.
	find(rolePath, holds(isRequestLine))
	find(rolePath, func(c column) bool { return c.mostly(hasSlash) && !c.mostly(isLogFile) })
	find(rolePath, func(c column) bool { return !c.mostly(isLogFile) })
	find(roleQuery, anything)
	find(roleStatus, holds(func(v string) bool { status, _, ok := readDecimal(v); return ok && status >= 100 && status <= 999 })) // pandas writes 200.0
	find(roleDuration, func(c column) bool {
		place, _ := rank(c.name, roleTime) // "request_time" can be either
		return place < 0 || !c.mostly(times.reads)
	})

	for _, r := range []role{roleTime, rolePath} {
		if n.index[r] < 0 {
			return fmt.Errorf("no usable line: no field is known to hold the %s; name it with %s; the log has %s", roleNames[r], r.flag(), listColumns(n.columns))
		}
	}
	path := n.columns[n.index[rolePath]]
	if path.holdsRoutes() && given[rolePath] == "" {
		return fmt.Errorf("the field %s holds route templates, which would make all of a route's pages one key: "+
			"log the request's own path, or name its field with --path-field; the log has %s", show(path.name), listColumns(n.columns))
	} else if path.holdsRoutes() {
		n.notes = append(n.notes, fmt.Sprintf("The field %s holds route templates, so each route is one key, and the hit ratio is overstated.", show(path.name)))
	}
	if n.index[roleHost] >= 0 || given[roleHost] == none {
		return nil
	}
	find(roleHost, column.filled)
	if i := n.index[roleHost]; i >= 0 && plainName(n.columns[i].name) == "host" {
		if err := n.judgeHost(n.columns[i]); err != nil {
			return err
		}
		find(roleHost, func(c column) bool { return c.filled() && plainName(c.name) != "host" })
	}
	if n.index[roleHost] < 0 {
		n.index[roleHost] = n.best(rolePath, holds(isURL))
	}
	return nil
}

// judgeHost decides whether a field called just "host" is the request's. As the
// client or the machine that logged, it would give each of those its own keys.
func (n *namedFields) judgeHost(c column) error {
	const mostServerAddresses = 3
	names := slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(c.values), absent))))
	unnumbered := func(v string) string { return digits.ReplaceAllLiteralString(v, "") }
	undotted := !slices.ContainsFunc(names, func(v string) bool { return strings.ContainsAny(v, ".:") || v == "localhost" })
	numbered := len(names) > 1 && !slices.ContainsFunc(names, func(v string) bool { return unnumbered(v) != unnumbered(names[0]) })
	signs := count([]bool{n.hasAny(collectorFields), undotted, numbered}, func(sign bool) bool { return sign })
	switch {
	case n.hasAny(clientFields) || count(names, isAddress) > mostServerAddresses || signs > 1 || signs == 1 && len(names) == 1:
		n.index[roleHost] = -1
		n.notes = append(n.notes, fmt.Sprintf("The field %s seems to name clients or servers, and is left out of the keys; --host-field %s puts it in.", show(c.name), plainName(c.name)))
	case signs == 1:
		return fmt.Errorf("the field %s (%s) may be the site that was asked for, or the machine that logged: give --host-field %s for the first, or --host-field none",
			show(c.name), show(names[0])+", "+show(names[1]), plainName(c.name))
	}
	return nil
}

var (
	digits        = regexp.MustCompile(`[0-9]+`)
	routeVariable = regexp.MustCompile(`/(\{[\w+.:*]+\}|:[A-Za-z]\w*|<[\w:]+>)(/|$)`)
)

// holdsRoutes spots templates such as /items/{id}. Scanners and broken pages ask
// for a few such paths too.
func (c column) holdsRoutes() bool {
	const oneIn = 10
	return oneIn*count(c.values, func(v string) bool { return strings.ContainsAny(v, "{:<") && routeVariable.MatchString(v) }) > len(c.values)
}

func hasSlash(s string) bool { return strings.Contains(s, "/") }
func isLogFile(s string) bool {
	return strings.HasPrefix(s, "/var/log/") || strings.HasSuffix(s, ".log")
}
func isRequestLine(s string) bool { method, _ := splitRequestLine(s); return method != "" }
func isURL(s string) bool         { host, _ := splitURL(s); return host != "" }

func (n *namedFields) named(name string) int {
	if n.has(name) {
		return n.exact(name)
	}
	return slices.IndexFunc(n.columns, func(c column) bool { return plainName(c.name) == plainName(name) })
}

func (n *namedFields) best(r role, suits func(column) bool) int {
	best, bestPlace := -1, len(usualNames[r])
	for i, c := range n.columns {
		if place, _ := rank(c.name, r); place >= 0 && place < bestPlace && !slices.Contains(n.index[:], i) && suits(c) {
			best, bestPlace = i, place
		}
	}
	return best
}

package accesslog

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"
)

// column is a CSV column or a JSON field, with its values in the sample.
type column struct {
	name   string
	values []string
}

// usualNames lists the names of each role as plainName leaves them, best first:
// a finer time before a coarser, a path with its query before one without.
var usualNames = [roles][]string{
	roleTime: strings.Fields(`startutc starttime msec timestamp ts timeiso8601 time datetime timelocal startlocal
		eventtime edgestarttimestamp timegenerated createdat startedat receivedat loggedat logtime epoch unixtime
		timeutc timestamputc datetimeutc timestampms timestampus timestampns timems tsms epochms
		requesttimeepoch requesttimestamp requesttime date when t`),
	roleDate:   strings.Fields(`date day`),
	roleMethod: strings.Fields(`method requestmethod httpmethod reqmethod csmethod clientrequestmethod verb requestverb httpverb`),
	rolePath: strings.Fields(`requesturi clientrequesturi requesturl urloriginal originalurl urlfull fullurl httptarget
		url uri httpurl requestline request path requestpath urlpath uripath httppath csuristem csuri clientrequestpath
		endpoint resource cachekey key page route`),
	roleQuery: strings.Fields(`query querystring args queryparams urlquery uriquery requestquery csuriquery qs`),
	roleHost: strings.Fields(`requesthost httphost clientrequesthost reqheadershost hostheader xhostheader authority
		vhost virtualhost urldomain cshost host domain servername`),
	roleDuration: strings.Fields(`requesttime duration responsetime latency requestduration elapsed elapsedtime timetaken
		took rt reqtime resptime loadtime totaltime processingtime eventduration upstreamresponsetime upstreamtime
		targetprocessingtime originduration upstreamservicetime time`),
}

// envelopes are the objects inside which a usual name keeps its meaning. In
// others it does not: log.file.path is no URL.
var envelopes = strings.Fields(`request req http httprequest response res fields attributes jsonpayload
	nginx access data source message log json`)

// conventionalUnits are the units of fields that one server defines.
var conventionalUnits = map[string]time.Duration{
	"requesttime": time.Second, "upstreamresponsetime": time.Second, "rt": time.Second, // nginx
	"targetprocessingtime": time.Second,      // AWS
	"upstreamservicetime":  time.Millisecond, // Envoy
	"originduration":       time.Nanosecond,  // Traefik
	"eventduration":        time.Nanosecond,  // Elastic Common Schema
}

// plainName drops case and punctuation: "Request URI" is "request_uri".
func plainName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// rank returns the place of name among the usual names of r, or -1, and the
// unit that the name of a duration states or implies.
func rank(name string, r role) (int, time.Duration) {
	for {
		plain := plainName(name)
		for i, usual := range usualNames[r] {
			suffix, ok := strings.CutPrefix(plain, usual)
			if ok && suffix == "" {
				return i, conventionalUnits[usual]
			}
			// "times" is a plural, unlike "time_s".
			if unit := unitNamed(strings.TrimPrefix(suffix, "in")); ok && r == roleDuration && unit != 0 && (suffix != "s" || unitInName(name) != 0) {
				return i, unit
			}
		}
		outer, inner, nested := strings.Cut(name, ".")
		if !nested || !slices.Contains(envelopes, plainName(outer)) {
			return -1, 0
		}
		name = inner
	}
}

// unitInName returns the unit that ends a name such as "wait_ms" or "Wait (s)".
func unitInName(name string) time.Duration {
	parts := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
	if len(parts) < 2 {
		return 0
	}
	return unitNamed(parts[len(parts)-1])
}

// mapping says which column holds each role.
type mapping struct {
	columns []column
	index   [roles]int // -1 if no column does
	unit    time.Duration
	notes   []string
}

// mapColumns gives each role the column that the user named, or the best of the
// usual names whose values suit it.
func mapColumns(columns []column, opts *Options) (*mapping, error) {
	m := &mapping{columns: columns}
	for r := range roles {
		m.index[r] = -1
	}
	given := opts.fields()
	for r, name := range given {
		if name == "" || name == none {
			continue
		}
		if m.index[r] = m.named(name); m.index[r] < 0 {
			return nil, fmt.Errorf("%s: the log has no field %q; it has %s", role(r).flag(), name, m.names())
		}
	}
	times := newTimeReader(opts)
	find := func(r role, suits func(column) bool) {
		if m.index[r] < 0 && given[r] != none {
			m.index[r] = m.best(r, suits)
		}
	}
	filled := func(c column) bool { return slices.ContainsFunc(c.values, func(v string) bool { return !absent(v) }) }
	anything := func(column) bool { return true }

	find(roleTime, func(c column) bool { return c.mostly(times.reads) || c.mostly(isTimeOfDay) })
	find(roleTime, func(c column) bool { place, _ := rank(c.name, roleDuration); return place != 0 }) // for its error
	if i := m.index[roleTime]; i >= 0 && columns[i].mostly(isTimeOfDay) {
		find(roleDate, anything)
	}
	find(roleMethod, anything)
	find(rolePath, func(c column) bool { return c.mostly(func(v string) bool { return strings.Contains(v, "/") }) })
	find(rolePath, anything)
	find(roleQuery, anything)
	find(roleHost, func(c column) bool { return filled(c) && !m.holdsClients(c) })
	find(roleDuration, func(c column) bool {
		place, _ := rank(c.name, roleTime) // "request_time" can be either
		return filled(c) && (place < 0 || !c.mostly(times.reads))
	})
	find(roleDuration, func(c column) bool { return !filled(c) })

	for _, r := range []role{roleTime, rolePath} {
		if m.index[r] < 0 {
			return nil, fmt.Errorf("no usable line: no field is known to hold the %s; name it with %s; the log has %s", roleNames[r], r.flag(), m.names())
		}
	}
	if i := m.index[roleDuration]; i >= 0 {
		if m.unit = unitInName(columns[i].name); m.unit == 0 {
			_, m.unit = rank(columns[i].name, roleDuration)
		}
	}
	return m, nil
}

func (m *mapping) named(name string) int {
	if i := slices.IndexFunc(m.columns, func(c column) bool { return c.name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(m.columns, func(c column) bool { return plainName(c.name) == plainName(name) })
}

func (m *mapping) best(r role, suits func(column) bool) int {
	best, bestPlace := -1, len(usualNames[r])
	for i, c := range m.columns {
		if place, _ := rank(c.name, r); place >= 0 && place < bestPlace && !slices.Contains(m.index[:], i) && suits(c) {
			best, bestPlace = i, place
		}
	}
	return best
}

// holdsClients spots a "host" that is the remote host, as in tables made from
// the common log format. In the key, it would give every client a cache.
func (m *mapping) holdsClients(c column) bool {
	const mostServerAddresses = 3
	if plainName(c.name) != "host" {
		return false
	}
	addresses := map[netip.Addr]bool{}
	for _, v := range c.values {
		if address, err := netip.ParseAddr(v); err == nil {
			addresses[address] = true
		}
	}
	if len(addresses) <= mostServerAddresses {
		return false
	}
	m.notes = append(m.notes, fmt.Sprintf("The field %s seems to hold client addresses and is left out of the keys; --host-field puts it in.", show(c.name)))
	return true
}

func (m *mapping) names() string {
	names := make([]string, len(m.columns))
	for i, c := range m.columns {
		names[i] = c.name
	}
	return listNames(names)
}

// format describes a log whose lines parse splits into the mapped columns.
func (m *mapping) format(name string, parse func(string, *record) flaw, opts *Options) *format {
	f := &format{name: name, parse: parse, notes: m.notes}
	isRequestLine := func(v string) bool { method, _ := splitRequestLine(v); return method != "" }
	f.allGET = m.index[roleMethod] < 0 && !m.columns[m.index[rolePath]].mostly(isRequestLine)
	if f.allGET && opts.MethodField != none {
		f.notes = append(f.notes, "No method field was found, so every line counts as a GET; --method-field names one.")
	}
	if m.index[roleDuration] < 0 && opts.DurationField != none {
		f.notes = append(f.notes, "No response time field was found; --duration-field names one.")
	}
	return f
}

// mostly reports whether at least half of the column's values pass.
func (c column) mostly(passes func(string) bool) bool {
	passed, failed := 0, 0
	for _, v := range c.values {
		if passes(v) {
			passed++
		} else if !absent(v) {
			failed++
		}
	}
	return passed > 0 && passed >= failed
}

package accesslog

import (
	"strings"
	"time"
)

// layouts describe the formats whose fields are words in fixed places.
//
//	$path, "$path", [$time]  a field, with what surrounds it
//	"$path"?                 the same, or a bare dash
//	*/$duration              a field after the word's last slash
//	_   "_"   #              any word, a quoted one, a whole number
//	...                      any text in braces or brackets
//
// Other words stand for themselves. A line may go on after its layout has ended.
var layouts = []layout{
	{name: "envoy", unit: time.Millisecond, words: `[$time] "$path" $status _ # # $duration _ "_" "_" "_" "$host" "_"`},
	// Istio adds three fields to Envoy's.
	{name: "envoy", unit: time.Millisecond, words: `[$time] "$path" $status _ _ _ _ # # $duration _ "_" "_" "_" "$host" "_"`},
	// An Application Load Balancer's first field is passed over, like any prefix.
	{name: "alb", unit: time.Second, words: `$time _ _ _ _ $duration _ $status _ # # "$path" "_"`},
	// The bucket stands for the host, since a path may or may not begin with it.
	{name: "s3", unit: time.Millisecond, words: `_ $host [$time] _ _ _ _ _ "$path"? $status _ _ _ $duration _ _ _`},
	// HAProxy logs the host for HTTP/2 alone, which would give a page two keys.
	{name: "haproxy", unit: time.Millisecond, noHost: true, words: `[$time] _ _ */$duration $status _ _ _ _ _ _ ... "$path"`},
	{name: "gin", words: `[GIN] $date - $time | $status | $duration | _ | $method "$path"`},
	{name: "chi", words: `$date $time ... "$path" from _ - $status _ in $duration`},
}

// dialect is what a server's named fields mean, where the names alone do not say.
type dialect struct {
	name      string
	signature []string        // fields that identify it
	fields    map[role]string // used where the log has them
	unit      time.Duration   // of the duration that it names
	fallback  string          // the duration of a line that lacks that one
	hit       string          // the duration of a request that did not reach the origin
	judge     func(kind string) flaw
}

var dialects = []dialect{
	{
		name: "caddy", signature: []string{"request.uri", "ts"}, unit: time.Second,
		fields: map[role]string{roleDuration: "duration", roleKind: "logger"},
		// Its error lines repeat the request of an access line.
		judge: func(logger string) flaw { return flawIf(!strings.HasPrefix(logger, "http.log.access"), flawNoRequest) },
	},
	{
		// Its duration_ms is not a load time, since most requests are hits.
		name: "xfetch", signature: []string{"outcome", "uri", "duration_ms"}, fallback: "origin_duration_ms", unit: time.Millisecond,
		fields: map[role]string{roleHost: "host", roleDuration: "load_duration_ms", roleKind: "outcome"},
		judge: func(outcome string) flaw {
			return flawIf(outcome == "bypass" || outcome == "pass" || outcome == "refused", flawLeftOut)
		},
	},
	{
		name: "cloudflare", signature: []string{"OriginResponseDurationMs"}, hit: "0", unit: time.Millisecond,
		fields: map[role]string{roleDuration: "OriginResponseDurationMs"},
	},
	{name: "traefik", signature: []string{"RequestPath", "Duration"}, unit: time.Nanosecond, fields: map[role]string{roleDuration: "Duration"}},
	{name: "envoy", signature: []string{"response_flags"}, unit: time.Millisecond, fields: map[role]string{roleDuration: "duration"}},
	{name: "kong", signature: []string{"latencies.kong"}, unit: time.Millisecond, fields: map[role]string{roleDuration: "latencies.request"}},
	{name: "tyk", signature: []string{"raw_path", "response_code"}, unit: time.Millisecond, fields: map[role]string{roleDuration: "request_time"}},
	{name: "echo", signature: []string{"latency_human"}, unit: time.Nanosecond, fields: map[role]string{roleDuration: "latency"}},
	{name: "heroku", signature: []string{"dyno", "service"}, fields: map[role]string{roleDuration: "service"}},
}

// usualNames lists the names of each role as plainName leaves them, best first:
// a finer time before a coarser, a path with its query before one without.
var usualNames = [roles][]string{
	roleTime: strings.Fields(`startutc starttime msec timestamp ts timeiso8601 time datetime timelocal startlocal
		eventtime edgestarttimestamp timegenerated createdat startedat receivedat loggedat logtime epoch unixtime
		timeutc timestamputc datetimeutc timestampms timestampus timestampns timems tsms epochms
		requesttimeepoch requesttimestamp requesttime date when t`),
	roleDate:   strings.Fields(`date day datelocal dateutc`),
	roleMethod: strings.Fields(`method requestmethod httpmethod reqmethod csmethod clientrequestmethod verb requestverb httpverb`),
	rolePath: strings.Fields(`requesturi clientrequesturi requesturl urloriginal originalurl urlfull fullurl httptarget
		url uri httpurl requestline request path requestpath urlpath uripath httppath csuristem csuri clientrequestpath
		endpoint resource resourcepath cachekey key page route routekey`),
	roleQuery: strings.Fields(`query querystring args queryparams urlquery uriquery requestquery csuriquery qs`),
	roleHost: strings.Fields(`requesthost httphost clientrequesthost headershost hostheader xhostheader authority
		vhost virtualhost urldomain cshost domainname host domain servername`),
	roleStatus: strings.Fields(`status statuscode responsestatus responsecode httpstatus httpstatuscode scstatus
		downstreamstatus edgeresponsestatus response code`),
	roleDuration: strings.Fields(`requesttime duration responsetime latency requestduration elapsed elapsedtime timetaken
		took rt reqtime resptime loadtime totaltime processingtime eventduration upstreamresponsetime upstreamtime
		targetprocessingtime originduration upstreamservicetime responselatency time`),
}

// requestObjects are the objects inside which a usual name keeps its meaning. In
// others it does not: log.file.path is no URL.
var requestObjects = strings.Fields(`request req http httprequest response res fields attributes jsonpayload
	nginx access data source message log json`)

// conventionalUnits are the units of fields that one server defines.
var conventionalUnits = map[string]time.Duration{
	"requesttime": time.Second, "upstreamresponsetime": time.Second, "rt": time.Second, // nginx
	"targetprocessingtime": time.Second, "responselatency": time.Millisecond, // AWS
	"upstreamservicetime": time.Millisecond, // Envoy
	"originduration":      time.Nanosecond,  // Traefik
	"eventduration":       time.Nanosecond,  // Elastic Common Schema
}

// Beside these fields, "host" is the client, as in the common log format, or the
// machine on which a collector found the line.
var (
	clientFields    = strings.Fields(`logname ident rfc931 authuser`)
	collectorFields = strings.Fields(`_time _raw source sourcetype source_type @version splunk_server _HOSTNAME`)
)

// messageNames are the fields in which collectors put a whole line.
var messageNames = strings.Fields(`log message msg line raw textpayload original body content logentry logmessage`)

// Package graphql tells which HTTP requests are certainly GraphQL queries, and which
// responses have no errors. It understands the one form that all servers read alike.
// A request in any other form may be a mutation to some server, and so is no query.
package graphql

import (
	"encoding/json"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Request is the part of a request that says which operation is to run.
type Request struct {
	document  string
	operation string
	hash      string // of the document, for an automatic persisted query
	id        string // of a document that was stored at the server beforehand
	safe      bool   // it came by GET
}

var (
	parameters = []string{"query", "operationName", "variables", "extensions"}
	// The names under which servers take the ID of a stored document.
	idParameters = []string{"documentId", "doc_id", "queryId", "operationId", "id"}
)

// FromURL reads a GET request.
func FromURL(rawQuery string) (r Request, ok bool) {
	values, err := url.ParseQuery(rawQuery)
	r.safe = true
	for name, list := range values {
		switch value := list[0]; {
		case len(list) > 1:
			return r, false
		case name == "query":
			r.document = value
		case name == "operationName":
			r.operation = value
		case name == "extensions":
			if value != "" && (!json.Valid([]byte(value)) || !r.readExtensions(gjson.Parse(value))) {
				return r, false
			}
		case slices.Contains(idParameters, name):
			r.id = name
		case name != "variables" && resemblesParameter(name):
			return r, false
		}
	}
	return r, err == nil
}

// FromBody reads a POST or QUERY request.
func FromBody(rawQuery string, h http.Header, body []byte) (r Request, ok bool) {
	if len(h["Content-Type"]) != 1 || len(h["Content-Encoding"]) > 0 || !utf8.Valid(body) {
		return r, false
	}
	kind, options, err := mime.ParseMediaType(h.Get("Content-Type"))
	if charset, stated := options["charset"]; err != nil || stated && !strings.EqualFold(charset, "utf-8") {
		return r, false
	}
	switch kind {
	case "application/graphql":
		r.document = string(body)
	case "application/json":
		if !json.Valid(body) || !members(gjson.ParseBytes(body), r.readMember) {
			return r, false
		}
	default:
		return r, false
	}
	// Some servers let the URL overrule the body.
	values, err := url.ParseQuery(rawQuery)
	for name, list := range values {
		if resemblesParameter(name) && (name != "operationName" || len(list) > 1 || list[0] != r.operation) {
			return r, false
		}
	}
	return r, err == nil
}

// resemblesParameter allows for servers that ignore case, or read query[] as query.
func resemblesParameter(name string) bool {
	name, _, _ = strings.Cut(strings.TrimSpace(name), "[")
	name = strings.ReplaceAll(name, "_", "")
	same := func(known string) bool { return strings.EqualFold(name, strings.ReplaceAll(known, "_", "")) }
	return slices.ContainsFunc(parameters, same) || slices.ContainsFunc(idParameters, same)
}

func (r *Request) readMember(name string, value gjson.Result) bool {
	switch {
	case value.Type == gjson.Null:
		return slices.Contains(parameters, name)
	case name == "query":
		r.document = value.Str
		return value.Type == gjson.String
	case name == "operationName":
		r.operation = value.Str
		return value.Type == gjson.String
	case name == "extensions":
		return r.readExtensions(value)
	}
	return name == "variables" && value.IsObject()
}

// readExtensions knows only those that cannot choose the operation, or the persisted query.
func (r *Request) readExtensions(extensions gjson.Result) bool {
	return members(extensions, func(name string, value gjson.Result) bool {
		if name != "persistedQuery" {
			return name == "clientLibrary" // Apollo Client's name and version
		}
		return members(value, func(name string, value gjson.Result) bool {
			if name == "sha256Hash" {
				r.hash = value.Str
				return true
			}
			return name == "version" && value.Raw == "1"
		}) && r.hash != ""
	})
}

// members reports whether value is an object whose members are all ok. No name may come
// twice, since parsers differ on which one counts.
func members(value gjson.Result, ok func(name string, value gjson.Result) bool) bool {
	var seen []string
	all := value.IsObject()
	value.ForEach(func(name, member gjson.Result) bool {
		all = all && !slices.Contains(seen, name.Str) && ok(name.Str, member)
		seen = append(seen, name.Str)
		return all
	})
	return all
}

// Succeeded reports whether a response has data and no errors.
func Succeeded(body []byte) bool {
	hasData := false
	return json.Valid(body) && members(gjson.ParseBytes(body), func(name string, value gjson.Result) bool {
		switch name {
		case "data":
			hasData = value.IsObject()
			return true
		case "errors":
			return value.Type == gjson.Null || value.IsArray() && len(value.Array()) == 0
		}
		return name == "extensions"
	}) && hasData
}

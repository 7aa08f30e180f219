package graphql

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

type forgetful struct{}

func (forgetful) Find(Persisted) (query, known bool) { return false, false }
func (forgetful) Keep(Persisted, bool)               {}

func (d *Documents) takesPost(rawQuery, body string) bool {
	r, ok := FromBody(rawQuery, http.Header{"Content-Type": {"application/json"}}, []byte(body))
	return ok && d.IsQuery(r, forgetful{})
}

func (d *Documents) takesGet(rawQuery string) bool {
	r, ok := FromURL(rawQuery)
	return ok && d.IsQuery(r, forgetful{})
}

func quoted(s string) string {
	text, _ := json.Marshal(s)
	return string(text)
}

func TestOnlyACertainQueryIsOne(t *testing.T) {
	for _, c := range []struct {
		document, operation string
		want                bool
	}{
		{`{a}`, "", true},
		{"query A($n: Int = 1) {\r\n a(n: $n) { ...f } # mutation\r\n} fragment f on T { mutation subscription }", "A", true},
		{`{a(text: "} mutation { b")}`, "", true},
		{`{a(text: """block""")}`, "", true},
		{`query A {a} mutation B {b}`, "A", true},

		{`query A {a} mutation B {b}`, "B", false},
		{`query A {a} mutation B {b}`, "", false},
		{`query A {a} mutation A {b}`, "A", false},
		{`query A {a} query B {b}`, "", false},
		{`mutation {b} query A {a}`, "A", false},
		{`query A {a}`, "B", false},
		{`mutation {b}`, "", false},
		{"# query\nmutation {b}", "", false},
		{`subscription {b}`, "", false},
		{`fragment f on T {a}`, "", false},
		{`{a`, "", false},
		{``, "", false},
		{"#\u2028mutation A {b}\nquery A {a}", "A", false},
		{"#\rmutation A {b}\nquery B {a}", "B", false},
		{`query A {a(x: ["""" ])} mutation A {b(x: [" """])}`, "A", false},
		{strings.Repeat("{a", 20_000) + strings.Repeat("}", 20_000), "", false},
	} {
		var d Documents
		name := c.document[:min(len(c.document), 80)]
		assert.Equal(t, c.want, d.takesPost("", `{"query":`+quoted(c.document)+`,"operationName":`+quoted(c.operation)+`}`), name)
		assert.Equal(t, c.want, d.takesGet(url.Values{"query": {c.document}, "operationName": {c.operation}}.Encode()), name)
	}
}

func TestRequestThatServersMayReadDifferentlyIsNoQuery(t *testing.T) {
	var d Documents
	assert.True(t, d.takesPost("", ` {"query":"{a}","operationName":null,"variables":{"query":"mutation{b}"},"extensions":{"clientLibrary":{}}}`))
	for _, body := range []string{
		`{"query":"{a}","query":"mutation{b}"}`,
		`{"query":"mutation{b}","query":"{a}"}`,
		`{"query":"mutation{b}","\u0071uery":"{a}"}`,
		`{"query":"{a}","Query":"mutation{b}"}`,
		`{"query":"{a}","query":null}`,
		`{"query":"{a}"} {"query":"mutation{b}"}`,
		`[{"query":"{a}"},{"query":"mutation{b}"}]`,
		`{"query":"{a}","documentId":"1"}`,
		`{"id":"1"}`,
		`{"query":"{a}","extensions":{"documentId":"1"}}`,
		`{"query":"{a}","extensions":"{}"}`,
		`{"query":"{a}","variables":"{}"}`,
		`{"query":["{a}"]}`,
		`{"query":"{a} #\ud800"}`,
		"{\"query\":\"{a} #\xff\"}",
		"\ufeff{\"query\":\"{a}\"}",
		`"{a}"`, ``,
	} {
		assert.False(t, d.takesPost("", body), body)
	}

	const body = `{"query":"query A {a} mutation B {b}","operationName":"A"}`
	for rawQuery, want := range map[string]bool{
		"op=A": true, "operationName=A": true,
		"operationName=B": false, "operation_name=B": false, "query=mutation{b}": false, "%71uery[]=x": false, "a=b;query=x": false, "id=1": false,
	} {
		assert.Equal(t, want, d.takesPost(rawQuery, body), rawQuery)
	}
	for rawQuery, want := range map[string]bool{
		"query={a}&variables={}&v=2": true, "documentId=1": true,
		"query={a}&query=mutation{b}": false, "query={a}&Query=mutation{b}": false, "query={a}&id=1": false, "query={a}&extensions={": false, "": false,
	} {
		assert.Equal(t, want, d.takesGet(rawQuery), rawQuery)
	}

	for _, c := range []struct {
		header http.Header
		body   string
		want   bool
	}{
		{http.Header{"Content-Type": {"Application/JSON; charset=UTF-8"}}, body, true},
		{http.Header{"Content-Type": {"application/graphql"}}, "{a}", true},
		{http.Header{"Content-Type": {"application/graphql"}}, "mutation{b}", false},
		{http.Header{"Content-Type": {"application/json; charset=utf-7"}}, body, false},
		{http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, body, false},
		{http.Header{"Content-Type": {"application/json", "text/plain"}}, body, false},
		{http.Header{"Content-Type": {"application/json"}, "Content-Encoding": {"br"}}, body, false},
		{http.Header{}, body, false},
	} {
		r, ok := FromBody("", c.header, []byte(c.body))
		assert.Equal(t, c.want, ok && d.IsQuery(r, forgetful{}), c.header)
	}
}

func extensionsFor(document string) string {
	return fmt.Sprintf(`{"persistedQuery":{"version":1,"sha256Hash":"%x"}}`, sha256.Sum256([]byte(document)))
}

func TestHashStandsForWhatItsTextWasSeenToBe(t *testing.T) {
	var d Documents
	post := func(document, hashed string) bool {
		return d.takesPost("", `{"query":`+quoted(document)+`,"extensions":`+extensionsFor(hashed)+`}`)
	}
	get := func(hashed string) bool { return d.takesGet("extensions=" + url.QueryEscape(extensionsFor(hashed))) }
	const query, mutation = "{a}", "mutation{b}"

	assert.False(t, post("", query), "it may be a mutation")
	assert.True(t, get(query))
	assert.True(t, post(query, query))
	assert.True(t, post("", query))

	assert.False(t, post(query, mutation), "the text does not fit the hash")
	assert.False(t, post("", mutation))
	assert.False(t, post(mutation, mutation))
	assert.False(t, post("", mutation))
	assert.False(t, get(mutation))

	for i := range 3 * generationSize {
		made := fmt.Sprintf("{a%d}", i)
		if post(made, made); i%(generationSize/2) == 0 {
			assert.True(t, post("", query), "one in use is remembered")
		}
	}
	assert.LessOrEqual(t, len(d.recent)+len(d.older), 2*generationSize)
}

func TestSucceeded(t *testing.T) {
	for body, want := range map[string]bool{
		`{"data":{"errors":[1]},"extensions":{}}`: true, `{"errors":[],"data":{}}`: true, `{"data":{},"errors":null}`: true,
		`{"data":{"a":null},"errors":[{"message":"m"}]}`: false, `{"data":{},"\u0065rrors":[{}]}`: false, `{"data":null}`: false,
		`{"data":{},"hasNext":true}`: false, `{"data":{}`: false, `[{"data":{}}]`: false, `{}`: false, ``: false,
	} {
		assert.Equal(t, want, Succeeded([]byte(body)), body)
	}
}

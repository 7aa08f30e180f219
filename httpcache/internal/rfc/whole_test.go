package rfc

import (
	"bytes"
	"compress/gzip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryCutOfADocumentIsUnfinished(t *testing.T) {
	for _, c := range []struct{ kind, start, rest, end string }{
		{"text/html; charset=utf-8", "<!doctype html>\n<html", ` lang="en"><body><p>a</p></body>`, "</html>\n<!-- 3 ms -->"},
		{"", "<HTML", "><BODY>a</BODY>", "</HTML>"},
		{"application/problem+json", "{", `"a":{"b":[1,true,"}"]}`, "}\n"},
		{"application/rss+xml", `<?xml version="1.0"?><rss>`, `<item a="b">c</item>`, "</rss>"},
	} {
		h := header("Content-Type", c.kind)
		assert.False(t, IsUnfinished(h, []byte(c.start+c.rest+c.end)), c.kind)
		for i := range len(c.rest) + 1 {
			assert.True(t, IsUnfinished(h, []byte(c.start+c.rest[:i])), c.start+c.rest[:i])
		}

		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write([]byte(c.start))
		_ = w.Close()
		assert.True(t, IsUnfinished(header("Content-Type", c.kind, "Content-Encoding", "gzip"), packed.Bytes()), c.kind)
	}
}

func TestOtherBodiesAreNotUnfinished(t *testing.T) {
	for _, c := range [][2]string{
		{"text/html", "<li>a fragment"}, {"", "about the <html> tag"}, {"text/plain", "<html>"}, {"text/html", ""},
		{"application/json", "{}\n{}\n"}, {"application/json", ")]}'\n{}"}, {"application/json", ""},
		{"text/xml", `<?xml version="1.0" encoding="latin1"?><a/>`}, {"image/svg+xml", "<svg>&nbsp;</svg>"},
	} {
		assert.False(t, IsUnfinished(header("Content-Type", c[0]), []byte(c[1])), c)
	}
}

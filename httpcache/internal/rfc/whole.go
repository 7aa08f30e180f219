package rfc

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// maxDecoded bounds the memory that a small compressed body can claim.
const maxDecoded = 64 << 20

// MediaType returns a Content-Type in lower case, without its parameters.
func MediaType(contentType string) string {
	kind, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(trimSpace(kind))
}

// IsJSON reports whether a message with header h says that it holds JSON.
func IsJSON(h http.Header) bool {
	kind := MediaType(h.Get("Content-Type"))
	return kind == "application/json" || strings.HasSuffix(kind, "+json")
}

// Decoded returns a body without its content coding. It is not ok for any coding but gzip.
func Decoded(h http.Header, body []byte) (_ []byte, ok bool) {
	switch strings.ToLower(strings.Join(h["Content-Encoding"], ",")) {
	case "", "identity":
		return body, true
	case "gzip":
		if r, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
			decoded, err := io.ReadAll(io.LimitReader(r, maxDecoded))
			return decoded, err == nil && len(decoded) < maxDecoded
		}
	}
	return nil, false
}

// IsUnfinished reports whether a body is HTML, JSON or XML that stops before its end.
// It is false for a body in any other form, and for one that is malformed in other ways.
func IsUnfinished(h http.Header, body []byte) bool {
	kind := MediaType(h.Get("Content-Type"))
	var unfinished func([]byte) bool
	switch {
	case kind == "", kind == "text/html":
		unfinished = isUnfinishedHTML
	case IsJSON(h):
		unfinished = isUnfinishedJSON
	case strings.HasSuffix(kind, "/xml"), strings.HasSuffix(kind, "+xml"):
		unfinished = isUnfinishedXML
	default:
		return false
	}
	body, ok := Decoded(h, body)
	return ok && unfinished(body)
}

func isUnfinishedHTML(body []byte) bool {
	const reach = 1 << 10 // room for a doctype and comments
	start := bytes.ToLower(body[:min(len(body), reach)])
	return bytes.HasPrefix(bytes.TrimLeft(start, "\ufeff \t\r\n"), []byte("<")) && bytes.Contains(start, []byte("<html")) &&
		bytes.LastIndex(body, []byte("</html")) < 0 && bytes.LastIndex(body, []byte("</HTML")) < 0
}

func isUnfinishedJSON(body []byte) bool {
	if gjson.ValidBytes(body) {
		return false // the usual case, several times quicker
	}
	return errors.Is(json.NewDecoder(bytes.NewReader(body)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

func isUnfinishedXML(body []byte) bool {
	decoder := xml.NewDecoder(bytes.NewReader(body))
	for {
		if _, err := decoder.Token(); err != nil {
			syntax, ok := errors.AsType[*xml.SyntaxError](err)
			return ok && strings.HasPrefix(syntax.Msg, "unexpected EOF")
		}
	}
}

package graphql

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

const (
	// maxTokens bounds the parser's time and the depth of its stack.
	maxTokens = 15_000
	// generationSize is how many persisted queries are sure to be remembered.
	generationSize = 10_000
)

// Documents judges requests, and remembers the persisted queries that it has seen with
// their text. The zero value is ready, and is safe for concurrent use.
type Documents struct {
	mu sync.Mutex
	// When recent is full it becomes older. Whatever is used in between moves back.
	recent, older map[Persisted]bool
}

// Persisted names a persisted operation: it is a hash of its document's hash and its name.
type Persisted [sha256.Size]byte

// Registry holds what is known of persisted operations beyond this process. A client sends
// the text only until the server has it, so that one node sees it, once.
type Registry interface {
	Find(name Persisted) (query, known bool)
	Keep(name Persisted, query bool)
}

// IsQuery reports whether r certainly runs a query.
//
// A hash alone may stand for a mutation. It is a query if its text has been seen to be
// one, or else if it came by GET, by which a server must not run a mutation.
func (d *Documents) IsQuery(r Request, registry Registry) bool {
	switch {
	case r.id != "":
		return r.safe && r.document == "" && r.hash == ""
	case r.hash == "":
		return isQuery(r.document, r.operation)
	}
	name := Persisted(sha256.Sum256([]byte(r.hash + " " + r.operation)))
	query, known := d.recall(name)
	switch {
	case r.document != "":
		if sum := sha256.Sum256([]byte(r.document)); hex.EncodeToString(sum[:]) != r.hash {
			return false
		}
		query = isQuery(r.document, r.operation)
	case !known && r.safe:
		return true
	case !known:
		if query, known = registry.Find(name); !known {
			return false
		}
	}
	d.remember(name, query)
	registry.Keep(name, query)
	return query
}

func (d *Documents) recall(name Persisted) (query, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if query, known = d.recent[name]; !known {
		query, known = d.older[name]
	}
	return query, known
}

func (d *Documents) remember(name Persisted, query bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.recent == nil || len(d.recent) >= generationSize {
		d.older, d.recent = d.recent, map[Persisted]bool{}
	}
	d.recent[name] = query
}

// isQuery reports whether the named operation of a document, or else its only one, is a query.
func isQuery(text, operation string) bool {
	if lexersDiffer(text) {
		return false
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: text}, maxTokens)
	if err != nil {
		return false
	}
	var chosen *ast.OperationDefinition
	for _, op := range document.Operations {
		if op.Name == "" && len(document.Operations) > 1 {
			return false
		}
		if operation == "" || op.Name == operation {
			if chosen != nil {
				return false
			}
			chosen = op
		}
	}
	return chosen != nil && chosen.Operation == ast.Query
}

// lexersDiffer reports whether servers may disagree on where a comment or a string in text
// ends. Some take other characters for line breaks, and old ones know no block strings.
func lexersDiffer(text string) bool {
	odd := func(c rune) bool {
		return unicode.IsControl(c) && c != '\t' && c != '\n' || c == '\u2028' || c == '\u2029' || c == utf8.RuneError
	}
	return strings.ContainsFunc(strings.ReplaceAll(text, "\r\n", "\n"), odd) ||
		strings.Contains(text, `"""`) && strings.Contains(text, "mutation")
}

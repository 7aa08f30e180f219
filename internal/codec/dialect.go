package codec

import (
	"iter"
	"reflect"
)

// dialect is the release of Go by whose standard library types are described.
//
// A description must not depend on the compiler, or a new Go would orphan stored data and
// split a fleet. So data is written in the dialect of Go 1.26 whatever built the program,
// and this file undoes what later releases changed. Earlier releases of XFetch described
// types as their compiler showed them, so the dialect of Go 1.27 is read too.
type dialect uint8

const (
	go126 dialect = iota
	go127
	dialects // their number
)

// addedFields are the exported fields that Go 1.27 added to types that hold data. Only a
// codec can store these types, so no encoding of ours depends on the fields.
var addedFields = map[string]struct {
	after string
	field reflect.StructField
}{
	"crypto/x509.Certificate":        {"RawIssuer", rawSignatureAlgorithm},
	"crypto/x509.CertificateRequest": {"RawSubject", rawSignatureAlgorithm},
	"crypto/x509.RevocationList":     {"RawIssuer", rawSignatureAlgorithm},
	"crypto/tls.ConnectionState":     {"HelloRetryRequest", reflect.StructField{Name: "LocalCertificate", Type: reflect.TypeFor[[][]byte]()}},
}

var rawSignatureAlgorithm = reflect.StructField{Name: "RawSignatureAlgorithm", Type: reflect.TypeFor[[]byte]()}

// fields returns those of a struct.
func (d dialect) fields(t reflect.Type) iter.Seq[reflect.StructField] {
	added, changed := addedFields[t.PkgPath()+"."+t.Name()]
	if !changed {
		return t.Fields()
	}
	return func(yield func(reflect.StructField) bool) {
		for f := range t.Fields() {
			if f.Name != added.field.Name && !yield(f) {
				return
			}
			if f.Name == added.after && d == go127 && !yield(added.field) {
				return
			}
		}
	}
}

// name returns that of a named type. In Go 1.27, json.RawMessage is an alias of jsontext.Value.
func (d dialect) name(t reflect.Type) string {
	if t == rawMessageType {
		return [dialects]string{go126: "RawMessage", go127: "Value"}[d]
	}
	return nameOf(t)
}

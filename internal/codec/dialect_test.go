package codec_test

import (
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/mail"
	"net/netip"
	"net/url"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/xfetch/xfetch/internal/codec"
)

// identity is the fingerprint and the layout that one build of release 24d01bb gave a type.
type identity struct{ fingerprint, layout uint64 }

func isAsReleased[T any](t *testing.T, c codec.Codec[T], go126, go127 identity) {
	t.Run(fmt.Sprintf("%.40T", *new(T)), func(t *testing.T) {
		f, err := codec.NewEntryFormat[string](nil, c)
		require.NoError(t, err)
		assert.Equal(t, go126, identity{f.Fingerprint(), f.Layout()}, "if a new Go has changed the type, undo that in dialect.go")
		assert.Equal(t, go127.fingerprint, f.FormerFingerprint())
		assert.True(t, f.ReadsLayout(go127.layout))
	})
}

type standard struct {
	Time     time.Time
	Duration time.Duration
	Month    time.Month
	URL      url.URL
	Query    url.Values
	Header   http.Header
	Cookie   http.Cookie
	IP       net.IP
	Network  net.IPNet
	Addr     netip.AddrPort
	Prefix   netip.Prefix
	Mail     mail.Address
	Int      *big.Int
	Rat      *big.Rat
	Float    *big.Float
	Pattern  *regexp.Regexp
	Number   json.Number
	Null     sql.Null[string]
	NullTime sql.NullTime
}

type certificates struct {
	Pair    tls.Certificate
	State   tls.ConnectionState
	Request x509.CertificateRequest
	Revoked x509.RevocationList
}

func TestStandardTypesHaveOneFingerprintUnderEveryGo(t *testing.T) {
	isAsReleased[standard](t, nil,
		identity{0x9e67adc9a410ebd8, 0x646c93cce45dfd4f}, identity{0x9e67adc9a410ebd8, 0x646c93cce45dfd4f})
	isAsReleased[map[string]json.RawMessage](t, nil,
		identity{0xeb9db13d27350ec2, 0x0}, identity{0xec6fc2752c10be13, 0x0})
	isAsReleased[struct{ A, B json.RawMessage }](t, jsonCodec[struct{ A, B json.RawMessage }]{},
		identity{0xe92ecade87bf5cd8, 0xdf8966747dc6cad}, identity{0xedc502c73ee37335, 0xdf8966747dc6cad})
	isAsReleased[certificates](t, jsonCodec[certificates]{},
		identity{0x6039863e415023ac, 0x42e3bcfb5aa20499}, identity{0x856ad7657ca118b, 0x4b5a1f73ceb6e9d9})
	isAsReleased[*http.Response](t, jsonCodec[*http.Response]{},
		identity{0x32b603c9dea1d72, 0x5e6b9f2c1b8fd425}, identity{0xa84f726f5e786836, 0xc139b9448e737e7})
}

package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/xfetch/xfetch/internal/gateway"
	"github.com/xfetch/xfetch/xfetch"
)

type originURL struct{ url.URL }

// UnmarshalText never repeats its input, which may hold a password.
func (o *originURL) UnmarshalText(text []byte) error {
	u, err := url.Parse(strings.TrimSpace(string(text)))
	switch {
	case strings.Count(string(text), "://") > 1 || err == nil && strings.Contains(u.Host, ","):
		return errors.New("the proxy has one origin: for several, use a load balancer or the Caddy module")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return errors.New("expected an http or https URL, such as http://127.0.0.1:3000")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return errors.New("the URL may have a path, but no user, query or fragment")
	}
	u.Path, u.RawPath = strings.TrimSuffix(u.Path, "/"), strings.TrimSuffix(u.RawPath, "/")
	o.URL = *u
	return nil
}

// trustedNetwork is a CIDR range, or one address.
type trustedNetwork struct{ prefix netip.Prefix }

func (n *trustedNetwork) UnmarshalText(text []byte) (err error) {
	s := strings.TrimSpace(string(text))
	if address, err := netip.ParseAddr(s); err == nil {
		address = address.Unmap()
		n.prefix = netip.PrefixFrom(address, address.BitLen())
		return nil
	}
	if n.prefix, err = netip.ParsePrefix(s); err != nil {
		return fmt.Errorf("%q is not an IP address, or a range such as 10.0.0.0/8", s)
	}
	return nil
}

type refreshMode struct{ xfetch.Refresh }

func (m *refreshMode) UnmarshalText(text []byte) (err error) {
	m.Refresh, err = gateway.ParseRefresh(strings.TrimSpace(string(text)))
	return err
}

type byteSize int64

var sizeUnits = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
	"k": 1 << 10, "ki": 1 << 10, "kib": 1 << 10,
	"m": 1 << 20, "mi": 1 << 20, "mib": 1 << 20,
	"g": 1 << 30, "gi": 1 << 30, "gib": 1 << 30,
}

func (b *byteSize) UnmarshalText(text []byte) error {
	s := strings.ToLower(strings.TrimSpace(string(text)))
	number := strings.TrimRightFunc(s, unicode.IsLetter)
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if n *= sizeUnits[s[len(number):]]; err != nil || !(n >= 1 && n < math.MaxInt64/4) {
		return fmt.Errorf("%q is not a size such as 512MiB or 2GB", text)
	}
	*b = byteSize(n)
	return nil
}

// listenAddress puts a bare port on loopback. ":8080" is left to mean every
// interface, as it does everywhere else.
func listenAddress(address string) string {
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		return net.JoinHostPort("127.0.0.1", address)
	}
	return address
}

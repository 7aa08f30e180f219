package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/redis/go-redis/v9"
)

type originURL struct{ url.URL }

// UnmarshalText never repeats its input, which may hold a password.
func (o *originURL) UnmarshalText(text []byte) error {
	u, err := url.Parse(strings.TrimSpace(string(text)))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return errors.New("expected an http or https URL, such as http://127.0.0.1:3000")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return errors.New("the URL may have a path, but no user, query or fragment")
	}
	u.Path, u.RawPath = strings.TrimSuffix(u.Path, "/"), strings.TrimSuffix(u.RawPath, "/")
	o.URL = *u
	return nil
}

// redisClient does not connect, and its error leaves out the URL and its password.
func redisClient(address string) (*redis.Client, error) {
	options, err := redis.ParseURL(strings.TrimSpace(address))
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		err = errors.New("it does not parse")
	}
	if err != nil {
		return nil, fmt.Errorf("--redis: expected a URL such as redis://127.0.0.1:6379: %w", err)
	}
	return redis.NewClient(options), nil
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

// namespace keeps the proxies of different origins apart, since their keys
// hold the Host that clients sent and not the origin.
func (c *proxyCmd) namespace() string {
	if c.Namespace != "" {
		return c.Namespace
	}
	sum := sha256.Sum256([]byte(c.Origin.String()))
	return fmt.Sprintf("proxy-%x", sum[:8])
}

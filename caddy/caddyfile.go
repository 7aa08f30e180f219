package xfetchcaddy

import (
	"errors"
	"math"
	"strconv"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/dustin/go-humanize"

	"github.com/xfetch/xfetch/httpcache"
	"github.com/xfetch/xfetch/internal/gateway"
)

func init() {
	httpcaddyfile.RegisterGlobalOption(appName, parseGlobalOption)
	httpcaddyfile.RegisterHandlerDirective(appName, func(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
		handler := new(Handler)
		return handler, handler.UnmarshalCaddyfile(h.Dispenser)
	})
	// After the directives whose placeholders its key may use, and before the one that can
	// change the Host.
	httpcaddyfile.RegisterDirectiveOrder(appName, httpcaddyfile.Before, "request_header")
}

// UnmarshalCaddyfile reads the directive. The settings of a lone rule need no block.
//
//	xfetch [<matcher>] {
//		key <text with placeholders>
//		unkeyed <fields...>
//		allow <names...>
//		max_concurrent_loads <number>
//		rule {
//			<setting> [<values...>]
//		}
//	}
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	if d.Next(); d.NextArg() {
		return d.ArgErr()
	}
	var lone *httpcache.Rule
	for d.NextBlock(0) {
		switch d.Val() {
		case "key":
			if h.Key != "" || !d.AllArgs(&h.Key) {
				return d.Err("key takes one value, once; quote it if it has spaces")
			}
		case "unkeyed", "allow":
			list := &h.Unkeyed
			if d.Val() == "allow" {
				list = &h.Allow
			}
			names := d.RemainingArgs()
			if len(names) == 0 {
				return d.ArgErr()
			}
			*list = append(*list, names...)
		case "max_concurrent_loads":
			if err := setOne(&h.MaxConcurrentLoads, d.RemainingArgs(), strconv.Atoi); err != nil {
				return d.Errf("max_concurrent_loads: %v", err)
			}
		case "rule":
			if d.NextArg() {
				return d.ArgErr()
			}
			var rule httpcache.Rule
			for nesting := d.Nesting(); d.NextBlock(nesting); {
				if err := rule.Set(d.Val(), d.RemainingArgs()...); err != nil {
					return d.WrapErr(err)
				}
			}
			if err := h.add(d, rule); err != nil {
				return err
			}
		default:
			if lone == nil {
				lone = new(httpcache.Rule)
			}
			if err := lone.Set(d.Val(), d.RemainingArgs()...); err != nil {
				return d.WrapErr(err)
			}
		}
	}
	switch {
	case lone == nil:
		return nil
	case len(h.Rules) > 0:
		return d.Err("rules do not inherit settings from outside them: put these in a rule of their own, last")
	}
	return h.add(d, *lone)
}

func (h *Handler) add(d *caddyfile.Dispenser, rule httpcache.Rule) error {
	if err := rule.Validate(); err != nil {
		return d.WrapErr(err)
	}
	h.Rules = append(h.Rules, rule)
	return nil
}

// parseGlobalOption reads the app's options, which have the names of its JSON fields.
func parseGlobalOption(d *caddyfile.Dispenser, earlier any) (any, error) {
	if d.Next(); earlier != nil || d.NextArg() {
		return nil, d.Err("the global option xfetch takes one block, once")
	}
	app, seen := new(App), map[string]bool{}
	for d.NextBlock(0) {
		name := d.Val()
		if seen[name] {
			return nil, d.Errf("%s is given twice", name)
		}
		seen[name] = true
		if err := app.set(name, d.RemainingArgs()); err != nil {
			return nil, d.Errf("%s: %v", name, err)
		}
	}
	return httpcaddyfile.App{Name: appName, Value: caddyconfig.JSON(app, nil)}, nil
}

func (a *App) set(name string, values []string) error {
	switch name {
	case "max_bytes":
		return setOne(&a.MaxBytes, values, parseSize)
	case "max_body_bytes":
		return setOne(&a.MaxBodyBytes, values, parseSize)
	case "default_ttl":
		return setOne(&a.DefaultTTL, values, parseDuration)
	case "load_timeout":
		return setOne(&a.LoadTimeout, values, parseDuration)
	case "max_concurrent_loads":
		return setOne(&a.MaxConcurrentLoads, values, strconv.Atoi)
	case "refresh":
		return setOne(&a.Refresh, values, parseRefresh)
	case "disable_adaptive_limit":
		return setFlag(&a.DisableAdaptiveLimit, values)
	case "beta":
		return setOne(&a.Beta, values, parseBeta)
	case "redis":
		return setOne(&a.Redis, values, parseText)
	case "namespace":
		return setOne(&a.Namespace, values, parseText)
	case "heuristic":
		return setFlag(&a.Heuristic, values)
	case "client_revalidation":
		return setFlag(&a.ClientRevalidation, values)
	case "credential_headers":
		if a.CredentialHeaders = values; len(values) == 0 {
			return errors.New("it takes the names of headers")
		}
		return nil
	}
	return errors.New("there is no such global option; rules go in a site's xfetch directive")
}

func setOne[T any](option *T, values []string, parse func(string) (T, error)) (err error) {
	if len(values) != 1 {
		return errors.New("it takes one value")
	}
	*option, err = parse(values[0])
	return err
}

func setFlag(option *bool, values []string) error {
	if len(values) > 0 {
		return errors.New("it takes no value")
	}
	*option = true
	return nil
}

func parseText(text string) (string, error) { return text, nil }

func parseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64/4 {
		return 0, errors.New("expected a size such as 512MiB")
	}
	return int64(size), nil
}

func parseDuration(text string) (caddy.Duration, error) {
	duration, err := caddy.ParseDuration(text)
	return caddy.Duration(duration), err
}

func parseRefresh(text string) (string, error) {
	_, err := gateway.ParseRefresh(text)
	return text, err
}

func parseBeta(text string) (float64, error) {
	beta, err := strconv.ParseFloat(text, 64)
	if err != nil || !(beta > 0) || math.IsInf(beta, 0) {
		return 0, errors.New("expected a number above zero")
	}
	return beta, nil
}

var _ caddyfile.Unmarshaler = (*Handler)(nil)

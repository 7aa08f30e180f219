package rfc

import (
	"iter"
	"slices"
	"strings"
)

// Cookies yields the name and the whole "name=value" of each cookie in a Cookie
// field. Unlike net/http it skips none as malformed, since an origin may read it.
// A value with a space or a comma may hide a second cookie, and is given no name.
func Cookies(lines []string) iter.Seq2[string, string] {
	return func(yield func(name, pair string) bool) {
		for _, line := range lines {
			for pair := range strings.SplitSeq(line, ";") {
				pair = trimSpace(pair)
				name, value, _ := strings.Cut(pair, "=")
				if strings.Contains(value, "=") && strings.ContainsAny(value, " ,") {
					name = ""
				}
				if pair != "" && !yield(name, pair) {
					return
				}
			}
		}
	}
}

// WithoutCookies returns a Cookie field less the cookies whose names match. It is
// nil if none is left.
func WithoutCookies(lines []string, match func(name string) bool) []string {
	var kept []string
	dropped := false
	for name, pair := range Cookies(lines) {
		if match(name) {
			dropped = true
		} else {
			kept = append(kept, pair)
		}
	}
	switch {
	case !dropped:
		return lines
	case kept == nil:
		return nil
	}
	return []string{strings.Join(kept, "; ")}
}

var analyticsPrefixes = []string{
	"_ga_", "_gat_", "_gac_", "_gcl_", "_dc_gtm_", "__utm", // Google
	"_pk_id", "_pk_ses", "_pk_ref", "_hjSession", "_hjIncluded", "_hp2_", "_ym_", // Matomo, Hotjar, Heap, Yandex
	"AMCV_", "AMCVS_", "Hm_lvt_", "Hm_lpvt_", // Adobe, Baidu
}

// IsAnalyticsCookie reports whether a well-known script sets the cookie for its own use.
func IsAnalyticsCookie(name string) bool {
	switch name {
	case "_ga", "_gid", "_gat", "__gads", "__gpi", "__eoi", "_fbp", "_fbc", "_clck", "_clsk", "_uetsid", "_uetvid",
		"__hstc", "__hssc", "__hssrc", "hubspotutk", "ajs_anonymous_id", "_hjid", "_hjFirstSeen", "_hjAbsoluteSessionInProgress",
		"_ttp", "_tt_enable_cookie", "_pin_unauth", "_rdt_uuid", "_scid", "_mkto_trk", "__qca", "_dd_s", "s_cc", "s_sq",
		"sbjs_current", "sbjs_current_add", "sbjs_first", "sbjs_first_add", "sbjs_migrations", "sbjs_session", "sbjs_udata": // WooCommerce
		return true
	}
	return slices.ContainsFunc(analyticsPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		strings.HasPrefix(name, "mp_") && strings.HasSuffix(name, "_mixpanel") ||
		strings.HasPrefix(name, "ph_") && strings.HasSuffix(name, "_posthog")
}

// isEdgeCookie reports whether a load balancer or a bot filter sets the cookie for its own use.
// By their vendors' manuals, these choose among equal servers or score a client.
//
// Some that look alike are left out, because they decide which page a client gets. cf_clearance
// and aws-waf-token prove that it passed a challenge, and AWSALBTG keeps it on a canary.
func isEdgeCookie(name string) bool {
	switch name {
	case "__cf_bm", "_cfuvid", "__cfruid", "__cflb", // Cloudflare
		"AWSALB", "AWSALBCORS", "GCLB", // Amazon, Google
		"ApplicationGatewayAffinity", "ApplicationGatewayAffinityCORS", "ASLBSA", "ASLBSACORS": // Azure
		return true
	}
	return strings.HasPrefix(name, "AWSALBAPP") // which is numbered
}

// IsInertCookie reports whether the cookie is known neither to identify a user to the origin, nor to change a page.
func IsInertCookie(name string) bool { return IsAnalyticsCookie(name) || isEdgeCookie(name) }

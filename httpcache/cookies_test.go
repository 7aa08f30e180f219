package httpcache

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCookiesOfTheEdgeAndOfAttributionAreNoCredentials(t *testing.T) {
	for _, vary := range []string{"", "Cookie"} {
		g := newRig(t, aroundRouter, Options{}, counting(cc, "max-age=600", "Vary", vary), nil)
		g.get("/")
		for _, name := range []string{"__cf_bm", "_cfuvid", "sbjs_first", "sbjs_udata", "AWSALB", "AWSALBCORS", "AWSALBAPP-0", "GCLB", "ASLBSA"} {
			assert.True(t, g.isHit("/", "Cookie", name+"=YWJj=="), name)
		}
		for _, name := range []string{"cf_clearance", "CF_Authorization", "aws-waf-token", "AWSALBTG", "AWSALBAuthNonce", "AWSELBAuthSessionCookie-0", "OptanonConsent"} {
			assert.False(t, g.isHit("/", "Cookie", "__cf_bm=a; "+name+"=b"), name)
		}
	}
}

func TestABalancersCookieReachesItWithASessionAndShapesNoSharedPage(t *testing.T) {
	g := newRig(t, aroundRouter, Options{Rules: []Rule{{PerUser: true}}}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond(w, r.Header.Get("Cookie"), cc, "max-age=600", "Vary", "Cookie")
	}), nil)
	for cookies, want := range map[string]string{"_ga=1; AWSALB=": "", "sid=alice; _ga=1; AWSALB=": "sid=alice; AWSALB=b"} {
		g.get("/", "Cookie", cookies+"a") // shows that the page varies by cookies
		assert.Equal(t, want, g.get("/", "Cookie", cookies+"b").body)
		assert.True(t, g.isHit("/", "Cookie", cookies+"c"), "the balancer renews its cookie with each response")
	}
}

// These are the rules that docs/http.md gives to copy.
func TestRulesForConsentCookiesAndAMesh(t *testing.T) {
	g := newRig(t, aroundRouter, Options{Rules: []Rule{{
		IgnoreCookies: []string{"OptanonConsent", "OptanonAlertBoxClosed"}, KeyCookies: []string{"cookie_notice_accepted"},
		KeyHeaders: []string{"X-Forwarded-Client-Cert", "l5d-client-id"},
	}}}, counting(cc, "max-age=600"), nil)
	for _, c := range []struct{ name, value, want string }{
		{"Cookie", "OptanonConsent=a", "1"}, {"Cookie", "OptanonConsent=b", "1"},
		{"Cookie", "cookie_notice_accepted=true", "2"}, {"Cookie", "cookie_notice_accepted=true", "2"},
		{"X-Forwarded-Client-Cert", "URI=cart", "3"}, {"X-Forwarded-Client-Cert", "URI=cart", "3"}, {"X-Forwarded-Client-Cert", "URI=ads", "4"},
		{"l5d-client-id", "cart", "5"}, {"l5d-client-id", "cart", "5"}, {"l5d-client-id", "ads", "6"},
	} {
		assert.Equal(t, c.want, g.get("/", c.name, c.value).body, "%+v", c)
	}
}

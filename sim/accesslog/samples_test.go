package accesslog

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var noon = time.Date(2024, 3, 15, 12, 0, 0, 0, time.UTC)

// hit is one request, to be written in any format.
type hit struct {
	at           time.Time
	method, path string
	load         time.Duration
}

const (
	clfTime = "02/Jan/2006:15:04:05 -0700"
	agent   = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/122.0.0.0 Safari/537.36"
)

func commonLine(h hit) string {
	return fmt.Sprintf(`192.0.2.7 - - [%s] "%s %s HTTP/1.1" 200 5120`, h.at.Format(clfTime), h.method, h.path)
}

func combinedLine(h hit) string { return commonLine(h) + ` "https://example.org/" "` + agent + `"` }

func epoch(t time.Time) string { return fmt.Sprintf("%d.%03d", t.Unix(), t.Nanosecond()/1e6) }

// sample is a way to write a log, and what that way keeps.
type sample struct {
	name, format, header string
	host                 string
	wholeSeconds, noLoad bool
	opts                 Options
	line                 func(hit) string
}

var samples = []sample{
	{name: "common", format: "common", wholeSeconds: true, noLoad: true, line: commonLine},
	{name: "combined", format: "combined", wholeSeconds: true, noLoad: true, line: combinedLine},
	{name: "apache-vhost", format: "combined", host: "shop.example", wholeSeconds: true, opts: Options{DurationUnit: "us"}, line: func(h hit) string {
		return fmt.Sprintf("shop.example:443 %s %d", combinedLine(h), h.load.Microseconds())
	}},
	{name: "nginx-labels", format: "combined", wholeSeconds: true, line: func(h hit) string {
		return fmt.Sprintf(`%s "-" uct="0.001" rt=%.3f urt="0.002, 0.003"`, combinedLine(h), h.load.Seconds())
	}},
	{name: "ingress-nginx", format: "combined", wholeSeconds: true, line: func(h hit) string {
		return fmt.Sprintf(`%s 532 %.3f [default-shop-80] [] 10.244.1.15:8080 19 0.001 200 c3f5a1`, combinedLine(h), h.load.Seconds())
	}},
	{name: "traefik-common", format: "combined", wholeSeconds: true, line: func(h hit) string {
		return fmt.Sprintf(`%s 42 "shop@docker" "http://172.18.0.3:80" %dms`, combinedLine(h), h.load.Milliseconds())
	}},
	{name: "envoy", format: "envoy", host: "shop.example", line: func(h hit) string {
		return fmt.Sprintf(`[%s] "%s %s HTTP/2" 200 - 0 5120 %d 3 "10.0.35.28" "%s" "cc21d9b0-cf5c-432b" "shop.example" "tcp://10.0.2.1:80"`,
			h.at.Format("2006-01-02T15:04:05.000Z"), h.method, h.path, h.load.Milliseconds(), agent)
	}},
	{name: "istio", format: "envoy", host: "shop.example:9080", line: func(h hit) string {
		return fmt.Sprintf(`[%s] "%s %s HTTP/1.1" 200 - via_upstream - "-" 0 5120 %d 3 "-" "curl/8.5" "84961386" "shop.example:9080" "10.44.1.27:80" outbound|9080||shop 10.44.1.23:37652 10.0.45.184:8000 10.44.1.23:46520 - default`,
			h.at.Format("2006-01-02T15:04:05.000Z"), h.method, h.path, h.load.Milliseconds())
	}},
	{name: "alb", format: "alb", host: "shop.example", line: func(h hit) string {
		return fmt.Sprintf(`h2 %[1]s app/shop/50dc6c495c0c9188 192.0.2.7:2817 10.0.0.1:80 0.001 %.3[2]f 0.002 200 200 34 366 "%[3]s https://shop.example:443%[4]s HTTP/2.0" "%[5]s" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 arn:aws:elasticloadbalancing:us-east-2:123456789012:targetgroup/shop/73e2d6bc24d8a067 "Root=1-58337281-1d84f3d73c47ec4e58577259" "shop.example" "-" 1 %[1]s "forward" "-" "-" "10.0.0.1:80" "200" "-" "-"`,
			h.at.Format("2006-01-02T15:04:05.000000Z"), h.load.Seconds(), h.method, h.path, agent)
	}},
	{name: "s3", format: "s3", host: "shop", wholeSeconds: true, line: func(h hit) string {
		return fmt.Sprintf(`5f2c9a shop [%s] 192.0.2.7 - 7K2M9Q REST.%[2]s.OBJECT products "%[2]s %s HTTP/1.1" 200 - 5120 5120 %d 3 "-" "%s" - aG9zdA== - - - shop.s3.amazonaws.com TLSv1.3 - -`,
			h.at.Format(clfTime), h.method, h.path, h.load.Milliseconds(), agent)
	}},
	{name: "cloudflare", format: "cloudflare", host: "shop.example", line: func(h hit) string {
		return fmt.Sprintf(`{"ClientIP":"192.0.2.7","ClientRequestHost":"shop.example","ClientRequestMethod":"%s","ClientRequestURI":"%s","EdgeResponseStatus":200,"EdgeStartTimestamp":%d,"EdgeTimeToFirstByteMs":9,"OriginResponseDurationMs":%d}`,
			h.method, h.path, h.at.UnixNano(), h.load.Milliseconds())
	}},
	{name: "caddy", format: "caddy", host: "shop.example", line: func(h hit) string {
		return fmt.Sprintf(`{"level":"info","ts":%s,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"192.0.2.7","remote_port":"41342","client_ip":"192.0.2.7","proto":"HTTP/2.0","method":"%s","host":"shop.example","uri":"%s","headers":{"User-Agent":["%s"],"Accept":["*/*"],"Accept-Encoding":["gzip, deflate, br"]},"tls":{"resumed":false,"version":772,"cipher_suite":4865,"proto":"h2","server_name":"shop.example"}},"bytes_read":0,"user_id":"","duration":%g,"size":5120,"status":200,"resp_headers":{"Server":["Caddy"],"Etag":["\"a}\""],"Content-Type":["text/html; charset=utf-8"]}}`,
			epoch(h.at), h.method, h.path, agent, h.load.Seconds())
	}},
	{name: "traefik", format: "traefik", host: "shop.example", line: func(h hit) string {
		return fmt.Sprintf(`{"ClientAddr":"192.0.2.7:19739","ClientHost":"192.0.2.7","ClientPort":"19739","ClientUsername":"-","DownstreamContentSize":19,"DownstreamStatus":200,"Duration":%d,"OriginContentSize":19,"OriginDuration":1583042,"OriginStatus":200,"Overhead":66708,"RequestAddr":"shop.example","RequestContentSize":0,"RequestCount":1,"RequestHost":"shop.example","RequestMethod":"%s","RequestPath":"%s","RequestPort":"-","RequestProtocol":"HTTP/1.1","RequestScheme":"http","RetryAttempts":0,"RouterName":"shop@file","ServiceAddr":"127.0.0.1:8080","ServiceName":"shop@file","ServiceURL":"http://127.0.0.1:8080","StartLocal":"%[4]s","StartUTC":"%[4]s","entryPointName":"web","level":"info","msg":"","time":"%s"}`,
			h.load, h.method, strings.ReplaceAll(h.path, "&", `\u0026`), h.at.Format(time.RFC3339Nano), h.at.Format(time.RFC3339))
	}},
	{name: "nginx-json", format: "json", host: "shop.example", line: func(h hit) string {
		path, args, _ := strings.Cut(h.path, "?")
		return fmt.Sprintf(`{"time_local": "%s", "msec": "%s", "remote_addr": "192.0.2.7", "request_method": "%s", "host": "Shop.Example", "uri": "%s", "args": "%s", "status": "200", "request_time": "%.3f", "http_user_agent": "%s"}`,
			h.at.Format(clfTime), epoch(h.at), h.method, path, args, h.load.Seconds(), agent)
	}},
	{name: "haproxy", format: "haproxy", line: func(h hit) string {
		return fmt.Sprintf(`%s lb haproxy[41]: 192.0.2.7:33317 [%s] public~ shop/web2 1/0/2/3/%d 200 2750 - - ---- 1/1/1/1/0 0/0 {shop.example|curl 8} "%s %s HTTP/1.1"`,
			h.at.Format(time.Stamp), h.at.Format("02/Jan/2006:15:04:05.000"), h.load.Milliseconds(), h.method, h.path)
	}},
	{name: "gin", format: "gin", wholeSeconds: true, line: func(h hit) string {
		return fmt.Sprintf(`[GIN] %s | 200 | %13v | %15s | %-7s %q`, h.at.Format("2006/01/02 - 15:04:05"), h.load, "::1", h.method, h.path)
	}},
	{name: "logfmt", format: "logfmt", line: func(h hit) string {
		return fmt.Sprintf(`ts=%s level=info method=%s took=%s status=200 path=%q`, h.at.Format(time.RFC3339Nano), h.method, h.load, h.path)
	}},
	{name: "w3c", format: "w3c", host: "shop.example", wholeSeconds: true, header: "#Version: 1.0\n#Fields: date time time-taken cs-method cs(Host) cs-uri-stem cs-uri-query sc-status sc-bytes\n", line: func(h hit) string {
		path, query, _ := strings.Cut(h.path, "?")
		return fmt.Sprintf("%s\t%.3f\t%s\tshop.example\t%s\t%s\t200\t5120", h.at.Format("2006-01-02\t15:04:05"), h.load.Seconds(), h.method, path, query)
	}},
	{name: "iis-advanced", format: "w3c", header: "#Software: IIS Advanced Logging Module\n#Fields:  date-local time-local cs-method cs-uri-stem cs-uri-query cs(User-Agent) sc-status TimeTakenMS\n", line: func(h hit) string {
		path, query, _ := strings.Cut(h.path, "?")
		return fmt.Sprintf(`%s %s %s %s "%s" 200 %d`, h.at.Format("2006-01-02 15:04:05.000"), h.method, path, query, agent, h.load.Milliseconds())
	}},
	{name: "docker", format: "combined", wholeSeconds: true, line: func(h hit) string {
		return fmt.Sprintf(`{"log":%q,"stream":"stdout","time":"%s"}`, fmt.Sprintf("%s rt=%.3f\n", combinedLine(h), h.load.Seconds()), h.at.Format(time.RFC3339))
	}},
	{name: "csv", format: "csv", header: "timestamp,method,url,status,duration_ms,agent\n", line: func(h hit) string {
		return fmt.Sprintf(`%s,%s,%s,200,%d,"%s"`, h.at.Format(time.RFC3339Nano), h.method, h.path, h.load.Milliseconds(), agent)
	}},
	{name: "csv-semicolons", format: "csv", header: "Traffic, March\n\nDate;Time;Request;Response time (s);Status\n", line: func(h hit) string {
		return fmt.Sprintf("%s;%s %s HTTP/1.1;%s;200", h.at.Format("02.01.2006;15:04:05,000"), h.method, h.path,
			strings.Replace(fmt.Sprint(h.load.Seconds()), ".", ",", 1))
	}},
	{name: "tsv", format: "tsv", header: "ts\tverb\tpath\tlatency\n", line: func(h hit) string {
		return fmt.Sprintf("%d\t%s\t%s\t%s", h.at.UnixMilli(), h.method, h.path, h.load)
	}},
}

// traffic is n requests for the given number of keys; every tenth is a POST.
func traffic(n, keys int, gap time.Duration) []hit {
	hits := make([]hit, n)
	for i := range hits {
		hits[i] = hit{
			noon.Add(time.Duration(i) * gap), "GET",
			fmt.Sprintf("/products/%d?lang=en&page=2", i*7919%keys), time.Duration(1+i*37%1500) * time.Millisecond,
		}
		switch i % 10 {
		case 4:
			hits[i].method = "HEAD"
		case 9:
			hits[i].method = "POST"
		}
	}
	return hits
}

func (s sample) lines(hits []hit) []string {
	lines := make([]string, len(hits))
	for i, h := range hits {
		lines[i] = s.line(h)
	}
	return lines
}

func (s sample) join(lines []string) string { return s.header + strings.Join(lines, "\n") + "\n" }
func (s sample) text(hits []hit) string     { return s.join(s.lines(hits)) }

func mustRead(t testing.TB, text string, opts Options) *Log {
	t.Helper()
	log, err := Read(t.Context(), strings.NewReader(text), opts)
	require.NoError(t, err)
	return log
}

func gzipped(t testing.TB, text string) string {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

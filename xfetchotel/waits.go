package xfetchotel

import (
	"context"

	"go.opentelemetry.io/otel/trace"
)

// TraceWait returns a value for httpcache.Options.TraceWait. A traced request that waits for
// another's load then has a span for that time. [Instrument] sets it for an [xfetch.Cache],
// whose spans also have a link to the load's.
func TraceWait(name string, cfg Config) func(context.Context) (end func(load context.Context)) {
	tracer, spanName, attributes := cfg.tracer(), "xfetch.wait "+name, trace.WithAttributes(cacheKey.String(name))
	return func(reader context.Context) func(context.Context) {
		if !trace.SpanContextFromContext(reader).IsValid() {
			return nil // a trace of nothing but a wait says nothing
		}
		_, span := tracer.Start(reader, spanName, attributes)
		return func(load context.Context) {
			if loading := trace.SpanContextFromContext(load); loading.IsValid() {
				span.AddLink(trace.Link{SpanContext: loading})
			}
			span.End()
		}
	}
}

package xfetchotel

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/xfetch/xfetch/xfetch"
)

// Instrument changes a cache's options so that each call of a loader has a span, and
// each load is timed. Call it last before [xfetch.New]: it sets Trace and TraceWait, and adds to any
// LoadContext and OnLoad that the options have. They need a Name.
//
// A load that its caller waits for is a child of the caller's span. A refresh may
// outlast the request, or start long after it, so it begins a trace of its own, with
// a link to the request.
func Instrument[K comparable, V any](opts *xfetch.Options[K, V], cfg Config) error {
	switch {
	case opts.Name == "":
		return errors.New("xfetchotel: Options.Name is required, to tell this cache's spans and metrics from another's")
	case opts.Trace != nil || opts.TraceWait != nil:
		return errors.New("xfetchotel: Options.Trace or TraceWait is set already")
	}
	timer, err := newLoadTimer(opts.Name, cfg.meter())
	if err != nil {
		return fmt.Errorf("xfetchotel: %w", err)
	}
	opts.LoadContext = keepSpanContext(opts.LoadContext)
	opts.Trace = loadTracer{opts.Name, "xfetch.load " + opts.Name, cfg.tracer()}.start
	opts.TraceWait = TraceWait(opts.Name, cfg)
	onLoad := opts.OnLoad
	opts.OnLoad = func(ctx context.Context, key K, event xfetch.LoadEvent) {
		timer.record(ctx, event)
		if onLoad != nil {
			onLoad(ctx, key, event)
		}
	}
	return nil
}

// keepSpanContext copies only the IDs of the caller's span, which stay valid after the request.
func keepSpanContext(others func(context.Context) context.Context) func(context.Context) context.Context {
	return func(caller context.Context) context.Context {
		kept := context.Background()
		if others != nil {
			kept = others(caller)
		}
		if span := trace.SpanContextFromContext(caller); span.IsValid() {
			return trace.ContextWithSpanContext(kept, span)
		}
		return kept
	}
}

type loadTracer struct {
	cache, spanName string
	tracer          trace.Tracer
}

func (t loadTracer) start(ctx context.Context, load xfetch.TraceStart) (context.Context, func(xfetch.TraceEnd)) {
	options := []trace.SpanStartOption{
		trace.WithAttributes(cacheKey.String(t.cache), causeKey.String(load.Cause.String()), keysKey.Int(load.Keys)),
	}
	if request := trace.SpanContextFromContext(ctx); load.Cause.InBackground() && request.IsValid() {
		options = append(options, trace.WithNewRoot(), trace.WithLinks(trace.Link{SpanContext: request}))
	}
	ctx, span := t.tracer.Start(ctx, t.spanName, options...)
	return ctx, func(end xfetch.TraceEnd) {
		defer span.End()
		if !span.IsRecording() {
			return
		}
		span.SetAttributes(fromLoaderKey.Int(end.FromLoader), fromRemoteKey.Int(end.FromRemote))
		if end.Err != nil {
			span.SetAttributes(errorTypeKey.String(errorType(end.Err)))
			span.SetStatus(codes.Error, "")
		}
	}
}

type loadTimer struct {
	cache     attribute.KeyValue
	durations metric.Float64Histogram
	answered  map[xfetch.Cause]metric.MeasurementOption // the usual attributes, sorted once
}

func newLoadTimer(name string, meter metric.Meter) (*loadTimer, error) {
	var bounds []float64
	for bound := range (xfetch.Histogram{}).Buckets() {
		bounds = append(bounds, bound.Seconds())
	}
	t := &loadTimer{cache: cacheKey.String(name), answered: map[xfetch.Cause]metric.MeasurementOption{}}
	for _, cause := range []xfetch.Cause{xfetch.CauseMiss, xfetch.CauseRefresh, xfetch.CauseBooked} {
		t.answered[cause] = metric.WithAttributes(t.cache, causeKey.String(cause.String()))
	}
	var err error
	t.durations, err = meter.Float64Histogram("xfetch.load_duration",
		metric.WithUnit("s"), metric.WithDescription("How long loads from the origin took."), metric.WithExplicitBucketBoundaries(bounds...))
	return t, err
}

func (t *loadTimer) record(ctx context.Context, load xfetch.LoadEvent) {
	attributes := t.answered[load.Cause]
	if load.Err != nil && !errors.Is(load.Err, xfetch.ErrNotFound) {
		attributes = metric.WithAttributes(t.cache, causeKey.String(load.Cause.String()), errorTypeKey.String(errorType(load.Err)))
	} else if attributes == nil {
		attributes = metric.WithAttributes(t.cache, causeKey.String(load.Cause.String()))
	}
	t.durations.Record(ctx, load.Duration.Seconds(), attributes)
}

// errorType classes an error without its message, which may quote the key.
func errorType(err error) string {
	_, panicked := errors.AsType[*xfetch.PanicError](err)
	switch {
	case panicked:
		return "panic"
	case errors.Is(err, xfetch.ErrOverloaded):
		return "overloaded"
	case errors.Is(err, xfetch.ErrBackoff):
		return "backoff"
	case errors.Is(err, xfetch.ErrClosed):
		return "closed"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	}
	return fmt.Sprintf("%T", err)
}

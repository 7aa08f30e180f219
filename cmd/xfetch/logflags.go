package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"
	_ "time/tzdata" // --time-zone must work where the system has no zone database

	"github.com/xfetch/xfetch/sim/accesslog"
)

const (
	standardInput    = "-"
	largeLogRequests = 5_000_000
	readingGCPercent = 20
)

type logFlags struct {
	Log     []string `sep:"none" placeholder:"FILE" help:"Replay this access log or recording, plain or gzipped; - is standard input. Repeat it to merge several."`
	Status  []string `placeholder:"LIST" help:"Replay only these statuses, such as 2xx,302, or all (default: those that a cache stores)."`
	Include []string `sep:"none" placeholder:"PATH" help:"Replay only these paths, such as '/api/*'. May be repeated."`
	Exclude []string `sep:"none" placeholder:"PATH" help:"Leave out these paths, such as '*.css'. May be repeated."`

	ShowKeys bool `help:"Print keys whole. Without it, reports mask all that may be a token or an address."`

	Layout logLayoutFlags `embed:""`
}

// logLayoutFlags settle what a log's content leaves open.
type logLayoutFlags struct {
	TimeField     string `placeholder:"NAME" help:"The column or field that holds the time, if its name is unusual."`
	MethodField   string `placeholder:"NAME" help:"The same for the method, or none."`
	PathField     string `placeholder:"NAME" help:"The same for the path, URL or key."`
	QueryField    string `placeholder:"NAME" help:"The same for the query, or none."`
	HostField     string `placeholder:"NAME" help:"The same for the host, or none."`
	StatusField   string `placeholder:"NAME" help:"The same for the status."`
	DurationField string `placeholder:"NAME" help:"The same for the response time, or none."`
	DurationUnit  string `placeholder:"UNIT" help:"The unit of bare response times: s, ms, us or ns."`
	DateOrder     string `placeholder:"ORDER" help:"How to read 01/02/2024: dmy or mdy."`
	TimeLayout    string `placeholder:"LAYOUT" help:"A Go layout for unusual timestamps; or s, ms, us, ns or days for numbers."`
	TimeZone      string `placeholder:"ZONE" help:"The zone of the charts, and of timestamps that name none, such as Europe/Paris."`
}

func (f *logFlags) describesLog() bool {
	return f.Layout != logLayoutFlags{} || len(f.Status)+len(f.Include)+len(f.Exclude) > 0
}

func (f *logFlags) check() error {
	if f.Log == nil && f.describesLog() {
		return errors.New("the flags that describe a log need --log")
	}
	if slices.Contains(f.Log, "") {
		return errors.New("--log is empty: give a file, or - for standard input")
	}
	_, filterErr := newRequestFilter(f.Status, f.Include, f.Exclude)
	_, err := f.Layout.options()
	return errors.Join(filterErr, err)
}

func (f *logLayoutFlags) options() (accesslog.Options, error) {
	opts := accesslog.Options{
		TimeField: f.TimeField, MethodField: f.MethodField, PathField: f.PathField,
		QueryField: f.QueryField, HostField: f.HostField, StatusField: f.StatusField, DurationField: f.DurationField,
		DurationUnit: f.DurationUnit, DateOrder: f.DateOrder, TimeLayout: f.TimeLayout,
	}
	if f.TimeZone != "" {
		var err error
		if opts.Location, err = time.LoadLocation(f.TimeZone); err != nil {
			return opts, fmt.Errorf("--time-zone: %w; give a name such as Europe/Paris or UTC", err)
		}
	}
	return opts, opts.Check()
}

// logSource is an open log.
type logSource struct {
	io.ReadCloser
	name string
	file fs.FileInfo // nil for a pipe
}

// logSources are the open files of all --log flags.
type logSources []*logSource

func (sources logSources) close() {
	for _, s := range sources {
		_ = s.Close() // it was only read
	}
}

// open returns the sources that it has opened, even with an error.
func (f *logFlags) open(stdin io.Reader) (sources logSources, err error) {
	for i, name := range f.Log {
		source, err := openLog(name, stdin)
		if err != nil {
			return sources, err
		}
		sources = append(sources, source)
		if slices.Contains(f.Log[:i], name) || slices.ContainsFunc(sources[:i], func(s *logSource) bool { return os.SameFile(s.file, source.file) }) {
			return sources, fmt.Errorf("--log: %s is given twice, which would double its traffic", source.name)
		}
	}
	return sources, nil
}

func openLog(name string, stdin io.Reader) (*logSource, error) {
	if name == standardInput {
		if isTerminal(stdin) {
			return nil, errors.New("--log -: standard input is a terminal; pipe a log into it")
		}
		return &logSource{io.NopCloser(stdin), "standard input", regularFile(stdin)}, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("--log: %w", err)
	}
	return &logSource{file, name, regularFile(file)}, nil
}

func regularFile(r io.Reader) fs.FileInfo {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info
		}
	}
	return nil
}

func (f *logFlags) readLogs(ctx context.Context, sources logSources, stderr io.Writer) (*accesslog.Log, error) {
	opts, err := f.Layout.options()
	filter, filterErr := newRequestFilter(f.Status, f.Include, f.Exclude)
	if err := errors.Join(err, filterErr); err != nil {
		return nil, err
	}
	opts.Keep = filter.keep
	var size int64
	var named []accesslog.Source
	for _, s := range sources {
		named = append(named, accesslog.Source{Name: s.name, Reader: s})
		if s.file == nil || size < 0 {
			size = -1 // a pipe's is unknown
		} else {
			size += s.file.Size()
		}
	}
	bar := newProgress(stderr, "Reading")
	defer bar.clear()
	opts.Progress = func(bytesRead int64) { bar.set(bytesRead, size) }
	restoreGC := collectOften()
	log, err := accesslog.Merge(ctx, named, opts)
	restoreGC()
	if err != nil {
		return nil, err
	}
	log.Notes = append(filter.notes(log.LeftOut), log.Notes...)
	// By default the runtime lets a heap double, and most of this one is the log.
	if len(log.Requests) >= largeLogRequests && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
		runtime.GC() // so that the percentage is of the log, and not of the reader's tables too
	}
	return log, nil
}

// collectOften keeps the garbage of reading a log small. That takes little time,
// since the collector need not scan requests, which hold no pointers.
func collectOften() (restore func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	before := debug.SetGCPercent(readingGCPercent)
	return func() { debug.SetGCPercent(before) }
}

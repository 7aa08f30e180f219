package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/xfetch/xfetch/sim/report"
)

// outFile is a place that a report can be written to.
type outFile struct {
	name   string // as the user gave it
	path   string // with links followed, so that they survive the rename
	format report.Format
	old    fs.FileInfo // nil if the file is new
}

// checkOutFile finds out now what would make writing fail after a long run. The
// log may be nil.
func checkOutFile(name string, log *logSource) (*outFile, error) {
	format, err := report.FormatOf(name)
	if err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	f := &outFile{name: name, path: name, format: format}
	if f.old, err = os.Stat(name); err == nil {
		err = f.checkReplaceable(log)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return nil, f.explain(err)
	}
	probe, err := f.createTemporary()
	if err != nil {
		return nil, f.explain(err)
	}
	return f, f.explain(errors.Join(probe.Close(), os.Remove(probe.Name())))
}

func (f *outFile) checkReplaceable(log *logSource) (err error) {
	if !f.old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if log != nil && log.file != nil && os.SameFile(f.old, log.file) {
		return errors.New("it is the log that is being read")
	}
	if f.path, err = filepath.EvalSymlinks(f.name); err != nil {
		return err
	}
	old, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer old.Close()
	if log == nil || log.file != nil {
		return nil
	}
	// A pipe does not say which file feeds it.
	start, err := io.ReadAll(io.LimitReader(old, 64))
	if err == nil && len(start) > 0 && !f.format.Recognizes(start) {
		return errors.New("it exists and may be the log that is piped in: remove it, or choose another name")
	}
	return err
}

func (f *outFile) createTemporary() (*os.File, error) {
	// Unlike os.CreateTemp, this leaves the permissions to the umask.
	name := filepath.Join(filepath.Dir(f.path), ".xfetch-"+rand.Text())
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// write replaces the file in one step, or leaves it as it was.
func (f *outFile) write(r *report.Report) error {
	var content bytes.Buffer
	if err := r.Write(&content, f.format); err != nil {
		return f.explain(err)
	}
	temporary, err := f.createTemporary()
	if err != nil {
		return f.explain(err)
	}
	defer os.Remove(temporary.Name())
	if f.old != nil {
		err = temporary.Chmod(f.old.Mode().Perm())
	}
	if err == nil {
		_, err = content.WriteTo(temporary)
	}
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return f.explain(err)
	}
	return f.explain(os.Rename(temporary.Name(), f.path))
}

// explain names the user's file in place of a temporary one.
func (f *outFile) explain(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("--out: cannot write %s: %w", f.name, err)
}

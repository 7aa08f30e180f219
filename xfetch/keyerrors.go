package xfetch

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/xfetch/xfetch/internal/engine"
)

// KeyErrors is an error for [Options.LoadMany] to return when only some keys failed. Each
// of them gets its own error, and the other keys that LoadMany left out are not found.
// It may be wrapped, or joined with other KeyErrors. An empty one is no error.
type KeyErrors[K comparable] map[K]error

// Error quotes one of the errors and no key, since a key may be a token.
func (e KeyErrors[K]) Error() string {
	var messages []string
	for _, err := range e.Unwrap() {
		messages = append(messages, err.Error())
	}
	if len(messages) == 0 {
		return "xfetch: no key failed"
	}
	return fmt.Sprintf("xfetch: %d of a batch's keys failed, one with: %s", len(messages), slices.Min(messages))
}

// Unwrap returns the keys' errors, in no particular order.
func (e KeyErrors[K]) Unwrap() []error {
	return slices.DeleteFunc(slices.Collect(maps.Values(e)), func(err error) bool { return err == nil })
}

// batchError is what the error of a LoadMany says of its keys.
type batchError[K comparable] struct {
	byKey   []KeyErrors[K]
	failed  bool // some part of it is a failure, and names no keys
	private bool // some part of it that is not a single key's
}

// add takes in an error, and all that it wraps and joins.
func (b *batchError[K]) add(err error) {
	var parts []error
	switch err := err.(type) { //nolint:errorlint // this is the walk that errors.As makes
	case nil:
		return
	case KeyErrors[K]:
		b.byKey = append(b.byKey, err)
		return
	case interface{ Unwrap() []error }:
		parts = err.Unwrap()
	case interface{ Unwrap() error }:
		parts = []error{err.Unwrap()}
	}
	b.private = b.private || engine.MarksPrivate(err)
	if is, ok := err.(interface{ Is(error) bool }); err == ErrNotFound || ok && is.Is(ErrNotFound) { //nolint:errorlint // as above
		return
	}
	b.failed = b.failed || !slices.ContainsFunc(parts, func(part error) bool { return part != nil })
	for _, part := range parts {
		b.add(part)
	}
}

func (b *batchError[K]) of(key K) error {
	for _, errs := range b.byKey {
		if err := errs[key]; err != nil {
			return err
		}
	}
	return nil
}

// ofTheRest returns the error of a key that has neither a value nor an error of its own.
func (b *batchError[K]) ofTheRest(err error) error {
	switch {
	case !b.failed && (err == nil || b.byKey != nil):
		return ErrNotFound
	case b.failed && (b.byKey != nil || errors.Is(err, ErrNotFound)):
		return mixedError{err, b.private}
	}
	return err
}

// mixedError joins a failure that names no keys with not-founds or KeyErrors. Nothing says
// whose the failure is, so it is that of all the keys that are left. They must not be taken
// for not found, nor for private because another key's error is.
type mixedError struct {
	error
	private bool
}

func (e mixedError) Is(target error) bool { return target != ErrNotFound && errors.Is(e.error, target) }
func (e mixedError) As(target any) bool {
	return (e.private || !engine.SeeksPrivate(target)) && errors.As(e.error, target)
}

package xfetch

import (
	"errors"
	"slices"

	"github.com/xfetch/xfetch/internal/core"
	"github.com/xfetch/xfetch/internal/engine"
)

// manyLoader is Options.LoadMany.
type manyLoader[K comparable, V any] Cache[K, V]

func (c *Cache[K, V]) pickLoadMany(core.Cause) engine.Loader[K, V] { return c.engine.LoadMany }

// Load keeps the values that come with an error, which then stands for the rest.
func (l *manyLoader[K, V]) Load(j *engine.Job[K, V], flights []*core.Flight[K, V]) {
	c := (*Cache[K, V])(l)
	keys := make([]K, len(flights))
	for i, f := range flights {
		keys[i] = f.Key
	}
	values, err := c.opts.LoadMany(j.Context(), keys)
	private := err != nil && engine.IsPrivate(err)
	if err == nil {
		err = ErrNotFound
	} else if errors.Is(err, ErrNotFound) && !onlyNotFound(err) {
		err = mixedError{err}
	}
	for _, f := range flights {
		value, found := values[f.Key]
		f.Outcome = core.Outcome[V]{Value: value, Private: private}
		if !found {
			f.Outcome.Err = err
		}
		c.inheritTags(f)
	}
}

// onlyNotFound reports whether every error that err joins is a not-found.
func onlyNotFound(err error) bool {
	joined, ok := errors.AsType[joinedError](err)
	if !ok {
		return errors.Is(err, ErrNotFound)
	}
	return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !onlyNotFound(part) })
}

type joinedError interface {
	error
	Unwrap() []error
}

// mixedError joins the not-founds of some keys with the failures of others. Nothing
// says which are which, so it is a failure for all, and does not match ErrNotFound.
type mixedError struct{ error }

func (e mixedError) Is(target error) bool { return target != ErrNotFound && errors.Is(e.error, target) }
func (e mixedError) As(target any) bool   { return errors.As(e.error, target) }

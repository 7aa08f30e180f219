package accesslog

import (
	"slices"
	"strings"
	"time"
	"unicode"
)

// column is a named field, with its values in the sample.
type column struct {
	name   string
	values []string
}

// addValue adds a value to the column of that name, which may be new.
func addValue(columns []column, name, value string) []column {
	if i := slices.IndexFunc(columns, func(c column) bool { return c.name == name }); i >= 0 {
		columns[i].values = append(columns[i].values, value)
	} else if len(columns) < maxColumns {
		columns = append(columns, column{name, []string{value}})
	}
	return columns
}

// mostly reports whether at least half of the column's values pass.
func (c column) mostly(passes func(string) bool) bool {
	return 2*count(c.values, passes) >= max(1, len(c.values))
}

func (c column) filled() bool { return count(c.values, absent) < len(c.values) }

func count[T any](items []T, passes func(T) bool) (n int) {
	for _, item := range items {
		if passes(item) {
			n++
		}
	}
	return n
}

// plainName drops case and punctuation: "Request URI" is "request_uri".
func plainName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// rank returns the place of name among the usual names of r, or -1, and the
// unit that the name of a duration states or implies.
func rank(name string, r role) (int, time.Duration) {
	for {
		plain := plainName(name)
		for i, usual := range usualNames[r] {
			suffix, ok := strings.CutPrefix(plain, usual)
			if ok && suffix == "" {
				return i, conventionalUnits[usual]
			}
			// "times" is a plural, unlike "time_s".
			if unit := unitNamed(suffix); ok && r == roleDuration && unit != 0 && (suffix != "s" || unitInName(name) != 0) {
				return i, unit
			}
		}
		outer, inner, nested := strings.Cut(name, ".")
		if !nested || !slices.Contains(requestObjects, plainName(outer)) {
			return -1, 0
		}
		name = inner
	}
}

// unitInName returns the unit that ends a name such as "wait_ms" or "Wait (s)".
func unitInName(name string) time.Duration {
	parts := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
	if len(parts) < 2 {
		return 0
	}
	return unitNamed(parts[len(parts)-1])
}

func listColumns(columns []column) string {
	const most = 40
	var shown []string
	for _, c := range columns[:min(len(columns), most)] {
		shown = append(shown, show(c.name))
	}
	if len(columns) > most {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}

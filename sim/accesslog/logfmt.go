package accesslog

import (
	"slices"
	"strconv"
	"strings"
)

// fewestPairs tells logfmt from a message that happens to hold an equals sign.
const fewestPairs = 3

// logfmtFields finds the named fields of lines such as `method=GET path="/a"`.
func logfmtFields(sample []line) *namedFields {
	n := &namedFields{name: "logfmt"}
	for _, l := range sample {
		eachPair(l.text, func(name, value string) { n.columns = addValue(n.columns, name, value) })
	}
	n.parser = func(picks []pick) parser {
		var names [roles]string
		for _, p := range picks {
			names[p.role] = n.columns[p.column].name
		}
		return logfmtParser(names[:])
	}
	return n
}

// logfmtParser reads the fields whose names stand at their roles.
func logfmtParser(names []string) parser {
	return func(text string, rec *record) flaw {
		repeated := false // as when two lines have run together
		f := eachPair(text, func(name, value string) {
			if r := slices.Index(names, name); r >= 0 {
				repeated, rec.field[r] = repeated || rec.field[r] != "" && rec.field[r] != value, value
			}
		})
		return flawIf(f != sound || repeated, flawTorn)
	}
}

// eachPair visits a line's pairs. A timestamp that begins the line, as syslog
// and Go's default logger write it, comes first under the name "when".
func eachPair(text string, visit func(name, value string)) flaw {
	w, pairs := words{rest: text}, 0
	if isDigit(text[0]) {
		when := w.next().value
		if clock, _, _ := strings.Cut(w.rest, " "); isTimeOfDay(clock) {
			when = text[:len(text)-len(w.rest)+len(clock)]
		}
		visit("when", when)
	}
	for w.rest != "" {
		pair := w.next()
		if pair.label == "" {
			continue
		}
		if pair.quoted && strings.Contains(pair.value, `\`) {
			if plain, err := strconv.Unquote(`"` + pair.value + `"`); err == nil {
				pair.value = plain
			}
		}
		visit(pair.label, pair.value)
		pairs++
	}
	return flawIf(w.torn || pairs < fewestPairs, flawTorn)
}

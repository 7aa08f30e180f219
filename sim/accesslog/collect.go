package accesslog

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/xfetch/xfetch/internal/chunked"
)

// maxRowLines is how many lines the quoted cells of one CSV row may span.
const maxRowLines = 100

const statusBadRequest = 400

// collector gathers the requests of all sources, in the order of their lines.
type collector struct {
	log      Log
	opts     *Options
	requests chunked.List[Request] // At counts from 1970
	lines    chunked.List[uint32]  // of each request
	keys     keyTable

	withHosts, withoutHosts string // the names of sources whose keys have a host, and have none
	ends                    []int  // of each source's requests
	total                   totals
	step                    time.Duration // of the times of the coarsest source; 0 if all are fine

	// The rest is of the source that is being read.
	format   *format
	times    *timeReader
	unit     time.Duration // the user's, for durations
	evidence evidence

	open      line // the start of a CSV row that ended inside a quote
	openLines int

	// Reused for every line.
	rec record
	key []byte
}

func (c *collector) note(sentences ...string) {
	for _, sentence := range sentences {
		if !slices.Contains(c.log.Notes, sentence) {
			c.log.Notes = append(c.log.Notes, sentence)
		}
	}
}

func (c *collector) skip(source, line int, reason flaw) {
	log := &c.log
	log.Skipped++
	if log.Skipped == 1 || cmp.Or(source-log.FirstSkippedSource, line-log.FirstSkippedLine) < 0 {
		log.FirstSkippedSource, log.FirstSkippedLine, log.FirstSkippedReason = source, line, string(reason)
	}
}

func (c *collector) parse(l line) flaw {
	if l.cut {
		return flawTorn
	}
	c.rec = record{}
	return c.format.parse(l.text, &c.rec)
}

func (c *collector) add(l line) error {
	if l.number <= c.format.headerLine {
		return nil
	}
	f := c.parse(l)
	// After an open quote, a line that is a whole row shows that the one before
	// was torn. Any other line may continue it.
	if c.openLines > 0 && f == sound {
		_, hasTime := c.times.read(c.rec.field[roleDate], c.rec.field[roleTime])
		f = flawIf(!hasTime, flawTime)
	}
	if c.openLines > 0 && f != sound && c.openLines < maxRowLines && len(c.open.text) < MaxLineBytes {
		joined := line{c.open.text + "\n" + l.text, c.open.number, l.cut}
		switch c.parse(joined) {
		case sound:
			l, f, c.openLines = joined, sound, 0
		case flawOpenQuote:
			c.open = joined
			c.openLines++
			return nil
		}
	}
	c.dropOpenRow()
	if f == sound {
		f = c.addRecord(l.number)
	}
	switch {
	case f == sound && c.evidence.requests == sampleLines: // spares the wait for a long log that will be refused
		return c.evidence.checkDurations()
	case f == sound:
	case f == flawLeftOut:
		c.log.LeftOut++
	case f == flawOpenQuote:
		c.open, c.openLines = line{text: strings.Clone(l.text), number: l.number}, 1
	case f != flawIgnore && l.text[0] != '#' && strings.TrimSpace(l.text) != "":
		c.skip(len(c.ends), l.number, f)
	}
	return nil
}

func (c *collector) dropOpenRow() {
	for ; c.openLines > 0; c.openLines-- {
		c.skip(len(c.ends), c.open.number, flawOpenQuote)
	}
}

func (c *collector) addRecord(line int) flaw {
	field := &c.rec.field
	method, target := splitRequestLine(field[rolePath])
	if method = cmp.Or(field[roleMethod], method); method == "" && c.format.allGET {
		method = "GET"
	}
	when, hasTime := c.times.read(field[roleDate], field[roleTime])
	status, _, _ := readDecimal(field[roleStatus])
	switch {
	case hasTime && (target == "-" && status > 0 || (target == "" || !isMethod(method)) && status == statusBadRequest):
		c.log.NoRequest++ // the server has logged a probe, or a connection that was never used
		return sound
	case absent(target):
		return flawNoRequest
	case !isMethod(method):
		return flawMethod
	case !hasTime:
		c.evidence.badTimes.add(line, strings.TrimSpace(field[roleDate]+" "+field[roleTime]))
		return flawTime
	}
	c.evidence.addStamp(when, c.requests.Len(), line, cmp.Or(field[roleDate], field[roleTime]))
	if !strings.EqualFold(method, "GET") && !strings.EqualFold(method, "HEAD") {
		c.log.OtherMethods++
		return sound
	}
	host, target := splitURL(target)
	if c.opts.Keep != nil {
		path, _, _ := strings.Cut(target, "?")
		if !c.opts.Keep(int(status), path) {
			return flawLeftOut
		}
	}
	if inURL, _ := splitURL(field[roleHost]); c.format.noHost || c.opts.HostField == none {
		host = ""
	} else {
		host = cmp.Or(host, inURL, field[roleHost])
	}
	c.key = appendKey(c.key[:0], host, target, field[roleQuery])
	if c.evidence.requests++; c.key[0] != '/' {
		c.evidence.hosts++
	}
	c.requests.Append(Request{At: time.Duration(when.at), Key: c.keys.number(c.key), LoadMicros: c.loadMicros(line)})
	c.lines.Append(uint32(line))
	return sound
}

func (c *collector) loadMicros(line int) uint32 {
	if c.opts.DurationField == none {
		return 0
	}
	value := c.rec.field[roleDuration]
	micros, result := readDuration(value, cmp.Or(c.unit, c.rec.unit), c.format.numbers)
	c.evidence.durations[result].add(line, value)
	if micros > implausibleMicros && c.unit == 0 {
		if _, own := cutUnit(value); own == 0 {
			c.evidence.implausible.add(line, value)
		}
	}
	return micros
}

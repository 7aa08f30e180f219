package recording

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// maxDuration keeps sums of a damaged recording's times from overflowing.
const maxDuration = 100 * 365 * 24 * time.Hour

var errDamaged = errors.New("the recording is damaged")

// Decoder reads one recording.
type Decoder struct {
	Header Header

	in      *bufio.Reader
	at      time.Duration
	classes []string
	err     error
}

// NewDecoder reads the header.
func NewDecoder(r io.Reader) (*Decoder, error) {
	d := &Decoder{in: bufio.NewReaderSize(r, 64<<10), classes: []string{""}}
	line, err := d.in.ReadSlice('\n')
	given, ok := strings.CutPrefix(strings.TrimSuffix(string(line), "\n"), Magic)
	switch n, notNumber := strconv.Atoi(given); {
	case !ok:
		return nil, errors.New("it is not a recording")
	case strings.HasSuffix(given, "\r"):
		return nil, errors.New("the recording's line ends have been changed: it is binary, so copy it as it is")
	case err == nil && (notNumber != nil || n != version):
		return nil, fmt.Errorf("the recording has format %.20q, and this release reads only %d", given, version)
	}
	if line, err = d.in.ReadSlice('\n'); err == nil {
		err = json.Unmarshal(line, &d.Header)
	}
	if err != nil {
		return nil, fmt.Errorf("the recording's header cannot be read: %w", err)
	}
	return d, nil
}

// Next reads an event into e. At the end it returns [io.EOF], or [io.ErrUnexpectedEOF] if
// the recording stops within an event.
func (d *Decoder) Next(e *Event) error {
	first, err := d.in.ReadByte()
	if err != nil {
		return err
	}
	d.at += d.duration()
	*e = Event{Kind: Kind(first), At: d.at}
	if thinning := e.Kind &^ (markedRead | pinnedRead); e.Kind&markedRead != 0 && thinning <= maxThinning {
		e.Kind, e.Thinning, e.Pinned = Read, uint8(thinning), e.Kind&pinnedRead != 0
	}
	if e.Kind.hasKey() {
		var id [8]byte
		copy(id[:], d.bytes(idBytes))
		e.Key = ID(binary.LittleEndian.Uint64(id[:]))
	}
	if e.Kind == Held {
		e.Age = d.duration()
	}
	if e.Kind == Held || e.Kind.isLoad() {
		e.Took = d.duration()
	}
	if e.Kind.hasLife() {
		e.Life, e.Stale = d.duration(), d.duration()
	}
	switch {
	case e.Kind.isLoad():
		e.Class = d.classes[d.upTo(uint64(len(d.classes)-1))]
	case e.Kind == Sampled:
		e.Count = d.upTo(maxDepth)
	case e.Kind == Lost:
		e.Count = d.number()
	case e.Kind == Counted:
		for _, n := range e.Totals.fields() {
			*n = d.number()
		}
	case e.Kind == class && len(d.classes) <= maxClasses:
		if d.classes = append(d.classes, string(d.bytes(int(d.upTo(maxClassBytes))))); d.err == nil {
			return d.Next(e)
		}
	case e.Kind == class || e.Kind > Unpinned || d.at > maxDuration:
		d.fail(errDamaged)
	}
	return d.err
}

func (d *Decoder) fail(err error) {
	if err == io.EOF { //nolint:errorlint // a reader never wraps it
		err = io.ErrUnexpectedEOF
	}
	d.err = cmp.Or(d.err, err)
}

func (d *Decoder) number() uint64 {
	n, err := binary.ReadUvarint(d.in)
	d.fail(err)
	return n
}

func (d *Decoder) upTo(limit uint64) uint64 {
	n := d.number()
	if n > limit {
		d.fail(errDamaged)
		return 0
	}
	return n
}

func (d *Decoder) duration() time.Duration {
	return time.Duration(min(d.number(), uint64(maxDuration/time.Microsecond))) * time.Microsecond
}

// bytes is valid until the next read.
func (d *Decoder) bytes(n int) []byte {
	b, err := d.in.Peek(n)
	d.fail(err)
	_, _ = d.in.Discard(len(b))
	return b
}

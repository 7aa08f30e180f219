package accesslog

import (
	"errors"
	"fmt"
	"strings"
)

// probeLines of the sample are tried in each format, of which there are many.
const probeLines = 200

var errEmpty = errors.New("the log is empty")

// unknownFormat is the error for lines that no format reads.
type unknownFormat struct{ error }

// unpackers are the commands for files that begin with these bytes.
var unpackers = map[string]string{"\x28\xb5\x2f\xfd": "zstd -dc", "\xfd7zXZ": "xz -dc", "BZh9": "bzip2 -dc"}

// detect picks the format that reads the sample. It goes by all of the sample's
// lines, since any one of them may be torn or a message from the server.
func detect(sample []line, opts *Options) (*format, error) {
	if len(sample) == 0 {
		return nil, errEmpty
	}
	if t, ok := findHeader(sample, opts); ok {
		return t.fields(sample).format(opts)
	}
	return detectLines(sample, opts)
}

// detectLines picks among the formats that have no header.
func detectLines(sample []line, opts *Options) (*format, error) {
	var candidates []*format
	for _, l := range layouts {
		candidates = append(candidates, l.formats()...)
	}
	common, objects, pairs := newCommon(opts), &format{parse: new(jsonObject).parse}, &format{parse: logfmtParser(nil)}

	// A later format is looser, and takes some lines of an earlier one too.
	var best *format
	most := 0
	for _, f := range append(candidates, common, objects, pairs) {
		if n := len(parseEvery(1+len(sample)/probeLines, sample, f)); n > 2*most {
			best, most = f, n
		}
	}
	switch best {
	case nil:
		return nil, unknownFormat{unrecognised(sample)}
	case objects:
		return jsonFields(sample).format(opts)
	case pairs:
		return logfmtFields(sample).format(opts)
	case common:
		describeCommon(best, parseEvery(1, sample, best))
		if strings.Count(sample[len(sample)/2].text, `"`) >= 6 {
			best.name = "combined"
		}
	}
	for r, name := range opts.fields() {
		selectable := role(r) == roleHost || role(r) == roleDuration
		switch {
		case name == none && selectable:
			best.fields[r] = ""
		case name == "":
		case !selectable || best != common:
			return nil, fmt.Errorf("%s does not apply to the %s log format, whose fields are fixed", role(r).flag(), best.name)
		case best.fields[r] == "":
			return nil, fmt.Errorf("%s: no line has a field %q after its size; give a label, or a position counted from there", role(r).flag(), name)
		}
	}
	return best, nil
}

func parseEvery(stride int, sample []line, f *format) (records []record) {
	rec := new(record)
	for i := 0; i < len(sample); i += stride {
		if *rec = (record{}); f.parse(sample[i].text, rec) == sound && rec.field[rolePath] != "-" { // a dash fits too many formats
			records = append(records, *rec)
		}
	}
	return records
}

// unrecognised explains a sample that no format reads.
func unrecognised(sample []line) error {
	const piped = "no usable line: %s; pipe it in, as in: %s FILE | xfetch tune --log -"
	first := sample[0].text
	for magic, command := range unpackers {
		if strings.HasPrefix(first, magic) {
			return fmt.Errorf(piped, "the file is compressed, and only gzip is read as it is", command)
		}
	}
	for _, l := range sample {
		if strings.ContainsAny(l.text, "\x00\x01\x02\x03") {
			return errors.New("no usable line: the file is not text; unpack it (only gzip is read as it is), or save a spreadsheet as CSV")
		}
	}
	if first == "[" || first == "{" || strings.HasPrefix(first, "[{") {
		return fmt.Errorf(piped, "JSON must have one object on each line", "jq -c 'arrays[], objects'")
	}
	if t := likelyHeader(sample); t.names != nil {
		return fmt.Errorf("no usable line: name the time and path columns with --time-field and --path-field; the header has %s", listColumns(t.fields(sample).columns))
	}
	return fmt.Errorf("no usable line in the first %d: expected the common or combined format; an Envoy, AWS ALB, HAProxy, gin, chi or W3C log; "+
		"JSON lines; logfmt; or CSV with a header that names a time and a path", sample[len(sample)-1].number)
}

package userdata

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/werft-capi/werft/bootstrap/internal/jinja"
)

// cloud-init passes the whole document through jinja and then reads it as
// YAML. A YAML library cannot write for both readers: it escapes the quotes
// inside a placeholder, and leaves the "{#" of a shell script for jinja to
// choke on. Hence this small encoder.

// node is a value in the document.
type node interface {
	// encode continues the line after a key's colon or an item's dash, and
	// ends it. indent is the column of that key or dash.
	encode(e *encoder, indent int)
}

type (
	// text is any string.
	text string
	// word is a number or a boolean, written as it is.
	word    string
	list    []node
	mapping []entry
	entry   struct {
		key   string
		value node
	}
)

func (m *mapping) add(key string, value node) { *m = append(*m, entry{key, value}) }

// The methods below leave out what is unset, so that cloud-init's defaults hold.

func (m *mapping) text(key, value string) {
	if value != "" {
		m.add(key, text(value))
	}
}

func (m *mapping) flag(key string, value *bool) {
	if value != nil {
		m.add(key, word(strconv.FormatBool(*value)))
	}
}

func (m *mapping) list(key string, value list) {
	if len(value) > 0 {
		m.add(key, value)
	}
}

func (m *mapping) mapping(key string, value mapping) {
	if len(value) > 0 {
		m.add(key, value)
	}
}

func each[T any](items []T, convert func(T) node) list {
	nodes := make(list, len(items))
	for i, item := range items {
		nodes[i] = convert(item)
	}
	return nodes
}

func texts(items []string) list {
	return each(items, func(s string) node { return text(s) })
}

type encoder struct {
	bytes.Buffer
	scope jinja.Scope
}

func encodeYAML(header string, doc mapping) []byte {
	var e encoder
	e.WriteString(header)
	doc.encodeEntries(&e, 0)
	return e.Bytes()
}

func (e *encoder) pad(columns int) {
	for range columns {
		e.WriteByte(' ')
	}
}

func (w word) encode(e *encoder, _ int) { e.WriteString(" " + string(w) + "\n") }

func (l list) encode(e *encoder, indent int) {
	if len(l) == 0 {
		e.WriteString(" []")
	}
	e.WriteByte('\n')
	for _, item := range l {
		e.pad(indent + 2)
		e.WriteByte('-')
		item.encode(e, indent+2)
	}
}

func (m mapping) encode(e *encoder, indent int) {
	switch {
	case len(m) == 0:
		e.WriteString(" {}\n")
	case bytes.HasSuffix(e.Bytes(), []byte("-")):
		m[0].encode(e, 1, indent+2)
		m[1:].encodeEntries(e, indent+2)
	default:
		e.WriteByte('\n')
		m.encodeEntries(e, indent+2)
	}
}

func (m mapping) encodeEntries(e *encoder, indent int) {
	for _, entry := range m {
		entry.encode(e, indent, indent)
	}
}

// The minimum length rules out yes, no, on and off, which YAML takes for booleans.
var plainKey = regexp.MustCompile(`^[a-z][a-z_]{3,63}$`)

func isPlainKey(key string) bool {
	return key == "ntp" || plainKey.MatchString(key) && key != "true" && key != "false" && key != "null"
}

func (en entry) encode(e *encoder, padding, indent int) {
	e.pad(padding)
	if isPlainKey(en.key) {
		e.WriteString(en.key)
	} else {
		// Without the question mark a key is limited to 1024 characters.
		e.WriteString("? ")
		e.quoted(e.scope.Split(en.key))
		e.WriteByte('\n')
		e.pad(indent)
	}
	e.WriteByte(':')
	en.value.encode(e, indent)
}

func (t text) encode(e *encoder, indent int) {
	parts := e.scope.Split(string(t))
	e.WriteByte(' ')
	if block, ok := asBlock(parts); ok {
		e.block(block, indent+2)
		return
	}
	e.quoted(parts)
	e.WriteByte('\n')
}

// asBlock returns the string for a literal block, if that is the better form
// and can hold it. A block keeps scripts readable, and keeps placeholders as
// the user wrote them for the providers that replace them without jinja.
func asBlock(parts []jinja.Part) (string, bool) {
	var s strings.Builder
	worthIt := false
	for i, part := range parts {
		switch part.Kind {
		case jinja.Statement:
			return "", false // jinja would eat the line break after it
		case jinja.Expression:
			// A block cannot escape a line break that a filter or a call prints,
			// unless the user indents it, to the six columns of upstream's files.
			if strings.ContainsAny(part.Source, `|(\`) && !strings.Contains(part.Source, "indent(") {
				return "", false
			}
			worthIt = true
			s.WriteString("{{" + part.Source + "}}")
		case jinja.Text:
			beforeTag := i < len(parts)-1
			if jinja.HasOpener(part.Source) || beforeTag && strings.HasSuffix(part.Source, "{") {
				return "", false
			}
			worthIt = worthIt || strings.Contains(part.Source, "\n")
			s.WriteString(part.Source)
		}
	}
	block := s.String()
	needsEscape := func(r rune) bool { return r != '\n' && r != '\t' && !strconv.IsPrint(r) }
	// Readers disagree on blocks of blank lines, and jinja drops a final one.
	return block, worthIt && strings.TrimSpace(block) != "" && !strings.HasSuffix(block, "\n\n") &&
		!strings.ContainsFunc(block, needsEscape)
}

func (e *encoder) block(s string, indent int) {
	body, endsInNewline := strings.CutSuffix(s, "\n")
	// The 2 fixes the indentation, which YAML would guess from the first line.
	e.WriteString("|2")
	if !endsInNewline {
		e.WriteByte('-')
	}
	e.WriteByte('\n')
	for line := range strings.SplitSeq(body, "\n") {
		if line != "" {
			e.pad(indent)
			e.WriteString(line)
		}
		e.WriteByte('\n')
	}
}

// escapeValue makes what an expression prints fit between double quotes.
const escapeValue = `|string|replace('\\','\\\\')|replace('\x22','\\x22')|replace('\n','\\n')|replace('\r','\\r')`

func (e *encoder) quoted(parts []jinja.Part) {
	e.WriteByte('"')
	for _, part := range parts {
		switch part.Kind {
		case jinja.Text:
			e.escaped(part.Source)
		case jinja.Expression:
			e.WriteString("{{(" + jinja.WithoutDoubleQuotes(part.Source) + ")" + escapeValue + "}}")
		case jinja.Statement:
			e.WriteString("{%" + jinja.WithoutDoubleQuotes(part.Source) + "%}")
		}
	}
	e.WriteByte('"')
}

func (e *encoder) escaped(s string) {
	for i, r := range s {
		switch {
		case r == '"' || r == '\\':
			e.WriteByte('\\')
			e.WriteRune(r)
		case r == '\n':
			e.WriteString(`\n`)
		case r == '{' && (i+1 == len(s) || jinja.HasOpener(s[i:i+2])):
			// YAML reads a brace where jinja has seen none.
			e.WriteString(`\x7b`)
		case strconv.IsPrint(r):
			e.WriteRune(r)
		case r <= 0xFFFF:
			fmt.Fprintf(e, `\u%04x`, r)
		default:
			fmt.Fprintf(e, `\U%08x`, r)
		}
	}
}

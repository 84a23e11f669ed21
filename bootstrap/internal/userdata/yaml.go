package userdata

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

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
	text struct {
		// field is where the user wrote it. It is nil for a string of ours, which holds no jinja.
		field *field.Path
		value string
		// file marks the content of a file.
		file bool
		// parts is value, once parseJinja has split it.
		parts []jinja.Part
	}
	// word is a key, a number or a boolean, written as it is.
	word    string
	list    []node
	mapping []entry
	entry   struct {
		key   node // a word or a *text
		value node
	}
)

func userText(at *field.Path, value string) *text { return &text{field: at, value: value} }

func literal(value string) *text {
	return &text{value: value, parts: []jinja.Part{{Kind: jinja.Text, Source: value}}}
}

func (m *mapping) add(key word, value node) { *m = append(*m, entry{key, value}) }

// The methods below leave out what is unset, so that cloud-init's defaults hold.

func (m *mapping) text(key word, at *field.Path, value string) {
	if value != "" {
		m.add(key, userText(at, value))
	}
}

func (m *mapping) flag(key word, value *bool) {
	if value != nil {
		m.add(key, word(strconv.FormatBool(*value)))
	}
}

func (m *mapping) list(key word, value list) {
	if len(value) > 0 {
		m.add(key, value)
	}
}

func (m *mapping) mapping(key word, value mapping) {
	if len(value) > 0 {
		m.add(key, value)
	}
}

func each[T any](at *field.Path, items []T, convert func(*field.Path, T) node) list {
	nodes := make(list, len(items))
	for i, item := range items {
		nodes[i] = convert(at.Index(i), item)
	}
	return nodes
}

func texts(at *field.Path, items []string) list {
	return each(at, items, func(at *field.Path, s string) node { return userText(at, s) })
}

type encoder struct{ bytes.Buffer }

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

func (en entry) encode(e *encoder, padding, indent int) {
	e.pad(padding)
	switch key := en.key.(type) {
	case word:
		e.WriteString(string(key))
	case *text:
		// Without the question mark a key is limited to 1024 characters.
		e.WriteString("? ")
		e.quoted(key)
		e.WriteByte('\n')
		e.pad(indent)
	}
	e.WriteByte(':')
	en.value.encode(e, indent)
}

func (t *text) encode(e *encoder, indent int) {
	e.WriteByte(' ')
	if block, ok := asBlock(t.parts); ok {
		e.block(block, indent+2)
		return
	}
	e.quoted(t)
	e.WriteByte('\n')
}

// asBlock returns the string for a literal block, if that is the better form
// and can hold it. A block keeps scripts readable, and keeps placeholders as
// the user wrote them for the providers that replace them without jinja.
func asBlock(parts []jinja.Part) (string, bool) {
	var s strings.Builder
	worthIt := false
	afterBrace := false
	for _, part := range parts {
		switch part.Kind {
		case jinja.Expression:
			// A block cannot escape a line break that a filter, a call or a string prints.
			if afterBrace || strings.ContainsAny(part.Source, "|(\\\n") || strings.IndexAny(part.Source, "+-") == 0 {
				return "", false
			}
			worthIt = true
			s.WriteString("{{" + part.Source + "}}")
		case jinja.Text:
			if afterBrace || jinja.HasOpener(part.Source) {
				return "", false
			}
			worthIt, afterBrace = worthIt || strings.Contains(part.Source, "\n"), strings.HasSuffix(part.Source, "{")
			s.WriteString(part.Source)
		default:
			return "", false // jinja would eat the line break after a statement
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

const (
	// escapeValue is the filters that make what jinja prints fit between double quotes.
	escapeValue = `replace('\\','\\\\')|replace('\x22','\\x22')|replace('\n','\\n')|replace('\r','\\r')`
	// unindent removes what a user has added to keep several lines within upstream's block.
	unindent = `replace('\n` + jinja.FileIndent + `','\n')|`
)

func (e *encoder) quoted(t *text) {
	e.WriteByte('"')
	for _, part := range t.parts {
		switch {
		case part.Kind == jinja.OutputStart:
			e.WriteString("{%filter " + escapeValue + "%}")
		case part.Kind == jinja.OutputEnd:
			e.WriteString("{%endfilter%}")
		case part.Kind == jinja.Statement:
			e.WriteString("{%" + jinja.WithoutDoubleQuotes(part.Source) + "%}")
		case part.Kind == jinja.Text && part.Captured:
			// What is captured is escaped when it is printed.
			e.WriteString("{{" + jinja.WithoutDoubleQuotes(strconv.QuoteToASCII(part.Source)) + "|safe}}")
		case part.Kind == jinja.Text:
			e.escaped(part.Source)
		case part.Captured:
			e.WriteString("{{(" + jinja.WithoutDoubleQuotes(part.Source) + ")}}")
		default:
			e.WriteString("{{(" + jinja.WithoutDoubleQuotes(part.Source) + ")|string|")
			if t.file && (strings.Contains(part.Source, "indent") || strings.Contains(part.Source, `\n`+jinja.FileIndent)) {
				e.WriteString(unindent)
			}
			e.WriteString(escapeValue + "}}")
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

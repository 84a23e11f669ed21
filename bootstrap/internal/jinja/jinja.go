// Package jinja tells the placeholders that a user meant for cloud-init from
// text that only looks like jinja: a shell's ${#list[@]}, a Go template's
// {{.Name}}, a Helm chart. A tag counts as a placeholder when it is well formed
// and every variable in it is one that cloud-init defines.
package jinja

import (
	"maps"
	"regexp"
	"strings"
	"unicode"
)

// Kind is the kind of a Part.
type Kind int

// The kinds of Part.
const (
	Text       Kind = iota
	Expression      // {{ ... }}
	Statement       // {% ... %}
)

// Part is a piece of a string. The Source of a tag is one line, without the
// delimiters.
type Part struct {
	Kind   Kind
	Source string
}

// Scope remembers the variables that earlier strings of a document have set.
// The zero value is ready to use.
type Scope struct {
	names map[string]bool
}

// HasOpener reports whether jinja would see the start of a tag in s.
func HasOpener(s string) bool {
	return strings.Contains(s, "{{") || strings.Contains(s, "{%") || strings.Contains(s, "{#")
}

// Split cuts s into text and placeholders. It applies jinja's raw blocks and
// white space control itself, so the parts hold neither. Statements count only
// if all their blocks close within s.
func (sc *Scope) Split(s string) []Part {
	if !HasOpener(s) {
		return []Part{{Text, s}}
	}
	p := splitter{names: map[string]bool{}, statements: true}
	maps.Copy(p.names, sc.names)
	if p.split(s); !p.broken && len(p.open) == 0 {
		sc.names = p.names
		return p.parts
	}
	p = splitter{names: sc.names}
	p.split(s)
	return p.parts
}

type splitter struct {
	names      map[string]bool
	statements bool // whether to look for statements at all

	parts  []Part
	text   strings.Builder
	open   []string          // the last keyword of each unclosed block
	outer  []map[string]bool // the names from before each unclosed loop
	broken bool              // a statement was out of place
}

func (p *splitter) split(s string) {
	for {
		start := strings.IndexByte(s, '{')
		if start < 0 {
			break
		}
		p.text.WriteString(s[:start])
		rest, ok := p.tag(s[start:])
		if !ok {
			p.text.WriteByte('{')
			rest = s[start+1:]
		}
		s = rest
	}
	p.text.WriteString(s)
	p.flush(false)
}

func (p *splitter) flush(trim bool) {
	text := p.text.String()
	p.text.Reset()
	if trim {
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	if text != "" {
		p.parts = append(p.parts, Part{Text, text})
	}
}

var rawBlock = regexp.MustCompile(`(?s)^\{%(-?)\s*raw\s*(?:-%\}\s*|%\})(.*?)(?:\s*\{%-|\{%)\s*endraw\s*(?:-%\}\s*|%\}\n?)`)

// tag consumes the placeholder at the start of s, if there is one.
func (p *splitter) tag(s string) (rest string, ok bool) {
	kind, closer := Expression, "}}"
	switch {
	case strings.HasPrefix(s, "{{"):
	case strings.HasPrefix(s, "{%"):
		if raw := rawBlock.FindStringSubmatch(s); raw != nil {
			p.flush(raw[1] != "")
			p.text.WriteString(raw[2])
			p.flush(false)
			return s[len(raw[0]):], true
		}
		kind, closer = Statement, "%}"
	default:
		return "", false
	}
	body, trimBefore := strings.CutPrefix(s[2:], "-")
	tag, ok := scan(body, closer)
	if !ok || !p.accepts(kind, tag.tokens) {
		return "", false
	}
	p.flush(trimBefore)
	p.parts = append(p.parts, Part{kind, tag.source})
	switch {
	case tag.trimAfter:
		return strings.TrimLeftFunc(tag.rest, unicode.IsSpace), true
	case kind == Statement: // cloud-init sets trim_blocks
		return strings.TrimPrefix(tag.rest, "\n"), true
	}
	return tag.rest, true
}

func (p *splitter) accepts(kind Kind, tokens []string) bool {
	if len(tokens) == 0 {
		return false
	}
	if kind == Statement {
		return p.statements && p.statement(tokens[0], tokens[1:])
	}
	// {{ '{{' }} is how jinja's users write a delimiter.
	if len(tokens) == 1 && isString(tokens[0]) {
		return strings.ContainsAny(tokens[0], "{}")
	}
	valid, variables := checkExpression(tokens, p.names)
	return valid && variables > 0
}

func (p *splitter) statement(keyword string, args []string) bool {
	switch keyword {
	case "if":
		return p.condition(args) && p.push(keyword)
	case "elif":
		return p.condition(args) && p.pop("if") && p.push("if")
	case "else":
		if len(args) > 0 || len(p.open) == 0 {
			break
		}
		block := p.open[len(p.open)-1]
		return p.pop("if", "for") && p.push(block+" else")
	case "endif":
		return len(args) == 0 && p.pop("if", "if else")
	case "endfor":
		return len(args) == 0 && p.pop("for", "for else") && p.leaveLoop()
	case "for":
		p.outer = append(p.outer, maps.Clone(p.names))
		return p.assignment(args, "in") && p.push(keyword)
	case "set":
		return p.assignment(args, "=")
	case "do":
		return p.condition(args)
	default:
		return false
	}
	p.broken = true
	return false
}

// condition checks a statement's expression. One that is not cloud-init's
// shows that the statements of this string are for some other template engine.
func (p *splitter) condition(tokens []string) bool {
	valid, _ := checkExpression(tokens, p.names)
	p.broken = p.broken || !valid
	return valid
}

// assignment checks "a, b = expression" or "a, b in expression".
func (p *splitter) assignment(tokens []string, separator string) bool {
	for i := 0; i+1 < len(tokens) && isName(tokens[i]); i += 2 {
		if tokens[i+1] == separator && p.condition(tokens[i+2:]) {
			for j := 0; j <= i; j += 2 {
				p.names[tokens[j]] = true
			}
			p.names["loop"] = p.names["loop"] || separator == "in"
			return true
		}
		if tokens[i+1] != "," {
			break
		}
	}
	p.broken = true
	return false
}

// leaveLoop forgets the names that were bound in the loop, as jinja does.
func (p *splitter) leaveLoop() bool {
	last := len(p.outer) - 1
	p.names, p.outer = p.outer[last], p.outer[:last]
	return true
}

func (p *splitter) push(block string) bool {
	p.open = append(p.open, block)
	return true
}

func (p *splitter) pop(blocks ...string) bool {
	for _, block := range blocks {
		if last := len(p.open) - 1; last >= 0 && p.open[last] == block {
			p.open = p.open[:last]
			return true
		}
	}
	p.broken = true
	return false
}

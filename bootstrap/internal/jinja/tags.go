package jinja

import (
	"regexp"
	"slices"
	"strings"
)

// location is a byte of the document.
type location struct{ value, offset int }

// tag is a piece of jinja in a value.
type tag struct {
	start, end int
	// before and after are the signs for white space control.
	before, after string
	// trimsLine means that cloud-init's trim_blocks applies after it.
	trimsLine bool
	parts     []Part
	// capturing tells whether the text after the tag is Captured.
	capturing bool

	// generic marks a tag that has nothing of cloud-init in it, such as {{ "\n" }}.
	// Among the tags of another template language, it belongs to that language.
	generic bool
	// optional marks a statement that asks whether a variable is defined.
	optional bool
	// ambiguous marks a generic tag that is refused unless it belongs to another language.
	ambiguous bool
}

type parser struct {
	values         []Value
	lastCommentEnd location

	// open holds the blocks that have not ended, outermost first.
	open []block
	// bound lists the variables that statements have set, and names counts them.
	bound []string
	names map[string]int
}

const (
	reasonSyntax    = "has a syntax error, or a filter or test that jinja lacks"
	reasonUndefined = "uses a variable that cloud-init does not define"
)

func (p *parser) refuse(at location, reason string) error {
	text := p.values[at.value].Text
	return &Error{Value: at.value, Line: 1 + strings.Count(text[:at.offset], "\n"), opener: text[at.offset : at.offset+2], reason: reason}
}

// findTags returns the jinja in a value, in order.
func (p *parser) findTags(value int) ([]tag, error) {
	if p.top().capturing {
		return nil, p.unclosed()
	}
	text := p.values[value].Text
	var tags []tag
	foreign := false // some {{ is text
	for at := (location{value, 0}); at.offset < len(text); {
		var found *tag
		var err error
		switch p.top().keyword {
		case rawKeyword:
			found = p.rawEnd(at)
		case commentKeyword:
			found, err = p.commentEnd(at)
		default:
			brace := strings.IndexByte(text[at.offset:], '{')
			if brace < 0 {
				return p.resolveGeneric(value, tags, foreign)
			}
			at.offset += brace
			found, err = p.tagAt(at)
		}
		switch {
		case err != nil:
			return nil, err
		case found == nil:
			foreign = foreign || strings.HasPrefix(text[at.offset:], "{{")
			at.offset++
		default:
			found.capturing = p.top().capturing
			tags, at.offset = append(tags, *found), found.end
		}
	}
	return p.resolveGeneric(value, tags, foreign)
}

// resolveGeneric drops the generic tags of a value that is another language's template, and refuses ambiguous ones.
func (p *parser) resolveGeneric(value int, tags []tag, foreign bool) ([]tag, error) {
	if foreign {
		tags = slices.DeleteFunc(tags, func(t tag) bool { return t.generic })
	}
	for _, t := range tags {
		if t.ambiguous || t.optional && foreign {
			return nil, p.refuse(location{value, t.start}, reasonUndefined)
		}
	}
	return tags, nil
}

// tagAt returns nil if the brace at the location is text.
func (p *parser) tagAt(at location) (*tag, error) {
	switch s := p.values[at.value].Text[at.offset:]; {
	case strings.HasPrefix(s, "{{"):
		return p.expression(at, s)
	case strings.HasPrefix(s, "{%"):
		return p.statement(at, s)
	case strings.HasPrefix(s, "{#"):
		return p.comment(at, s), nil
	}
	return nil, nil
}

// lexTag reads the tag that starts s.
func lexTag(at location, s, closer string) (*tag, lexed) {
	sign, body := cutSign(s[2:])
	inside := lex(body, closer)
	return &tag{start: at.offset, end: at.offset + 2 + len(sign) + inside.length, before: sign, after: inside.sign}, inside
}

func (p *parser) expression(at location, s string) (*tag, error) {
	t, inside := lexTag(at, s, "}}")
	found := checkExpression(inside.tokens, p.isDefined)
	valid := inside.closed && inside.sign != "+" && found.valid
	switch {
	case !valid && (!found.defined || strings.HasPrefix(s, "{{{")):
		return nil, nil
	case !valid:
		return nil, p.refuse(at, reasonSyntax)
	case found.undefined && found.defined:
		return nil, p.refuse(at, reasonUndefined)
	case found.undefined && !slices.ContainsFunc(inside.tokens, func(t string) bool { return conditionals[t] }):
		return nil, nil // cloud-init would fail, or print CI_MISSING_JINJA_VAR
	}
	isEscape := len(inside.tokens) == 1 && strings.ContainsAny(inside.tokens[0], "{}") // as in {{ '{{' }}
	t.generic, t.ambiguous = !found.defined && !isEscape, found.undefined
	t.parts = []Part{{Kind: Expression, Source: inside.source, Captured: p.top().capturing}}
	return t, nil
}

// notComment matches a shell's ${#name}, and {#name} as Markdown and Zabbix write it.
var notComment = regexp.MustCompile(`^(?:\$\{#\S|(?s:.)?\{#[\w.:-]+\})`)

func (p *parser) comment(at location, s string) *tag {
	text, last := p.values[at.value].Text, p.lastCommentEnd
	if last.value < at.value || last.value == at.value && last.offset < at.offset+2 || notComment.MatchString(text[max(0, at.offset-1):]) {
		return nil
	}
	t := &tag{start: at.offset}
	var body string
	t.before, body = cutSign(s[2:])
	if t.endComment(text, len(text)-len(body)) {
		t.generic = true
		return t
	}
	// Like a false condition, the comment takes the values up to its end out of the document.
	t.parts = []Part{{Kind: Statement, Keyword: "if", Source: " if false "}}
	p.push(block{keyword: commentKeyword, start: at})
	return t
}

// commentEnd drops the start of a value that lies within a comment.
func (p *parser) commentEnd(at location) (*tag, error) {
	t := &tag{}
	if !t.endComment(p.values[at.value].Text, 0) {
		return t, nil
	}
	t.parts = []Part{{Kind: Statement, Keyword: "endif", Source: " endif "}}
	return t, p.pop(at)
}

// endComment extends t to the first #} from an offset on, or else to the end of the text.
func (t *tag) endComment(text string, from int) bool {
	body, rest, closed := strings.Cut(text[from:], "#}")
	t.end, t.trimsLine = len(text)-len(rest), closed
	if closed && body != "" {
		t.after, _ = cutSign(body[len(body)-1:])
	}
	return closed
}

var endRaw = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)

// rawEnd returns the end of the open raw block, or else an empty tag at the end of the value.
func (p *parser) rawEnd(at location) *tag {
	text := p.values[at.value].Text
	s := text[at.offset:]
	match := endRaw.FindStringSubmatchIndex(s)
	if match == nil {
		return &tag{start: len(text), end: len(text)}
	}
	p.open = p.open[:len(p.open)-1]
	return &tag{
		start: at.offset + match[0], end: at.offset + match[1],
		before: s[match[2]:match[3]], after: s[match[4]:match[5]], trimsLine: true,
	}
}

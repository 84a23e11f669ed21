// Package jinja tells the jinja that a user meant for cloud-init from text that
// only looks like it, such as a shell's ${#list[@]} or a Go template's {{.Name}}.
//
// A tag is jinja if cloud-init can render it. It is text if cloud-init cannot,
// and it is neither a statement nor uses one of cloud-init's variables. Anything
// else is refused, so a condition never turns into text. Nothing is evaluated here.
package jinja

import (
	"fmt"
	"strings"
)

// Value is one string of a document.
type Value struct {
	Text string
	// Group names the value's place in the document, without list indices. A
	// block may span values of one group: leaving out what is between them, or
	// repeating it, keeps the document well formed.
	Group string
	// File marks the content of a file, where jinja trims line breaks. In a
	// command upstream's provider escapes them, so jinja leaves them alone.
	File bool
}

// Kind is the kind of a Part.
type Kind int

// The kinds of Part.
const (
	Text       Kind = iota
	Expression      // {{ ... }}
	Statement       // {% ... %}
	// OutputStart and OutputEnd surround statements that print, such as a filter block.
	OutputStart
	OutputEnd
)

// Part is a piece of a Value. Comments, raw blocks and white space control have been applied.
type Part struct {
	Kind Kind
	// Source is the text, or the inside of a tag.
	Source string
	// Keyword is the first word of a Statement.
	Keyword string
	// Captured marks a part whose output jinja processes further, as in a macro.
	Captured bool
}

// Error is a tag that is neither plainly jinja nor plainly text. It quotes none of the value.
type Error struct {
	// Value is an index into the arguments of Parse.
	Value int
	Line  int

	opener, reason string
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d: the jinja tag %s. Correct it, or to keep it as text write {{ '%s' }} for %[3]s, "+
		"or put the whole value between {%% raw %%} and {%% endraw %%}", e.Line, e.reason, e.opener)
}

// Parse splits the values of a document, given in its order, into parts. Its time
// is linear in their length. An error is an *Error.
func Parse(values []Value) ([][]Part, error) {
	p := parser{values: values, names: map[string]int{}, lastCommentEnd: location{value: -1}}
	for i, value := range values {
		if offset := strings.LastIndex(value.Text, "#}"); offset >= 0 {
			p.lastCommentEnd = location{i, offset}
		}
	}
	parts := make([][]Part, len(values))
	for i, value := range values {
		tags, err := p.findTags(i)
		if err != nil {
			return nil, err
		}
		parts[i] = split(value, tags)
	}
	if len(p.open) > 0 {
		return nil, p.unclosed()
	}
	return parts, nil
}

// HasOpener reports whether jinja would see the start of a tag in s.
func HasOpener(s string) bool {
	return strings.Contains(s, "{{") || strings.Contains(s, "{%") || strings.Contains(s, "{#")
}

// UsesInstanceData reports whether the inside of a tag is well formed and uses a variable of cloud-init.
func UsesInstanceData(source string) bool {
	tag := lex(source+"}}", "}}")
	found := checkExpression(tag.tokens, func(name string) bool { return instanceData[name] })
	return tag.closed && found.valid && found.defined
}

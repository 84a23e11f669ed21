package jinja

import "strings"

const whiteSpace = " \t\r\n\f\v"

// FileIndent is how far upstream's provider indents the lines of a file before
// jinja sees them. Templates that were written for it allow for that.
const FileIndent = "      "

// split cuts a value at its tags, and removes the white space that jinja would.
func split(value Value, tags []tag) []Part {
	trimmed := " "
	if value.File {
		trimmed = whiteSpace
	}
	var parts []Part
	capturing, midLine := false, false
	addText := func(text string) {
		if text == "" {
			return
		}
		parts = append(parts, Part{Kind: Text, Source: text, Captured: capturing})
		lastBreak := strings.LastIndexByte(text, '\n')
		midLine = midLine && lastBreak < 0 || strings.Trim(text[lastBreak+1:], whiteSpace) != ""
	}
	var previous tag
	for _, t := range append(tags, tag{start: len(value.Text)}) {
		text := value.Text[previous.end:t.start]
		if t.before == "-" {
			text = strings.TrimRight(text, trimmed)
		}
		switch {
		case previous.after == "-":
			text = strings.TrimLeft(text, trimmed)
		case previous.after == "" && previous.trimsLine && value.File:
			text = trimLineBreak(text, midLine, t.start == len(value.Text))
		}
		addText(text)
		parts = append(parts, t.parts...)
		midLine = midLine || len(t.parts) > 0 && t.parts[0].Kind == Expression
		previous, capturing = t, t.capturing
	}
	return parts
}

// trimLineBreak removes the line break after a statement in a file. Under upstream's provider the
// next line's indentation then remains. It is kept where it separates two words, and so is the
// line break that ends the file.
func trimLineBreak(text string, midLine, isLast bool) string {
	rest, found := strings.CutPrefix(strings.TrimPrefix(text, "\r"), "\n")
	switch {
	case !found, midLine && isLast && rest == "":
		return text
	case midLine:
		return FileIndent + rest
	}
	return rest
}

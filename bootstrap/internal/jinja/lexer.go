package jinja

import (
	"regexp"
	"strings"
)

const stringPattern = `(?s:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")`

var (
	token = regexp.MustCompile(`^(?:[\pL_][\pL\pN_]*|0[xob][[:xdigit:]_]+|\d[\d_]*(?:[eE][-+]?\d+)?|` + stringPattern +
		`|[=!<>]=|//|\*\*|[-+*/%~<>=|.,:()\[\]{}])`)
	stringLiteral = regexp.MustCompile(stringPattern)
)

// lexed is the inside of a {{ }} or {% %} tag.
type lexed struct {
	tokens []string
	// source is the tokens as written, with a space for each line break between them.
	source string
	// closed is false if the tag has no end. tokens then holds what came before the fault.
	closed bool
	// length counts the bytes up to and with the closer.
	length int
	// sign is the white space control before the closer: "-", "+" or empty.
	sign string
}

// lex reads tokens up to closer. It gives up at the next opener outside a string literal,
// which keeps the work linear on text that opens many tags and closes none.
func lex(s, closer string) lexed {
	var tag lexed
	var source strings.Builder
	braces := 0
	for rest := s; rest != "" && !strings.HasPrefix(rest, "{{") && !strings.HasPrefix(rest, "{%"); {
		if strings.IndexByte(whiteSpace, rest[0]) >= 0 {
			source.WriteByte(' ')
			rest = rest[1:]
			continue
		}
		sign, unsigned := cutSign(rest)
		if after, found := strings.CutPrefix(unsigned, closer); found && braces == 0 {
			tag.source, tag.closed, tag.length, tag.sign = source.String(), true, len(s)-len(after), sign
			break
		}
		next := token.FindString(rest)
		switch next {
		case "":
			return tag
		case "{":
			braces++
		case "}":
			braces--
		}
		tag.tokens = append(tag.tokens, next)
		source.WriteString(next)
		rest = rest[len(next):]
	}
	return tag
}

func cutSign(s string) (sign, rest string) {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[:1], s[1:]
	}
	return "", s
}

func isString(t string) bool { return t != "" && (t[0] == '"' || t[0] == '\'') }
func isNumber(t string) bool { return t != "" && t[0] >= '0' && t[0] <= '9' }

func isName(t string) bool {
	return t != "" && (t[0] == '_' || t[0] >= 'a' && t[0] <= 'z' || t[0] >= 'A' && t[0] <= 'Z' || t[0] >= 0x80)
}

var inSingleQuotes = strings.NewReplacer(
	`\\`, `\\`, `\"`, `\x22`, `"`, `\x22`, `\'`, `\x27`, `'`, `\x27`, "\\\n", "", "\r\n", `\n`, "\n", `\n`, "\r", `\n`)

// WithoutDoubleQuotes rewrites the source of a tag, keeping its meaning, so
// that it can stand in a double-quoted YAML string.
func WithoutDoubleQuotes(source string) string {
	return stringLiteral.ReplaceAllStringFunc(source, func(literal string) string {
		return "'" + inSingleQuotes.Replace(literal[1:len(literal)-1]) + "'"
	})
}

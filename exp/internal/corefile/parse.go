package corefile

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// word is a token with its place in the text, which CoreDNS's own parser does not keep.
type word struct {
	text       string
	start, end int
}

// directive is a line of words, which may open a block of further directives.
type directive struct {
	words []word
	open  *word
	block []directive
}

// tokens matches a comment, a quoted word, a plain word or the end of a line.
var tokens = regexp.MustCompile(`#[^\n]*|"(?:\\.|[^"\\])*"|[^\s#\x{FEFF}]+|\n`)

var errBraces = errors.New("its braces do not match")

// parse returns the server blocks.
func parse(text string) ([]directive, error) {
	stack := []*directive{{}}
	inLine := false
	for _, at := range tokens.FindAllStringIndex(text, -1) {
		w, parent := word{text[at[0]:at[1]], at[0], at[1]}, stack[len(stack)-1]
		var last *directive
		if n := len(parent.block); n > 0 {
			last = &parent.block[n-1]
		}
		switch {
		case w.text[0] == '#':
		case w.text == "\n":
			// A server's keys go on after a comma.
			inLine = inLine && len(stack) == 1 && strings.HasSuffix(last.last().text, ",")
		case w.text == "{":
			if last == nil || last.open != nil {
				return nil, errBraces
			}
			last.open, stack, inLine = &w, append(stack, last), false
		case w.text == "}":
			if len(stack) == 1 {
				return nil, errBraces
			}
			stack, inLine = stack[:len(stack)-1], false
		case inLine:
			last.words = append(last.words, w)
		default:
			parent.block, inLine = append(parent.block, directive{words: []word{w}}), true
		}
	}
	if len(stack) > 1 {
		return nil, errBraces
	}
	return stack[0].block, nil
}

func (d directive) last() word { return d.words[len(d.words)-1] }

// all returns the directives of a name in d's block.
func (d directive) all(name string) []directive {
	return slices.DeleteFunc(slices.Clone(d.block), func(each directive) bool { return each.words[0].text != name })
}

func (d directive) names(zone string) bool {
	return slices.ContainsFunc(d.words[1:], func(w word) bool { return zoneOf(w.text) == zone })
}

func (d directive) namesZone() bool { return d.names(Zone) }

// keys returns the zones of a server block. The root zone is empty.
func (d directive) keys() []string {
	var zones []string
	for _, w := range d.words {
		zones = append(zones, zoneOf(w.text))
	}
	return zones
}

// zoneOf reads a zone as in dns://Example.org.:53.
func zoneOf(text string) string {
	text = strings.Trim(text, `",`)
	if _, rest, ok := strings.Cut(text, "://"); ok {
		text = rest
	}
	text, _, _ = strings.Cut(text, ":")
	return strings.ToLower(strings.TrimSuffix(text, "."))
}

package jinja

import (
	"regexp"
	"strings"
)

const stringPattern = `'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"`

var (
	token         = regexp.MustCompile(`^(?:[A-Za-z_]\w*|\d+(?:\.\d+)?|` + stringPattern + `|[=!<>]=|//|\*\*|[-+*/%~<>=|.,:()\[\]])`)
	stringLiteral = regexp.MustCompile(stringPattern)
)

type scannedTag struct {
	tokens       []string
	source, rest string
	trimAfter    bool
}

// maxTagLength keeps the work linear on text that opens tags and never closes them.
const maxTagLength = 2048

// scan reads tokens up to closer.
func scan(s, closer string) (scannedTag, bool) {
	var tag scannedTag
	var source strings.Builder
	for s != "" && source.Len() < maxTagLength {
		if strings.ContainsRune(" \t\r\n", rune(s[0])) {
			source.WriteByte(' ')
			s = s[1:]
			continue
		}
		unsigned, trim := strings.CutPrefix(s, "-")
		if rest, closed := strings.CutPrefix(unsigned, closer); closed {
			tag.source, tag.rest, tag.trimAfter = source.String(), rest, trim
			return tag, true
		}
		next := token.FindString(s[:min(len(s), maxTagLength)])
		if next == "" {
			break
		}
		tag.tokens = append(tag.tokens, next)
		source.WriteString(next)
		s = s[len(next):]
	}
	return tag, false
}

var inSingleQuotes = strings.NewReplacer(`\\`, `\\`, `\"`, `\x22`, `"`, `\x22`, `\'`, `\x27`, `'`, `\x27`)

// WithoutDoubleQuotes rewrites the source of a tag, keeping its meaning, so
// that it can stand in a double-quoted YAML string.
func WithoutDoubleQuotes(source string) string {
	return stringLiteral.ReplaceAllStringFunc(source, func(literal string) string {
		return "'" + inSingleQuotes.Replace(literal[1:len(literal)-1]) + "'"
	})
}

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

var (
	// The top level of cloud-init's instance data, and the keys of v1, which
	// it copies there.
	instanceData = set(`ds v1 base64_encoded_keys features merged_cfg merged_system_cfg sensitive_keys sys_info system_info
		userdata vendordata availability_zone cloud_id cloud_name distro distro_release distro_version instance_id
		kernel_release local_hostname machine platform public_ssh_keys python_version region subplatform system_platform variant`)

	constants = set(`true false none True False None range dict namespace`)
	operators = set(`+ - * / // % ** ~ == != < <= > >= and or in if else`)

	filters = set(`abs attr batch capitalize center count d default dictsort e escape filesizeformat first float forceescape
		format groupby indent int items join last length list lower map max min pprint random reject rejectattr replace
		reverse round safe select selectattr slice sort string striptags sum title tojson trim truncate unique upper
		urlencode urlize wordcount wordwrap xmlattr`)
	tests = set(`boolean callable defined divisibleby eq equalto escaped even false float ge greaterthan gt in integer iterable le
		lessthan lower lt mapping ne none number odd sameas sequence string true undefined upper`)
)

func isString(t string) bool { return t != "" && (t[0] == '"' || t[0] == '\'') }
func isNumber(t string) bool { return t != "" && t[0] >= '0' && t[0] <= '9' }

func isName(t string) bool {
	return t != "" && (t[0] == '_' || t[0] >= 'a' && t[0] <= 'z' || t[0] >= 'A' && t[0] <= 'Z')
}

// checkExpression reports whether tokens form an expression over known
// variables, and how often it uses one.
func checkExpression(tokens []string, names map[string]bool) (valid bool, variables int) {
	c := checker{tokens: tokens, names: names}
	valid = c.expression() && len(c.tokens) == 0
	return valid, c.variables
}

// checker follows jinja's grammar without its precedence, which does not
// matter for telling an expression from other text.
type checker struct {
	tokens    []string
	names     map[string]bool
	variables int
}

func (c *checker) peek(ahead int) string {
	if ahead < len(c.tokens) {
		return c.tokens[ahead]
	}
	return ""
}

func (c *checker) next() string {
	t := c.peek(0)
	c.tokens = c.tokens[min(1, len(c.tokens)):]
	return t
}

func (c *checker) take(t string) bool {
	if c.peek(0) != t {
		return false
	}
	c.next()
	return true
}

func (c *checker) expression() bool {
	conditions := 0
	for c.operand() {
		if c.peek(0) == "not" && c.peek(1) == "in" {
			c.next()
		}
		if !operators[c.peek(0)] {
			return true
		}
		switch c.next() {
		case "if":
			conditions++
		case "else":
			if conditions--; conditions < 0 {
				return false
			}
		}
	}
	return false
}

func (c *checker) operand() bool {
	if c.take("not") || c.take("-") {
		return c.operand()
	}
	switch t := c.next(); {
	case t == "(":
		return c.items(")") && c.suffixes()
	case t == "[":
		return c.items("]") && c.suffixes()
	case instanceData[t] || c.names[t]:
		c.variables++
	case !constants[t] && !isString(t) && !isNumber(t):
		return false
	}
	return c.suffixes()
}

func (c *checker) suffixes() bool {
	filtered := false // after a filter or a test, jinja takes no attribute or index
	for {
		var ok bool
		switch {
		case c.take("."):
			attribute := c.next()
			ok = !filtered && (isName(attribute) || isNumber(attribute))
		case c.take("["):
			ok = !filtered && c.subscript()
		case c.take("("):
			ok = c.items(")")
		case c.take("|"):
			ok, filtered = filters[c.next()], true
		case c.take("is"):
			c.take("not")
			ok, filtered = tests[c.next()], true
			if isString(c.peek(0)) || isNumber(c.peek(0)) {
				c.next()
			}
		default:
			return true
		}
		if !ok {
			return false
		}
	}
}

// items checks arguments or list items, up to and with closer.
func (c *checker) items(closer string) bool {
	for !c.take(closer) {
		if closer == ")" && isName(c.peek(0)) && c.peek(1) == "=" {
			c.tokens = c.tokens[2:]
		}
		if !c.expression() || !c.take(",") && c.peek(0) != closer {
			return false
		}
	}
	return true
}

// subscript checks an index or a slice, up to and with its bracket.
func (c *checker) subscript() bool {
	if c.peek(0) == "]" {
		return false
	}
	for range 3 {
		if t := c.peek(0); t != ":" && t != "]" && !c.expression() {
			return false
		}
		if !c.take(":") {
			return c.take("]")
		}
	}
	return false
}

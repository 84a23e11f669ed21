package jinja

import (
	"slices"
	"strings"
)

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
		userdata vendordata _beta_keys availability_zone cloud_id cloud_name distro distro_release distro_version instance_id
		kernel_release local_hostname machine platform public_ssh_keys python_version region subplatform system_platform variant`)

	constants = set(`true false none True False None`)
	functions = set(`range dict namespace cycler joiner lipsum`)
	// conditionals are the operators that give a result for an undefined variable.
	conditionals = set(`== != and or not in is if else`)
	operators    = set(`+ - * / // % ** ~ == != < <= > >= and or in if else`)

	filters = set(`abs attr batch capitalize center count d default dictsort e escape filesizeformat first float forceescape
		format groupby indent int items join last length list lower map max min pprint random reject rejectattr replace
		reverse round safe select selectattr slice sort string striptags sum title tojson trim truncate unique upper
		urlencode urlize wordcount wordwrap xmlattr`)
	tests = set(`boolean callable defined divisibleby eq equalto escaped even false filter float ge greaterthan gt in integer
		iterable le lessthan lower lt mapping ne none number odd sameas sequence string test true undefined upper`)
)

// expression is what checkExpression found. The variables are those before the first fault.
type expression struct {
	valid bool
	// defined means that it uses a variable of cloud-init or of an earlier statement.
	defined bool
	// undefined means that it uses some other variable.
	undefined bool
	// optional means that it uses some other variable, with "| default" or "is defined".
	optional bool
}

// position is what the next token of an expression must be.
type position int

const (
	fault position = iota
	atOperand
	atItem // an operand, or the end of a list that may be empty
	atOperator
	atAttribute
	atFilter
	atTest
	atTestArgument // an operand or an operator
)

// checker tests that operands and operators alternate and that brackets match. That is enough
// to tell jinja from other languages, so it leaves the rest of the grammar to jinja.
type checker struct {
	expression
	isDefined func(name string) bool
	// open holds the closer of each open bracket. For a dict it is ":" until the first colon.
	open []string
}

func checkExpression(tokens []string, isDefined func(name string) bool) expression {
	c := checker{isDefined: isDefined}
	at := atOperand
	for i := 0; i < len(tokens) && at != fault; i++ {
		previous := ""
		if i > 0 {
			previous = tokens[i-1]
		}
		at = c.step(at, previous, tokens[i], tokens[i+1:])
	}
	c.valid = len(c.open) == 0 && (at == atOperator || at == atTestArgument || at == atItem)
	return c.expression
}

func (c *checker) step(at position, previous, t string, rest []string) position {
	switch {
	case at == atAttribute && (isName(t) || isNumber(t)), at == atFilter && filters[t]:
		return atOperator
	case at == atTest && t == "not":
		return atTest
	case at == atTest && tests[t]:
		return atTestArgument
	case at == atItem && (t == "*" || t == "**") && c.inside(")"):
		return atOperand
	case at == atItem && (t == ")" || t == "]" || t == "}" || t == ":"):
		return c.operator(previous, t, rest)
	case at == atOperand, at == atItem,
		at == atTestArgument && (isString(t) || isNumber(t) || t == "{" || isName(t) && !conditionals[t]):
		return c.operand(t, rest)
	case at == atOperator, at == atTestArgument:
		return c.operator(previous, t, rest)
	}
	return fault
}

func (c *checker) inside(closers ...string) bool {
	return len(c.open) > 0 && slices.Contains(closers, c.open[len(c.open)-1])
}

var closerOf = map[string]string{"(": ")", "[": "]", "{": ":"}

func (c *checker) operand(t string, rest []string) position {
	switch {
	case t == "not" || t == "-" || t == "+":
		return atOperand
	case closerOf[t] != "":
		c.open = append(c.open, closerOf[t])
		return atItem
	case isString(t), isNumber(t), constants[t]:
	case !isName(t), conditionals[t]:
		return fault
	case startsWith(rest, "="), functions[t] && startsWith(rest, "("):
	case c.isDefined(t):
		c.defined = true
	case startsWith(rest, "|", "default"), startsWith(rest, "|", "d"),
		startsWith(rest, "is", "defined"), startsWith(rest, "is", "not", "defined"), startsWith(rest, "is", "undefined"):
		c.optional = true
	default:
		c.undefined = true
	}
	return atOperator
}

func (c *checker) operator(previous, t string, rest []string) position {
	switch {
	case operators[t], t == "=" && c.inside(")") && isName(previous):
		return atOperand
	case t == "not" && startsWith(rest, "in"), isString(t) && isString(previous):
		return atOperator
	case t == ".":
		return atAttribute
	case t == "|":
		return atFilter
	case t == "is":
		return atTest
	case t == "(" || t == "[":
		return c.operand(t, rest)
	case t == ",", t == ":" && c.inside("]"):
		return atItem
	case t == ":" && c.inside(":", "}"):
		c.open[len(c.open)-1] = "}"
		return atOperand
	case c.inside(t), t == "}" && previous == "{":
		c.open = c.open[:len(c.open)-1]
		return atOperator
	}
	return fault
}

func startsWith(tokens []string, prefix ...string) bool {
	return len(tokens) >= len(prefix) && slices.Equal(tokens[:len(prefix)], prefix)
}

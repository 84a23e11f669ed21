package jinja

import (
	"regexp"
	"slices"
	"strings"
)

// block is a statement that has an end tag, or a comment that spans values.
type block struct {
	keyword string
	start   location
	hasElse bool
	// outerNames is how many of the parser's bound names are from before the block.
	outerNames int
	// prints marks the outermost block that captures its output and prints it.
	prints bool

	// These also hold for the blocks within.
	capturing bool
	// inMacro means that any variable may be defined by the time of the call.
	inMacro bool
}

const (
	rawKeyword     = "raw"
	commentKeyword = "#"
)

var (
	// statementStart does not match printf's {%s} or strftime's {%Y}.
	statementStart = regexp.MustCompile(
		`^\{%[-+]?(?:\s+[a-z]|(?:(?:end)?(?:if|for|set|with|block|macro|call|filter|autoescape|raw)|elif|else|do|print)\b)`)
	capturingKeywords = set(`set macro call filter autoescape`)
)

// top returns the innermost open block, or the zero block.
func (p *parser) top() block {
	if len(p.open) == 0 {
		return block{}
	}
	return p.open[len(p.open)-1]
}

func (p *parser) push(b block) {
	outer := p.top()
	b.outerNames = len(p.bound)
	b.prints = b.capturing && !outer.capturing && b.keyword != "set" && b.keyword != "macro"
	b.capturing = b.capturing || outer.capturing
	b.inMacro = outer.inMacro || b.keyword == "macro" || b.keyword == "call"
	p.open = append(p.open, b)
}

// pop ends the innermost block, and forgets the variables that were local to it.
func (p *parser) pop(at location) error {
	b := p.top()
	if !p.inGroup(b, at) {
		return p.unclosed()
	}
	p.open = p.open[:len(p.open)-1]
	if b.keyword != "if" {
		for _, name := range p.bound[b.outerNames:] {
			p.names[name]--
		}
		p.bound = p.bound[:b.outerNames]
	}
	return nil
}

func (p *parser) inGroup(b block, at location) bool {
	return p.values[b.start.value].Group == p.values[at.value].Group
}

func (p *parser) unclosed() error {
	b := p.top()
	switch {
	case b.keyword == commentKeyword:
		return p.refuse(b.start, "has no #} in the same field")
	case b.capturing:
		return p.refuse(b.start, "has no {% end"+b.keyword+" %} in the same string")
	}
	return p.refuse(b.start, "has no {% end"+b.keyword+" %} in the same field")
}

func (p *parser) isDefined(name string) bool {
	return instanceData[name] || p.names[name] > 0 || p.top().inMacro
}

// bind defines the names among tokens, other than the two in "namespace.attribute".
func (p *parser) bind(tokens ...string) {
	for i, t := range tokens {
		if isName(t) && !startsWith(tokens[i+1:], ".") && (i == 0 || tokens[i-1] != ".") {
			p.bound = append(p.bound, t)
			p.names[t]++
		}
	}
}

func (p *parser) statement(at location, s string) (*tag, error) {
	if !statementStart.MatchString(s) {
		return nil, nil
	}
	t, inside := lexTag(at, s, "%}")
	if !inside.closed || len(inside.tokens) == 0 {
		return nil, p.refuse(at, reasonSyntax)
	}
	keyword, args := inside.tokens[0], inside.tokens[1:]
	if keyword == rawKeyword && len(args) == 0 {
		p.push(block{keyword: keyword, start: at})
		return t, nil
	}
	if len(args) > 0 && args[len(args)-1] == ":" { // allowed, as in Python
		args = args[:len(args)-1]
	}
	outer, depth := p.top(), len(p.open)
	found, err := p.apply(at, keyword, args)
	switch {
	case err != nil:
		return nil, err
	case !found.valid:
		return nil, p.refuse(at, reasonSyntax)
	case found.undefined:
		return nil, p.refuse(at, reasonUndefined)
	}
	t.trimsLine, t.optional = true, found.optional
	t.parts = []Part{{Kind: Statement, Keyword: keyword, Source: inside.source}}
	printsAlone := keyword == "print" && !outer.capturing
	if printsAlone || len(p.open) > depth && p.top().prints {
		t.parts = slices.Insert(t.parts, 0, Part{Kind: OutputStart})
	}
	if printsAlone || len(p.open) < depth && outer.prints {
		t.parts = append(t.parts, Part{Kind: OutputEnd})
	}
	return t, nil
}

// apply opens or ends the statement's block, binds its variables and checks its expression.
func (p *parser) apply(at location, keyword string, args []string) (expression, error) {
	opened := block{keyword: keyword, start: at, capturing: capturingKeywords[keyword]}
	switch keyword {
	case "do", "print":
	case "if", "autoescape":
		p.push(opened)
	case "for":
		return p.loop(opened, args), nil
	case "set":
		return p.assignment(opened, args), nil
	case "with":
		p.push(opened)
		for i := range args {
			if startsWith(args[i+1:], "=") {
				p.bind(args[i])
			}
		}
		args = slices.Concat([]string{"("}, args, []string{")"})
	case "filter":
		p.push(opened)
		args = slices.Concat([]string{"''", "|"}, args)
	case "macro":
		p.bind(args[:min(1, len(args))]...)
		p.push(opened)
	case "call":
		p.push(opened)
		if startsWith(args, "(") {
			args = args[slices.Index(args, ")")+1:]
		}
	case "block":
		p.push(opened)
		return expression{valid: len(args) > 0}, nil
	default:
		return p.continuation(at, keyword, args)
	}
	return checkExpression(args, p.isDefined), nil
}

// continuation handles the statements that belong to the innermost block.
func (p *parser) continuation(at location, keyword string, args []string) (expression, error) {
	b := p.top()
	isBranch := !b.hasElse && (keyword == "elif" && b.keyword == "if" || keyword == "else" && (b.keyword == "if" || b.keyword == "for"))
	switch ended, isEnd := strings.CutPrefix(keyword, "end"); {
	case isEnd && ended == b.keyword && ended != "":
		return expression{valid: len(args) == 0 || ended == "block"}, p.pop(at)
	case !isBranch:
		return expression{}, p.refuse(at, "is not a statement that cloud-init takes at this place")
	case !p.inGroup(b, at):
		return expression{}, p.unclosed()
	case keyword == "elif":
		return checkExpression(args, p.isDefined), nil
	}
	p.open[len(p.open)-1].hasElse = true
	return expression{valid: len(args) == 0}, nil
}

// loop handles "a, b in expression", which may go on with "if condition" and "recursive".
func (p *parser) loop(b block, args []string) expression {
	in := slices.Index(args, "in")
	if in < 1 {
		return expression{}
	}
	if args[len(args)-1] == "recursive" {
		args, b.capturing = args[:len(args)-1], true
	}
	p.push(b)
	p.bind("loop")
	p.bind(args[:in]...)
	return checkExpression(args, p.isDefined)
}

// assignment handles "a, b = expression", and the block "a" or "a | filter".
func (p *parser) assignment(b block, args []string) expression {
	end := slices.IndexFunc(args, func(t string) bool { return t == "=" || t == "|" })
	if end < 0 || args[end] == "|" {
		p.bind(args[:min(1, len(args))]...)
		p.push(b)
		return checkExpression(args, p.isDefined)
	}
	value := checkExpression(args[end+1:], p.isDefined)
	p.bind(args[:end]...)
	target := checkExpression(args[:end], p.isDefined)
	value.valid, value.undefined = value.valid && target.valid, value.undefined || target.undefined
	return value
}

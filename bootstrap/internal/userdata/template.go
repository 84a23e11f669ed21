package userdata

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/blang/semver/v4"
)

// text/template cannot be cancelled, so a template is stopped by counting its work.
const (
	maxExpandedSize = 1 << 20
	// maxWork is for all templates of a config, in bytes of template that are read or run.
	maxWork = 4 << 20
	// callWork is the least that calling a template counts for, which bounds the stack.
	callWork = 1 << 10
	// maxStringSize bounds what one function, such as printf, may return.
	maxStringSize = 64 << 10
	// The parser recurses for nested actions, and searches all assignments at each use of a variable.
	maxActions     = 10_000
	maxAssignments = 500
)

// Errors for a template that is over a limit. They quote none of it.
var (
	ErrTooLarge   = errors.New("the template expands to more than 1 MiB")
	ErrTooComplex = errors.New("the template takes too many steps: use fewer loops, actions and variables, " +
		"or remove contentFormat and write the text out")
)

// TemplateExpander expands the files of one config that have contentFormat Template.
// An empty version is left out, so that a template can test for it.
type TemplateExpander struct {
	ControlPlaneVersion string // .controlPlane.version
	MachineVersion      string // .machine.version

	work int
}

var assignment = regexp.MustCompile(`\$[\pL\pN_]*\s*:?=`)

// Expand returns the expanded content. Errors other than ErrTooLarge and ErrTooComplex may quote it.
func (e *TemplateExpander) Expand(content string) (string, error) {
	variables, err := e.variables()
	if err != nil {
		return "", err
	}
	if e.spend(len(content)) != nil || strings.Count(content, "{{") > maxActions ||
		len(assignment.FindAllStringIndex(content, maxAssignments+1)) > maxAssignments {
		return "", ErrTooComplex
	}
	parsed, err := template.New("content").Funcs(e.boundedFunctions()).Parse(content)
	if err != nil {
		return "", err
	}
	out := templateOutput{expander: e, actionsSize: len(content)}
	for _, defined := range parsed.Templates() {
		out.actionsSize -= addMarks(defined.Root)
		prependMark(defined.Root, callMark)
	}
	switch err := parsed.Execute(&out, variables); {
	case errors.Is(err, ErrTooComplex):
		return "", ErrTooComplex // without the action that the wrapper quotes
	case err != nil:
		return "", err
	}
	return out.text.String(), nil
}

// variables returns maps, because the names in the template start in lower case.
func (e *TemplateExpander) variables() (map[string]map[string]string, error) {
	variables := map[string]map[string]string{}
	for name, given := range map[string]string{"controlPlane": e.ControlPlaneVersion, "machine": e.MachineVersion} {
		if given == "" {
			continue
		}
		version, err := semver.ParseTolerant(given)
		if err != nil {
			return nil, fmt.Errorf(".%s.version %q: %w", name, given, err)
		}
		variables[name] = map[string]string{"version": "v" + version.String()}
	}
	return variables, nil
}

func (e *TemplateExpander) spend(work int) error {
	if e.work += work; e.work > maxWork {
		return ErrTooComplex
	}
	return nil
}

// A template writes these at each turn of a loop and at each call. templateOutput knows them by their address.
var loopMark, callMark = []byte("loop"), []byte("call")

func prependMark(list *parse.ListNode, mark []byte) {
	list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText, Text: mark}}, list.Nodes...)
}

// addMarks puts loopMark into each loop, and returns the size of the plain text in list.
func addMarks(list *parse.ListNode) (textSize int) {
	if list == nil {
		return 0
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.TextNode:
			textSize += len(n.Text)
		case *parse.IfNode:
			textSize += addMarks(n.List) + addMarks(n.ElseList)
		case *parse.WithNode:
			textSize += addMarks(n.List) + addMarks(n.ElseList)
		case *parse.RangeNode:
			textSize += addMarks(n.List) + addMarks(n.ElseList)
			prependMark(n.List, loopMark)
		}
	}
	return textSize
}

type templateOutput struct {
	expander *TemplateExpander
	// actionsSize is the size of all actions, which is the most that can run between two marks.
	actionsSize int
	text        strings.Builder
}

func (o *templateOutput) Write(p []byte) (int, error) {
	switch {
	case len(p) > 0 && &p[0] == &loopMark[0]:
		return len(p), o.expander.spend(o.actionsSize)
	case len(p) > 0 && &p[0] == &callMark[0]:
		return len(p), o.expander.spend(max(o.actionsSize, callWork))
	case o.text.Len()+len(p) > maxExpandedSize:
		return 0, ErrTooLarge
	}
	return o.text.Write(p)
}

// boundedFunctions replaces the built-in functions that can make a string longer than their arguments.
func (e *TemplateExpander) boundedFunctions() template.FuncMap {
	call := func(estimate int, function func() string) (string, error) {
		if estimate > maxStringSize {
			return "", ErrTooComplex
		}
		result := function()
		return result, e.spend(len(result))
	}
	functions := template.FuncMap{"printf": func(format string, args ...any) (string, error) {
		return call(formattedSize(format, args), func() string { return fmt.Sprintf(format, args...) })
	}}
	for name, function := range map[string]func(...any) string{
		"print": fmt.Sprint, "println": fmt.Sprintln, "html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
	} {
		functions[name] = func(args ...any) (string, error) {
			return call(stringsSize(args), func() string { return function(args...) })
		}
	}
	return functions
}

func stringsSize(args []any) (size int) {
	for _, arg := range args {
		s, _ := arg.(string)
		size += len(s)
	}
	return size
}

var (
	formatFlags = regexp.MustCompile(`%[^a-zA-Z%]*`)
	formatWidth = regexp.MustCompile(`\d+|\*`)
)

// formattedSize estimates the size of printf's result. Each verb can print any argument, at any width.
func formattedSize(format string, args []any) int {
	argsSize, largestNumber := stringsSize(args), 0
	for _, arg := range args {
		if n, ok := arg.(int); ok {
			largestNumber = max(largestNumber, n, -n)
		}
	}
	size := len(format) + argsSize
	for _, flags := range formatFlags.FindAllString(format, -1) {
		if strings.Contains(flags, "[") {
			size += argsSize
		}
		for _, width := range formatWidth.FindAllString(flags, -1) {
			n, err := strconv.Atoi(width)
			if err != nil {
				n = largestNumber
			}
			size += min(n, maxStringSize)
		}
	}
	return size
}

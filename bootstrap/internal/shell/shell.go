// Package shell finds where commands start and end in a list of entries that
// run as one script. An entry may be a part of an if, a loop or a here-document.
package shell

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxScriptSize bounds the stack of the parser, which recurses without a limit.
const maxScriptSize = 64 << 10

// Entry tells where a line can be added around an entry without changing the script's meaning.
type Entry struct {
	// StartsCommand means that another command may go before the entry.
	StartsCommand bool
	// MustSucceed means that another command may go after the entry, and that
	// an exit status other than 0 is a failure there that the script does not handle.
	MustSucceed bool
	// HidesFailures means that the entry is a script of several lines, of which only the last decides its
	// exit status, and that it neither sets the shell's option -e nor reads an exit status.
	HidesFailures bool
}

// Analyse returns an Entry for each of entries. It returns false if the script
// is too large, does not parse, or ends in the middle of a command.
func Analyse(entries []string) ([]Entry, bool) {
	// A comment line goes at each boundary. Those that the parser reports as
	// comments are outside quotes and here-documents.
	var source strings.Builder
	entryAt := map[uint]int{}
	continued := false
	for i, entry := range append(slices.Clone(entries), "") {
		if !continued {
			entryAt[uint(source.Len())] = i
			source.WriteString("#\n")
		}
		source.WriteString(entry + "\n")
		continued = (len(entry)-len(strings.TrimRight(entry, `\`)))%2 == 1
	}
	if source.Len() > maxScriptSize {
		return nil, false
	}
	// /bin/sh is bash on some systems.
	file, err := syntax.NewParser(syntax.KeepComments(true), syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(source.String()), "")
	if err != nil {
		return nil, false
	}
	a := analysis{source: source.String(), entries: make([]Entry, len(entries)+1)}
	syntax.Walk(file, func(node syntax.Node) bool {
		if comment, ok := node.(*syntax.Comment); ok {
			if entry, ours := entryAt[comment.Hash.Offset()]; ours {
				a.boundaries = append(a.boundaries, boundary{comment.Hash.Offset(), entry})
			}
		}
		return true
	})
	slices.SortFunc(a.boundaries, func(x, y boundary) int { return x.entry - y.entry })
	if len(a.boundaries) == 0 || a.boundaries[len(a.boundaries)-1].entry != len(entries) {
		return nil, false
	}
	a.body(file.Stmts, 0, uint(source.Len()), false)
	for i, entry := range entries {
		whole := a.entries[i].StartsCommand && a.entries[i].MustSucceed
		a.entries[i].HidesFailures = whole && strings.Contains(strings.TrimSpace(entry), "\n") && !handlesFailures.MatchString(entry)
	}
	return a.entries[:len(entries)], true
}

var handlesFailures = regexp.MustCompile(`\$\?|\bset[ \t]+(?:[-+][a-z]*e|[-+]o[ \t]+errexit)`)

// boundary is the place before an entry.
type boundary struct {
	offset uint
	entry  int
}

type analysis struct {
	source     string
	boundaries []boundary
	entries    []Entry
}

// between returns the boundaries from one offset up to another.
func (a *analysis) between(from, to uint) []boundary {
	index := func(offset uint) int {
		i, _ := slices.BinarySearchFunc(a.boundaries, offset, func(b boundary, offset uint) int { return int(b.offset) - int(offset) })
		return i
	}
	return a.boundaries[index(from):index(max(from, to))]
}

// testsStatus matches a command that acts on the exit status of the one before it.
var testsStatus = regexp.MustCompile(`^(?:(?:if|case|test|\[\[?)\s[^\n;]*|\w+="?)\$\?`)

// body marks the entries in a list of commands that lies between two offsets.
func (a *analysis) body(commands []*syntax.Stmt, from, to uint, inLoop bool) {
	for i, command := range commands {
		start, end, next := command.Pos().Offset(), command.End().Offset(), to
		if i+1 < len(commands) {
			next = commands[i+1].Pos().Offset()
		}
		if gap := a.between(from, start); len(gap) > 0 && !testsStatus.MatchString(a.source[start:]) {
			a.entries[gap[len(gap)-1].entry].StartsCommand = true
		}
		from = end
		handled := inLoop && controlsLoop(command) || testsStatus.MatchString(a.source[next:])
		if gap := a.between(end, next); len(gap) > 0 && !handled {
			a.entries[gap[0].entry-1].MustSucceed = true
		}
		a.descend(command, inLoop)
	}
}

// controlsLoop reports whether a command is like "attempt && break", whose failure only means another iteration.
func controlsLoop(command *syntax.Stmt) bool {
	list, isList := command.Cmd.(*syntax.BinaryCmd)
	if !isList || list.Op != syntax.AndStmt {
		return false
	}
	controls := false
	syntax.Walk(list.Y, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			controls = controls || slices.Contains([]string{"break", "continue", "exit"}, call.Args[0].Lit())
		}
		return !controls
	})
	return controls
}

// descend goes into the bodies of a compound command. It leaves out conditions,
// functions and the left sides of lists and pipes, where an exit status other than 0 is expected.
func (a *analysis) descend(command *syntax.Stmt, inLoop bool) {
	if command.Negated || command.Background {
		return
	}
	switch c := command.Cmd.(type) {
	case *syntax.BinaryCmd:
		a.descend(c.Y, inLoop)
	case *syntax.Block:
		a.body(c.Stmts, c.Lbrace.Offset(), c.Rbrace.Offset(), inLoop)
	case *syntax.Subshell:
		a.body(c.Stmts, c.Lparen.Offset(), c.Rparen.Offset(), inLoop)
	case *syntax.ForClause:
		a.body(c.Do, c.DoPos.Offset(), c.DonePos.Offset(), true)
	case *syntax.WhileClause:
		a.body(c.Do, c.DoPos.Offset(), c.DonePos.Offset(), true)
	case *syntax.IfClause:
		for branch := c; branch != nil; branch = branch.Else {
			end := c.FiPos
			if branch.Else != nil {
				end = branch.Else.Position
			}
			a.body(branch.Then, max(branch.Position.Offset(), branch.ThenPos.Offset()), end.Offset(), inLoop)
		}
	case *syntax.CaseClause:
		for _, item := range c.Items {
			end := c.Esac
			if item.OpPos.IsValid() {
				end = item.OpPos
			}
			a.body(item.Stmts, item.Pos().Offset(), end.Offset(), inLoop)
		}
	}
}

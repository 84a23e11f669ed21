package shell_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/bootstrap/internal/shell"
)

// Package userdata runs the scripts that come of these answers in real shells.

func TestAnalyse(t *testing.T) {
	entries, complete := shell.Analyse([]string{"a &&", "b", "if c; then", "d", "fi"})
	require.True(t, complete)
	assert.Equal(t, []shell.Entry{
		{StartsCommand: true}, {MustSucceed: true}, {StartsCommand: true}, {StartsCommand: true, MustSucceed: true}, {MustSucceed: true},
	}, entries)
}

func TestScriptsThatNothingMayFollow(t *testing.T) {
	for _, last := range []string{"a &&", "a |", `a \`, "if a; then", "cat <<EOF", "echo 'a", strings.Repeat("(", 1<<20)} {
		_, complete := shell.Analyse([]string{"true", last})
		assert.False(t, complete, "%.20s", last)
	}
}

func FuzzAnalyse(f *testing.F) {
	f.Add("if a; then\ncat <<EOF\nb\nEOF\nelse\nc \\\nd\nfi")
	f.Add("case a in\nb)\nc &\n;;\nesac\nfor d in e; do\n(\nf && g\n)\ndone")
	f.Fuzz(func(t *testing.T, script string) {
		given := strings.Split(script, "\n")
		if entries, complete := shell.Analyse(given); complete {
			assert.Len(t, entries, len(given))
		}
	})
}

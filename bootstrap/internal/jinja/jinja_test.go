package jinja_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/bootstrap/internal/jinja"
)

// Package userdata compares the results with real cloud-init.

// With inputs of this size, quadratic time would take the test past its timeout.
func TestLargeInputs(t *testing.T) {
	t.Parallel()
	const refused, text, accepted = "refused", "text", "accepted"
	for piece, want := range map[string]string{
		"{% raw %}": refused, "{% if v1 %}": refused, "{% for a in v1 %}{% set b = a %}": refused,
		"{": text, "{{ (": text, "{{ '": text, `{{ "{{ '`: text, "{{ a }": text, "{%": text, "{# ": text, "{#a": text,
		"{{ v1 }}": accepted, "{% set a = 1 %}": accepted, "{# a #}": accepted, "{% raw %}{% endraw %}": accepted,
	} {
		given := strings.Repeat(piece, 256<<10/len(piece))
		parts, err := jinja.Parse([]jinja.Value{{Text: given, File: true}})
		got := accepted
		if err != nil {
			got = refused
		} else if len(parts[0]) == 1 && parts[0][0].Source == given {
			got = text
		}
		assert.Equal(t, want, got, piece)
	}
}

func TestAStatementOnItsOwnLineLeavesNothingInAFile(t *testing.T) {
	parts, err := jinja.Parse([]jinja.Value{{Text: "a:\r\n{% if v1 %}\r\n  b: c\n{% endif %}\nd: {% raw %}e{% endraw %}\n", File: true}})
	require.NoError(t, err)
	var text strings.Builder
	for _, part := range parts[0] {
		if part.Kind == jinja.Text {
			text.WriteString(part.Source)
		}
	}
	assert.Equal(t, "a:\r\n  b: c\nd: e\n", text.String())
}

func FuzzParse(f *testing.F) {
	f.Add("{% for a in v1 if a %}{{ {'b': a}['b'] | upper }}{# c", "#}{% endfor -%}\n", true)
	f.Add("{% macro a(b) %}{{ b }}{% endmacro %}{% raw %}{{", "{% endraw %}${#a}{{.A}}{% print a(1) %}", false)
	f.Fuzz(func(t *testing.T, first, second string, file bool) {
		values := []jinja.Value{{Text: first, File: file}, {Text: second, File: file}}
		parts, err := jinja.Parse(values)
		if err != nil {
			var refusal *jinja.Error
			require.ErrorAs(t, err, &refusal)
			assert.True(t, jinja.HasOpener(values[refusal.Value].Text))
			return
		}
		open := 0
		for _, part := range append(parts[0], parts[1]...) {
			switch {
			case part.Kind == jinja.OutputStart, part.Keyword == "if", part.Keyword == "for":
				open++
			case part.Kind == jinja.OutputEnd, part.Keyword == "endif", part.Keyword == "endfor":
				open--
			}
			require.GreaterOrEqual(t, open, 0)
			if part.Kind != jinja.Text {
				assert.NotRegexp(t, "[\"\n]", jinja.WithoutDoubleQuotes(part.Source))
			}
		}
		assert.Zero(t, open)
		if first != "" && !jinja.HasOpener(first) {
			assert.Equal(t, []jinja.Part{{Kind: jinja.Text, Source: first}}, parts[0])
		}
	})
}

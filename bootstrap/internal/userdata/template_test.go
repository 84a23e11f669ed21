package userdata_test

import (
	"fmt"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/bootstrap/internal/userdata"
)

func TestTemplatesPrintVersions(t *testing.T) {
	const either = "{{ if .machine }}{{ .machine.version }}{{ else if .controlPlane }}{{ .controlPlane.version }}{{ end }}"
	for want, expander := range map[string]userdata.TemplateExpander{
		"v1.33.4": {ControlPlaneVersion: "v1.34.3", MachineVersion: "v1.33.4"},
		"v1.35.0": {ControlPlaneVersion: "1.35"},
		"":        {},
	} {
		got, err := expander.Expand(either)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestTemplatesOverALimitAreRefused(t *testing.T) {
	t.Parallel()
	var doubling strings.Builder
	for i := range 60 {
		fmt.Fprintf(&doubling, `{{define "%d"}}{{template "%d"}}{{template "%[2]d"}}{{end}}`, i, i+1)
	}
	for name, content := range map[string]string{
		"an empty loop":         "{{range 1000000000000}}{{end}}",
		"nested loops":          "{{range 10000}}{{range 10000}}{{range 10000}}{{end}}{{end}}{{end}}",
		"a loop in a branch":    "{{with 0}}{{else}}{{if 1}}{{range 0}}{{else}}{{range 1000000000000}}{{continue}}{{end}}{{end}}{{end}}{{end}}",
		"calls that double":     doubling.String() + `{{define "60"}}{{end}}{{template "0"}}`,
		"endless calls":         `{{template "content"}}`,
		"a string that doubles": `{{$a := "x"}}{{range 60}}{{$a = print $a $a}}{{end}}`,
		"escapes that double":   `{{"\\"` + strings.Repeat("|js", 60) + "}}",
		"wide verbs":            `{{$a := printf "` + strings.Repeat("%999999[1]d", 900) + `" 1}}`,
		"a width as argument":   `{{$a := printf "%*d" 999999 1}}`,
		"deep nesting":          strings.Repeat("{{if 1}}", 60000) + strings.Repeat("{{end}}", 60000),
		"many variables":        strings.Repeat("{{$a := 1}}", 5000),
	} {
		_, err := new(userdata.TemplateExpander).Expand(content)
		assert.Equal(t, userdata.ErrTooComplex, err, name)
	}
	_, err := new(userdata.TemplateExpander).Expand("{{range 2000}}" + strings.Repeat("x", 1000) + "{{end}}")
	assert.Equal(t, userdata.ErrTooLarge, err)
}

func TestTheFilesOfAConfigShareTheLimit(t *testing.T) {
	t.Parallel()
	const content = "{{range 100000}}{{end}}"
	var expander userdata.TemplateExpander
	_, err := expander.Expand(content)
	require.NoError(t, err)
	_, err = expander.Expand(content)
	assert.ErrorIs(t, err, userdata.ErrTooComplex)
}

// Within the limits, counting the work changes nothing.
func FuzzExpandTemplate(f *testing.F) {
	f.Add(`{{range $i := 3}}{{printf "%02d %*s %q" $i 4 "a" $.machine.version}}{{else}}no{{end}}`)
	f.Add(`{{define "a"}}{{. | html | js | urlquery}}{{end}}{{template "a" "<'&>"}}{{println 1 .none}}{{print .machine}}`)
	f.Add(`{{.machine.none | html}}{{.none | printf "%v"}} {{slice .machine.version 1}}`)
	f.Add("")
	f.Add("{{range 1000}}line {{.}}\n{{end}}")
	f.Fuzz(func(t *testing.T, content string) {
		got, err := (&userdata.TemplateExpander{MachineVersion: "v1.34.3"}).Expand(content)
		if err != nil {
			return
		}
		var want strings.Builder
		variables := map[string]map[string]string{"machine": {"version": "v1.34.3"}}
		require.NoError(t, template.Must(template.New("content").Parse(content)).Execute(&want, variables))
		if !strings.Contains(content, "p") || !strings.Contains(want.String(), "0x") { // %p prints an address
			assert.Equal(t, want.String(), got)
		}
	})
}

package userdata

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/werft-capi/werft/bootstrap/internal/jinja"
)

// parseJinja splits each of the user's strings in doc into text and jinja.
func parseJinja(doc mapping) error {
	var found []*text
	var values []jinja.Value
	visitTexts(doc, "", func(t *text, group string) {
		if t.field != nil {
			found, values = append(found, t), append(values, jinja.Value{Text: t.value, Group: group, File: t.file})
		}
	})
	parts, err := jinja.Parse(values)
	if refusal, ok := errors.AsType[*jinja.Error](err); ok {
		return fmt.Errorf("%s, %w", found[refusal.Value].field, err)
	}
	for i := range parts {
		found[i].parts = parts[i]
	}
	return err
}

// visitTexts goes through the strings below n in the order in which they are written.
func visitTexts(n node, group string, visit func(t *text, group string)) {
	switch n := n.(type) {
	case *text:
		visit(n, group)
	case *script:
		for _, command := range slices.Concat(n.pre, n.post) {
			visit(command, group)
		}
	case list:
		for _, item := range n {
			visitTexts(item, group+"[]", visit)
		}
	case mapping:
		for _, entry := range n {
			key, _ := entry.key.(word)
			visitTexts(entry.key, group+"?", visit)
			visitTexts(entry.value, group+"."+string(key), visit)
		}
	}
}

// doubledQuotes matches a tag, and captures its expression.
var doubledQuotes = regexp.MustCompile(`\{(?:\{-?|%[-+]?\s*(?:if|elif|for\s[^{}"]*?\sin|set\s[^{}"=]*=))([^{}"]*''[^{}"]*?)-?[%}]\}`)

// requoteTags repairs {{ ds.meta_data['name'] }} in kubeadm's file, whose YAML
// has doubled the quotes. jinja runs before that YAML is read.
func requoteTags(kubeadmConfig string) string {
	if !strings.Contains(kubeadmConfig, "''") {
		return kubeadmConfig
	}
	return doubledQuotes.ReplaceAllStringFunc(kubeadmConfig, func(tag string) string {
		// A quote that is left over shows that YAML has not doubled them.
		expression := strings.ReplaceAll(doubledQuotes.FindStringSubmatch(tag)[1], "''", `"`)
		if strings.Contains(expression, "'") || !jinja.UsesInstanceData(expression) {
			return tag
		}
		return strings.ReplaceAll(tag, "''", `"`)
	})
}

// sampleRendering returns what a command could look like once jinja has run, for a shell parser.
// Each expression prints one word. Of a condition that lies within the command, the first branch is taken.
func sampleRendering(parts []jinja.Part) string {
	var sample []byte
	var elseAt []int // for each open block, where its second branch began, or -1
	for _, part := range parts {
		last := len(elseAt) - 1
		switch {
		case part.Captured:
		case part.Kind == jinja.Text:
			sample = append(sample, part.Source...)
		case part.Kind == jinja.Expression, part.Kind == jinja.OutputStart:
			sample = append(sample, 'x')
		case part.Keyword == "if", part.Keyword == "for":
			elseAt = append(elseAt, -1)
		case last < 0:
		case (part.Keyword == "else" || part.Keyword == "elif") && elseAt[last] < 0:
			elseAt[last] = len(sample)
		case part.Keyword == "endif", part.Keyword == "endfor":
			if elseAt[last] >= 0 {
				sample = sample[:elseAt[last]]
			}
			elseAt = elseAt[:last]
		}
	}
	return string(sample)
}

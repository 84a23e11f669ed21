package userdata

import (
	"errors"
	"fmt"
	"strings"
	"text/template"

	"github.com/blang/semver/v4"
)

const maxExpandedSize = 1 << 20

// ErrTooLarge is returned for a template whose output is over the limit.
var ErrTooLarge = errors.New("the template expands to more than 1 MiB")

// Versions are the Kubernetes versions that a template can print. An empty one
// is left out, so that a template can test for it.
type Versions struct {
	ControlPlane string // .controlPlane.version
	Machine      string // .machine.version
}

// ExpandTemplate expands the content of a file with contentFormat Template.
// Errors other than ErrTooLarge may quote the content.
func ExpandTemplate(content string, versions Versions) (string, error) {
	// Maps, because the names in the template start in lower case.
	variables := map[string]map[string]string{}
	for name, given := range map[string]string{"controlPlane": versions.ControlPlane, "machine": versions.Machine} {
		if given == "" {
			continue
		}
		version, err := semver.ParseTolerant(given)
		if err != nil {
			return "", fmt.Errorf(".%s.version %q: %w", name, given, err)
		}
		variables[name] = map[string]string{"version": "v" + version.String()}
	}
	parsed, err := template.New("content").Parse(content)
	if err != nil {
		return "", err
	}
	var out boundedText
	if err := parsed.Execute(&out, variables); err != nil {
		return "", err
	}
	return out.text.String(), nil
}

type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxExpandedSize {
		return 0, ErrTooLarge
	}
	return b.text.Write(p)
}

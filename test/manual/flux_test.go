package manual

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/werft-capi/werft/internal/kubectl"
)

var (
	// editCommand matches the commands that set what a manifest in Git leaves out.
	editCommand = regexp.MustCompile("kubectl (?:(?:label|annotate) [^`\n]*=|patch [^`\n]*\"paused\")[^`\n]*")
	// askToAnnotate matches a string that asks for an annotation in words.
	askToAnnotate = regexp.MustCompile(`(?m)^[^/\n]*"[^"\n]*\b(?:[Aa]nnotate|by annotating) [^"\n]*`)
)

func TestStepsInTheManualOutlastFlux(t *testing.T) {
	found := 0
	for _, page := range sources(t, ".md") {
		for _, command := range editCommand.FindAllString(strings.ReplaceAll(read(t, page), "\\\n", ""), -1) {
			found++
			assert.Contains(t, command, kubectl.FieldManagerFlag, "Flux would revert this step of %s", page)
		}
	}
	assert.Positive(t, found)
}

func TestStepsInMessagesOutlastFlux(t *testing.T) {
	for _, file := range sources(t, ".go") {
		if provider, _, _ := strings.Cut(file, "/"); strings.HasSuffix(file, "_test.go") || provider != "bootstrap" && provider != "infrastructure" && provider != "exp" {
			continue
		}
		assert.Empty(t, askToAnnotate.FindAllString(read(t, file), -1), "%s: give the command, with kubectl.Annotate", file)
	}
}

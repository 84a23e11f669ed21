package manual

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// reasonConstant matches both spellings in use: the APIs' SoldOutReason and the private reasonOwnerDeleting.
var reasonConstant = regexp.MustCompile(`(?m)^(?:\t|const )(?:\w+Reason|reason\w+) += "(\w+)"`)

func TestTroubleshootingListsEveryReason(t *testing.T) {
	page := read(t, "docs/troubleshooting.md")
	found := map[string]int{}
	for _, file := range sources(t, ".go") {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		provider, _, _ := strings.Cut(file, "/")
		for _, match := range reasonConstant.FindAllStringSubmatch(read(t, file), -1) {
			found[provider]++
			assert.Positive(t, strings.Count(page, "`"+match[1]+"`"), "docs/troubleshooting.md lacks the reason %s of %s", match[1], file)
		}
	}
	for _, provider := range []string{"bootstrap", "infrastructure", "exp"} {
		assert.Positive(t, found[provider], "no reason was found in %s", provider)
	}
}

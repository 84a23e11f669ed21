package manual

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const troubleshooting = "docs/troubleshooting.md"

var (
	// reasonPatterns find the reasons in a Go file.
	reasonPatterns = []*regexp.Regexp{
		// Constants, in both spellings: SoldOutReason and reasonOwnerDeleting.
		regexp.MustCompile(`(?m)^(?:\t|const )(?:\w+Reason|reason\w+) += "(\w+)"`),
		// A host's state is the reason of its Ready condition.
		regexp.MustCompile(`(?m)^\tHost\w+ +HostState = "(\w+)"`),
		// The constants of the Multi-Cluster Services API end in their values.
		regexp.MustCompile(`\.Service(?:Export|Import)Reason(\w+)`),
	}

	// sectionsOf names the sections of the page that may explain the reasons of a top-level folder.
	sectionsOf = map[string][]string{
		"internal":       {"Any provider"},
		"bootstrap":      {"Any provider", "Bootstrap"},
		"infrastructure": {"Any provider", "Cloud", "Bare metal"},
		"exp":            {"Any provider", "Mesh", "Services", "NetworkPolicy"},
	}
)

// reasonRow is a row of a table whose first column is "Reason".
type reasonRow struct {
	section string
	cells   []string
}

func reasonRows(page string) []reasonRow {
	var rows []reasonRow
	var section string
	var inTable bool
	for line := range strings.Lines(page) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "## "):
			section, inTable = strings.TrimPrefix(line, "## "), false
		case !strings.HasPrefix(line, "|"):
			inTable = false
		case strings.HasPrefix(line, "| Reason |"):
			inTable = true
		case inTable && !strings.HasPrefix(line, "|--"):
			rows = append(rows, reasonRow{section: section, cells: strings.Split(strings.TrimSuffix(line[1:], "|"), "|")})
		}
	}
	return rows
}

func TestTroubleshootingHasARowForEveryReason(t *testing.T) {
	rows := reasonRows(prose(t, troubleshooting))
	found := map[*regexp.Regexp]int{}
	foundIn := map[string]int{}
	for _, file := range sources(t, ".go") {
		folder, _, _ := strings.Cut(file, "/")
		sections, isProduct := sectionsOf[folder]
		if !isProduct || strings.HasSuffix(file, "_test.go") {
			continue
		}
		source := read(t, file)
		for _, pattern := range reasonPatterns {
			for _, match := range pattern.FindAllStringSubmatch(source, -1) {
				found[pattern]++
				foundIn[folder]++
				hasRow := slices.ContainsFunc(rows, func(row reasonRow) bool {
					return slices.Contains(sections, row.section) && strings.Contains(row.cells[0], "`"+match[1]+"`")
				})
				assert.True(t, hasRow, "%s needs a row for the reason %s of %s, under one of %q", troubleshooting, match[1], file, sections)
			}
		}
	}
	for _, pattern := range reasonPatterns {
		assert.Positive(t, found[pattern], "no reason matches %s", pattern)
	}
	for folder := range sectionsOf {
		assert.Positive(t, foundIn[folder], "no reason was found in %s", folder)
	}
}

func TestEveryReasonHasAMeaningAndAFix(t *testing.T) {
	for _, row := range reasonRows(prose(t, troubleshooting)) {
		reason := strings.TrimSpace(row.cells[0])
		if assert.Len(t, row.cells, 3, "the row of %s needs a reason, a meaning and a fix", reason) {
			assert.Regexp(t, `\pL`, row.cells[1], "%s has no meaning", reason)
			assert.Regexp(t, `\pL`, row.cells[2], "%s has no fix", reason)
		}
	}
}

package hetznersim

import (
	"regexp"
	"slices"
	"strings"
)

var (
	labelPart = regexp.MustCompile(`^[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$`)
	dnsLabel  = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$`)

	setTerm      = regexp.MustCompile(`^(\S+)\s+(in|notin)\s*\((.*)\)$`)
	equalityTerm = regexp.MustCompile(`^([^\s=!]+)\s*(==|=|!=)\s*(\S*)$`)
)

func isHostname(name string) bool {
	return len(name) <= 253 && !slices.ContainsFunc(strings.Split(name, "."), func(part string) bool {
		return len(part) > 63 || !dnsLabel.MatchString(part)
	})
}

func isLabelValue(v string) bool { return v == "" || len(v) <= 63 && labelPart.MatchString(v) }

func isLabelKey(key string) bool {
	prefix, name, prefixed := strings.Cut(key, "/")
	if !prefixed {
		return key != "" && isLabelValue(key)
	}
	return isHostname(prefix) && name != "" && isLabelValue(name)
}

func checkLabels(labels map[string]string) error {
	for key, value := range labels {
		switch {
		case !isLabelKey(key):
			return invalid("labels", "label key %q is not correctly formatted", key)
		case strings.HasPrefix(key, "hetzner.cloud/"):
			return invalid("labels", "the prefix of label key %q is reserved", key)
		case !isLabelValue(value):
			return invalid("labels", "the value of label %q is not correctly formatted", key)
		}
	}
	return nil
}

// requirement holds when the key has one of the values, or any value if there
// are none. Negated, it also holds when the key is absent.
type requirement struct {
	key     string
	values  []string
	negated bool
}

type selector []requirement

func (s selector) matches(labels map[string]string) bool {
	for _, r := range s {
		value, present := labels[r.key]
		if (present && (r.values == nil || slices.Contains(r.values, value))) == r.negated {
			return false
		}
	}
	return true
}

func parseSelector(field, text string) (selector, error) {
	if text == "" {
		return nil, nil
	}
	var s selector
	for _, term := range splitTerms(text) {
		r := parseRequirement(strings.TrimSpace(term))
		if !isLabelKey(r.key) || slices.ContainsFunc(r.values, func(v string) bool { return !isLabelValue(v) }) {
			return nil, invalid(field, "cannot parse the label selector at %q", term)
		}
		s = append(s, r)
	}
	return s, nil
}

// checkSelector is for a selector that will be stored, and may not be empty.
func checkSelector(field string, s *selectorJSON) error {
	if s == nil || s.Selector == "" || len(s.Selector) > 1000 {
		return invalid(field, "a label selector of 1 to 1000 characters is required")
	}
	_, err := parseSelector(field, s.Selector)
	return err
}

// storedSelector parses what checkSelector has passed.
func storedSelector(text string) selector {
	s, _ := parseSelector("", text)
	return s
}

// splitTerms splits at the commas that are outside parentheses.
func splitTerms(text string) []string {
	var terms []string
	start, inSet := 0, false
	for i, r := range text {
		switch {
		case r == '(' || r == ')':
			inSet = r == '('
		case r == ',' && !inSet:
			terms, start = append(terms, text[start:i]), i+1
		}
	}
	return append(terms, text[start:])
}

func parseRequirement(term string) requirement {
	if m := setTerm.FindStringSubmatch(term); m != nil {
		return requirement{m[1], convert(strings.Split(m[3], ","), strings.TrimSpace), m[2] == "notin"}
	}
	if m := equalityTerm.FindStringSubmatch(term); m != nil {
		return requirement{m[1], []string{m[3]}, m[2] == "!="}
	}
	key, negated := strings.CutPrefix(term, "!")
	return requirement{key: key, negated: negated}
}

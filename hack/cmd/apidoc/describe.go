package main

import (
	"fmt"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// describe returns a field's comment and then its limits, as one line of sentences.
func describe(s schema, required bool) string {
	var sentences []string
	if required {
		sentences = append(sentences, "**Required.**")
	}
	if s.Description != "" {
		sentences = append(sentences, prose(s.Description))
	}
	if s.Default != nil {
		sentences = append(sentences, fmt.Sprintf("Default: `%s`.", s.Default.Raw))
	}
	sentences = append(sentences, limits(s)...)
	if inner, _ := contentOf(s); inner != nil {
		if each := limits(*inner); len(each) > 0 {
			sentences = append(append(sentences, "For each entry:"), each...)
		}
	}
	return strings.Join(sentences, " ")
}

func limits(s schema) []string {
	var sentences []string
	if len(s.Enum) > 0 {
		var values []string
		for _, value := range s.Enum {
			values = append(values, string(value.Raw))
		}
		sentences = append(sentences, "One of "+codeList(values)+".")
	}
	sentences = appendBounds(sentences, "Value", s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum)
	sentences = appendBounds(sentences, "Length", s.MinLength, s.MaxLength, false, false)
	sentences = appendBounds(sentences, "Entries", s.MinItems, s.MaxItems, false, false)
	sentences = appendBounds(sentences, "Keys", s.MinProperties, s.MaxProperties, false, false)
	// The pattern of a Kubernetes quantity helps no reader.
	if s.Pattern != "" && !s.XIntOrString {
		sentences = append(sentences, fmt.Sprintf("Matches `%s`.", s.Pattern))
	}
	for _, rule := range s.XValidations {
		sentences = append(sentences, describeRule(rule))
	}
	return sentences
}

func describeRule(rule apiextensionsv1.ValidationRule) string {
	// A message such as "is immutable" means nothing without the field that it is reported on.
	label := "Rule"
	if rule.FieldPath != "" {
		label += " for `" + strings.TrimPrefix(rule.FieldPath, ".") + "`"
	}
	if rule.Message == "" {
		return fmt.Sprintf("%s: `%s`.", label, oneLine(rule.Rule))
	}
	return label + ": " + prose(rule.Message)
}

func appendBounds[N int64 | float64](sentences []string, what string, low, high *N, aboveLow, belowHigh bool) []string {
	var bounds []string
	add := func(n *N, inclusive, exclusive string, isExclusive bool) {
		if n == nil {
			return
		}
		words := inclusive
		if isExclusive {
			words = exclusive
		}
		bounds = append(bounds, words+" "+strconv.FormatFloat(float64(*n), 'f', -1, 64))
	}
	add(low, "at least", "above", aboveLow)
	add(high, "at most", "below", belowHigh)
	if len(bounds) == 0 {
		return sentences
	}
	return append(sentences, what+": "+strings.Join(bounds, ", ")+".")
}

// prose makes a comment a sentence that Markdown shows as written: outside backticks,
// <name> would vanish as HTML and a pair of asterisks as emphasis.
func prose(text string) string {
	parts := strings.Split(oneLine(text), "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.NewReplacer("<", "&lt;", "*", `\*`).Replace(parts[i])
	}
	return strings.TrimSuffix(strings.Join(parts, "`"), ".") + "."
}

func oneLine(text string) string {
	return strings.Join(strings.Fields(text), " ")
}

func codeList(words []string) string {
	return "`" + strings.Join(words, "`, `") + "`"
}

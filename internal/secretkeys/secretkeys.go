// Package secretkeys names a Secret's keys in messages. People also put a token or a password where its key belongs,
// in the Secret or in a spec, so a key is shown only if it looks like a name.
package secretkeys

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/werft-capi/werft/internal/usertext"
)

const (
	// maxListed is how many keys List shows.
	maxListed = 10
	// maxName is the length of the longest key that is shown.
	maxName = 48
)

var (
	// word is a part of a name: short, or in one case or camel case with any digits at the end.
	word      = regexp.MustCompile(`^([a-zA-Z0-9]{0,3}|[A-Z]{1,16}[0-9]{0,5}|([a-z]{2,16}|[A-Z]{1,3}[a-z]{2,15})([A-Z]{1,4}[a-z]{2,15})*([A-Z]{2,3})?[0-9]{0,5})$`)
	separator = regexp.MustCompile(`[-._]`)
)

func isName(key string) bool {
	return len(key) <= maxName && !slices.ContainsFunc(separator.Split(key, -1), func(part string) bool { return !word.MatchString(part) })
}

// Quote returns a key that a spec names, in quotes, or what stands in for one that may be a secret value. data
// is the Secret's, and may be nil.
func Quote(data map[string][]byte, key string) string {
	isKey := func(value []byte) bool { return string(usertext.Value(value)) == key }
	if !isName(key) || slices.ContainsFunc(slices.Collect(maps.Values(data)), isKey) {
		return "the given key, which may be a secret value and is not shown"
	}
	return strconv.Quote(key)
}

// List says which keys a Secret has, for a message about one that it lacks: `it has "a", "b"`. It counts the keys that
// it does not show: those beyond the tenth, those that look like no name, and those whose value is empty or the wanted
// key, since key and value may then have been swapped.
func List(data map[string][]byte, wanted string) string {
	var shown []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		value := string(usertext.Value(data[key]))
		switch {
		case len(shown) == maxListed || !isName(key):
		case key == wanted && value == "":
			shown = append(shown, "an empty "+strconv.Quote(key))
		case value != "" && (!isName(wanted) || !strings.EqualFold(value, wanted)):
			shown = append(shown, strconv.Quote(key))
		}
	}
	switch hidden := len(data) - len(shown); {
	case len(data) == 0:
		return "it has no keys"
	case hidden == 1:
		shown = append(shown, "1 key that is not shown")
	case hidden > 1:
		shown = append(shown, fmt.Sprintf("%d keys that are not shown", hidden))
	}
	return "it has " + strings.Join(shown, ", ")
}

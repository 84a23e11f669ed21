// Package ownerid makes and reads the random IDs that tell our resources from those of a namesake elsewhere.
package ownerid

import (
	"crypto/rand"
	"regexp"
	"strings"
)

var form = regexp.MustCompile(`^[a-z0-9]{8,63}$`)

// New returns a random ID.
func New() string { return strings.ToLower(rand.Text()) }

// Parse reads an ID as a person may have pasted it.
func Parse(text string) (id string, ok bool) {
	id = strings.ToLower(strings.TrimSpace(text))
	return id, form.MatchString(id)
}

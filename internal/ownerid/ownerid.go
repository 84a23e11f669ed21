// Package ownerid makes and reads the random IDs that tell our resources from those of another cluster with the same name.
package ownerid

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"
)

var (
	form          = regexp.MustCompile(`^[a-z0-9]{8,63}$`)
	generatedForm = regexp.MustCompile(`^[a-z2-7]{26}$`)
)

// New returns a random ID.
func New() string { return strings.ToLower(rand.Text()) }

// From returns an ID that is as unique as seed, such as an object's UID, and the same each time.
func From(seed string) string {
	sum := sha256.Sum256([]byte(seed))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:26])
}

// Generated reports whether an ID has the form that New and From give. Any other was chosen by a person, and
// may have been chosen twice.
func Generated(id string) bool { return generatedForm.MatchString(id) }

// Parse reads an ID as a person may have pasted it.
func Parse(text string) (id string, ok bool) {
	id = strings.ToLower(strings.TrimSpace(text))
	return id, form.MatchString(id)
}

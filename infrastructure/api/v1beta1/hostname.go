package v1beta1

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// MaxHostname is the longest name that both Linux and a Node's hostname label take.
const MaxHostname = 63

var hostnameDigest = regexp.MustCompile(`-[0-9a-f]{8}$`)

// Hostname turns an object's name into the name of a server and its Node. Most names stay as they are. One that is
// too long, or has a dot, at which cloud-init would cut it, is made to fit and gets a digest that keeps it unique.
func Hostname(name string) string {
	if len(name) <= MaxHostname && !strings.Contains(name, ".") {
		return name
	}
	digest := fmt.Sprintf("-%.4x", sha256.Sum256([]byte(name)))
	start := strings.ReplaceAll(name[:min(len(name), MaxHostname-len(digest))], ".", "-")
	return strings.TrimRight(start, "-") + digest
}

// HasHostnameDigest reports whether Hostname may have made a hostname of another name.
func HasHostnameDigest(hostname string) bool { return hostnameDigest.MatchString(hostname) }

package v1beta1

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestHostname(t *testing.T) {
	long := strings.Repeat("a", 63)
	for _, name := range []string{"a", "123", "1st-md-0", long} {
		assert.Equal(t, name, Hostname(name))
	}
	assert.Equal(t, "a-b-2e7336dc", Hostname("a.b"), "running servers are found by this name")

	seen := map[string]bool{}
	for _, name := range []string{"a-b", "a.b", "10.0.0.1", long + "a", long + "b", long[:53] + "." + long, long[:53] + "-" + long, strings.Repeat(long, 4)} {
		hostname := Hostname(name)
		assert.Empty(t, validation.IsDNS1123Label(hostname), name)
		assert.Equal(t, hostname, Hostname(hostname))
		assert.Equal(t, hostname != name, HasHostnameDigest(hostname), name)
		assert.False(t, seen[hostname], name)
		seen[hostname] = true
	}
}

package secretkeys

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyNamesAreShown(t *testing.T) {
	for _, key := range []string{"hcloud", "HCLOUD_TOKEN", "robot-user", "tls.crt", "id_ed25519.pub", "apiKey", "hetznerSSHKey", "clientID", ".dockerconfigjson", "k8s.yaml"} {
		assert.Equal(t, strconv.Quote(key), Quote(nil, key))
		assert.Equal(t, "it has "+strconv.Quote(key), List(map[string][]byte{key: []byte("s3cret")}, "wanted"))
	}
	for _, value := range []string{
		strings.Repeat("a", 64), "jEheVytlAoFl7F8MqUQ7jAo2hOXASztX", "x7Kq9mPz", "abcdef.0123456789abcdef", "3f2b8c1e-9d4a-4b7e-8f21-6c5d0a9e7b34", "#ws+me", "p4ssw0rd",
	} {
		assert.NotContains(t, Quote(nil, value), value)
		assert.Equal(t, "it has 1 key that is not shown", List(map[string][]byte{value: []byte("text")}, "wanted"), value)
	}
}

func TestList(t *testing.T) {
	assert.Equal(t, "it has no keys", List(nil, "password"))
	assert.Equal(t, `it has an empty "password", "user"`, List(map[string][]byte{"user": []byte("me"), "password": []byte("\n")}, "password"))
	assert.Equal(t, "it has 2 keys that are not shown", List(map[string][]byte{"sesame": []byte("password\n"), "opensesame": nil}, "password"), "key and value are swapped")
	assert.NotContains(t, Quote(map[string][]byte{"password": []byte("sesame\n")}, "sesame"), "sesame", "the spec has the value")

	many := map[string][]byte{}
	for i := range 30 {
		many["key"+strconv.Itoa(10+i)] = []byte("value")
	}
	assert.True(t, strings.HasSuffix(List(many, "password"), `"key19", 20 keys that are not shown`))
}

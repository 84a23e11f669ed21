package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUserDataIsDecodedAsByHetznersDatasource(t *testing.T) {
	for sent, want := range map[string]string{
		"#cloud-config\n":        "#cloud-config\n",
		"I2Nsb3VkLWNvbmZpZwo=":   "#cloud-config\n",
		"H4sIAA==":               "\x1f\x8b\x08\x00",
		"I2Nsb3VkLWNvbmZpZwo=\n": "I2Nsb3VkLWNvbmZpZwo=\n",
		"I2Nsb3VkLWNvbmZpZwo":    "I2Nsb3VkLWNvbmZpZwo",
		"":                       "",
	} {
		assert.Equal(t, want, string(decodeUserData([]byte(sent))), "%q", sent)
	}
}

func TestMetadataHasOnlyHetznersKeys(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, Seed{InstanceID: "42", Hostname: "no", PublicKeys: []string{"ssh-ed25519 AAAA"}}.Write(root))
	metadata, err := os.ReadFile(filepath.Join(root, "var/lib/cloud/seed/nocloud/meta-data"))
	require.NoError(t, err)
	assert.YAMLEq(t, `{instance-id: "42", local-hostname: "no", public-keys: [ssh-ed25519 AAAA], network-config: {}}`, string(metadata))
}

package credentials

import (
	"testing"

	"github.com/stretchr/testify/assert"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/hold"
)

func tokenOf(saved string) (string, error) {
	secret := Secret{name: "hetzner", data: map[string][]byte{"token": []byte(saved)}}
	return secret.Token(infrav1.HetznerSecretRef{Key: infrav1.HetznerSecretKeyRef{HCloudToken: "token"}})
}

func TestTokenIsReadAsPeopleSaveIt(t *testing.T) {
	for _, saved := range []string{"s3cret", "s3cret\n", "s3cret\r\n", "\uFEFFs3cret\r\n\r\n", " \ts3cret\u00a0"} {
		token, err := tokenOf(saved)
		assert.NoError(t, err)
		assert.Equal(t, "s3cret", token, "%q", saved)
	}
}

func TestWhatIsNoTokenIsRefusedWithoutBeingShown(t *testing.T) {
	for _, saved := range []string{"", "\n", "Bearer s3cret", "s3cret\nmore", "\xff\xfes\x003\x00c\x00"} {
		_, err := tokenOf(saved)
		if assert.True(t, hold.Is(err, infrav1.SecretInvalidReason), "%q", saved) {
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
}

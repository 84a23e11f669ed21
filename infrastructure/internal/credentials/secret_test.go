package credentials

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/internal/reconcile"
)

func tokenOf(saved string) (string, error) {
	secret := Secret{name: "hetzner", data: map[string][]byte{"token": []byte(saved)}}
	return secret.Token(infrav1.HetznerSecretRef{Key: infrav1.HetznerSecretKeyRef{HCloudToken: "token"}})
}

func TestTokenIsReadAsPeopleSaveIt(t *testing.T) {
	for _, saved := range []string{"s3cret", "s3cret\n", "s3cret\r\n", "\uFEFFs3cret\r\n\r\n", " \ts3cret\u00a0", utf16(t, "s3cret\r\n", unicode.UseBOM)} {
		token, err := tokenOf(saved)
		assert.NoError(t, err)
		assert.Equal(t, "s3cret", token, "%q", saved)
	}
}

func TestWhatIsNoTokenIsRefusedWithoutBeingShown(t *testing.T) {
	for _, saved := range []string{"", "\n", "Bearer s3cret", "s3cret\nmore", "s\x003\x00c\x00"} {
		_, err := tokenOf(saved)
		if assert.True(t, reconcile.HasReason(err, infrav1.SecretInvalidReason), "%q", saved) {
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
}

func utf16(t *testing.T, text string, mark unicode.BOMPolicy) string {
	encoded, err := unicode.UTF16(unicode.LittleEndian, mark).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func loginOf(user, password string) (string, string, error) {
	secret := Secret{name: "hetzner", data: map[string][]byte{"user": []byte(user), "password": []byte(password)}}
	return secret.RobotLogin(infrav1.HetznerSecretRef{Key: infrav1.HetznerSecretKeyRef{HetznerRobotUser: "user", HetznerRobotPassword: "password"}})
}

func TestRobotLoginIsDecodedOrRefused(t *testing.T) {
	user, password, err := loginOf(utf16(t, "#ws+me\r\n", unicode.UseBOM), utf16(t, "s3cret: ä\r\n", unicode.UseBOM))
	require.NoError(t, err)
	assert.Equal(t, []string{"#ws+me", "s3cret: ä"}, []string{user, password})

	for _, saved := range []string{"", utf16(t, "s3cret", unicode.IgnoreBOM), utf16(t, "s3cret", unicode.UseBOM) + "\n", "s3cret\xe4", "s3cret\nmore", "s3cret\u200b"} {
		_, _, asUser := loginOf(saved, "password")
		_, _, asPassword := loginOf("#ws+me", saved)
		for _, err := range []error{asUser, asPassword} {
			require.True(t, reconcile.HasReason(err, infrav1.SecretInvalidReason), "%q", saved)
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
	_, _, err = loginOf("#ws+me:s3cret", "s3cret")
	assert.ErrorContains(t, err, "colon")
}

func TestWrongKeyListsTheKeysAndNoValue(t *testing.T) {
	const token = "jEheVytlAoFl7F8MqUQ7jAo2hOXASztXjEheVytlAoFl7F8MqUQ7jAo2hOXASztX"
	secret := Secret{name: "hetzner", data: map[string][]byte{"token": []byte(token), token: []byte("hcloud")}}
	for _, key := range []string{"hcloud", token} {
		ref := infrav1.HetznerSecretRef{Key: infrav1.HetznerSecretKeyRef{HCloudToken: key, HetznerRobotUser: key}}
		if key == token {
			delete(secret.data, token)
		}
		_, tokenErr := secret.Token(ref)
		_, _, robotErr := secret.RobotLogin(ref)
		for _, err := range []error{tokenErr, robotErr} {
			require.ErrorContains(t, err, `it has "token"`)
			assert.NotContains(t, err.Error(), token)
		}
	}
}

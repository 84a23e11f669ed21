package rescue

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/werft-capi/werft/internal/usertext"
)

// ParsePrivateKey reads a key in OpenSSH, PKCS#1, PKCS#8 or SEC 1 form, as an editor may have saved it.
// Its errors complete the sentence "the entry ...", and hold nothing of the key.
func ParsePrivateKey(text []byte) (ssh.Signer, error) {
	text = usertext.Value(text)
	signer, err := ssh.ParsePrivateKey(text)
	if err == nil {
		return signer, nil
	}
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked || bytes.Contains(text, []byte("ENCRYPTED PRIVATE KEY")) {
		return nil, errors.New(`holds a key with a passphrase: remove that from a copy with ssh-keygen -p -N "" -f FILE`)
	}
	if _, _, _, _, err := ssh.ParseAuthorizedKey(text); err == nil {
		return nil, errors.New("holds a public key: store the private one, which is the file without .pub")
	}
	return nil, errors.New("holds no private key in OpenSSH, PKCS#1 or PKCS#8 form: store the key file as ssh-keygen wrote it")
}

// authorizedLine returns a key as authorized_keys has it, without a comment or line end. It is empty for nil.
func authorizedLine(key ssh.PublicKey) string {
	if key == nil {
		return ""
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// fingerprints returns the fingerprints of those lines that are public keys.
func fingerprints(lines []string) (found []string) {
	for _, line := range lines {
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
			found = append(found, ssh.FingerprintSHA256(key))
		}
	}
	return found
}

// MatchesFingerprint reports whether key has one of the fingerprints, which may be SHA256:... or MD5 with colons.
func MatchesFingerprint(key ssh.PublicKey, fingerprints ...string) bool {
	return slices.ContainsFunc(fingerprints, func(fingerprint string) bool {
		return fingerprint == ssh.FingerprintSHA256(key) || strings.EqualFold(strings.TrimPrefix(fingerprint, "MD5:"), ssh.FingerprintLegacyMD5(key))
	})
}

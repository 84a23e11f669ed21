package credentials

import (
	"bytes"
	"cmp"
	"context"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/rescue"
	"github.com/werft-capi/werft/infrastructure/internal/robot"
	"github.com/werft-capi/werft/internal/reconcile"
)

// RescueKeyField is where a HetznerCluster names the key pair for the rescue system.
const RescueKeyField = "the HetznerCluster's spec.sshKeys.robotRescueSecretRef"

const secretRefField = "the HetznerCluster's spec.hetznerSecretRef"

// Robot returns the credentials of the Robot webservice user.
func (s *Store) Robot(ctx context.Context, namespace string, ref infrav1.HetznerSecretRef) (robot.Credentials, error) {
	secret, err := s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, secretRefField)
	if err != nil {
		return robot.Credentials{}, err
	}
	user, password, err := secret.RobotLogin(ref)
	return robot.Credentials{
		User: user, Password: password, Source: namespace + "/" + ref.Name,
		Version: strings.Join([]string{secret.version, ref.Key.HetznerRobotUser, ref.Key.HetznerRobotPassword}, "/"),
	}, err
}

// RobotLogin returns the webservice user's name and password. It refuses what cannot be either, since
// trying it would count towards Robot's limit of failed logins.
func (s Secret) RobotLogin(ref infrav1.HetznerSecretRef) (user, password string, err error) {
	if user, err = s.line(ref.Key.HetznerRobotUser, secretRefField+".key.hetznerRobotUser"); err != nil {
		return "", "", err
	}
	if strings.Contains(user, ":") {
		return "", "", reconcile.Waitf(infrav1.SecretInvalidReason, "%q in Secret %q holds a colon: save the user's name alone", ref.Key.HetznerRobotUser, s.name)
	}
	password, err = s.line(ref.Key.HetznerRobotPassword, secretRefField+".key.hetznerRobotPassword")
	return user, password, err
}

// line is Required for an entry that is one line of text.
func (s Secret) line(key, field string) (string, error) {
	value, err := s.Required(key, field)
	if strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsGraphic(r) || r == unicode.ReplacementChar }) {
		return "", reconcile.Waitf(infrav1.SecretInvalidReason, "%q in Secret %q is not one line of text: save the value alone, as UTF-8", key, s.name)
	}
	return value, err
}

// KeyPair is an SSH key.
type KeyPair struct {
	ssh.Signer
	// Name is what the key is called at Hetzner.
	Name string
	// PEM is the private key as text.
	PEM string
}

// Fingerprint identifies the key without revealing it.
func (k KeyPair) Fingerprint() string { return ssh.FingerprintSHA256(k.PublicKey()) }

// KeyPair returns an SSH key. Only the private key must be in the Secret. field is where the spec has ref.
func (s *Store) KeyPair(ctx context.Context, namespace string, ref infrav1.SSHSecretRef, field string) (KeyPair, error) {
	if ref.Name == "" {
		return KeyPair{}, reconcile.Waitf(infrav1.InvalidConfigurationReason, "%s is not set: name a Secret with an SSH key pair there", field)
	}
	secret, err := s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, field)
	if err != nil {
		return KeyPair{}, err
	}
	text, err := secret.Required(ref.Key.PrivateKey, field+".key.privateKey")
	if err != nil {
		return KeyPair{}, err
	}
	signer, err := rescue.ParsePrivateKey([]byte(text))
	if err != nil {
		return KeyPair{}, reconcile.Waitf(infrav1.SecretInvalidReason, "%q in Secret %q %v", ref.Key.PrivateKey, ref.Name, err)
	}
	if line := secret.Optional(ref.Key.PublicKey); line != "" {
		public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil || !bytes.Equal(public.Marshal(), signer.PublicKey().Marshal()) {
			return KeyPair{}, reconcile.Waitf(infrav1.SecretInvalidReason,
				"%q in Secret %q is not the public key of %q: store what ssh-keygen -y prints for that", ref.Key.PublicKey, ref.Name, ref.Key.PrivateKey)
		}
	}
	return KeyPair{Signer: signer, Name: cmp.Or(secret.Optional(ref.Key.Name), ref.Name), PEM: text}, nil
}

package hetznersim

import (
	"net/url"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

type sshKeyJSON struct {
	metaJSON
	Fingerprint string `json:"fingerprint"`
	PublicKey   string `json:"public_key"`
}

type sshKeyRequest struct {
	metaRequest
	PublicKey string `json:"public_key"`
}

func sshKeyKind() kind[*SSHKey, sshKeyJSON] {
	return kind[*SSHKey, sshKeyJSON]{
		name:   "ssh_key",
		table:  func(p *project) table[*SSHKey] { return p.sshKeys },
		wire:   func(_ *project, k *SSHKey) sshKeyJSON { return sshKeyJSON{k.wire(), k.Fingerprint, k.PublicKey} },
		filter: func(q url.Values, k *SSHKey) bool { return allows(q, "fingerprint", k.Fingerprint) },
	}
}

func sshKeyRoutes(r router) {
	k := sshKeyKind()
	k.readRoutes(r)
	r["PUT /ssh_keys/{id}"] = changing(k, k.update)
	r["POST /ssh_keys"] = withBody(func(c *call, req sshKeyRequest) (reply, error) {
		key, err := c.addSSHKey(req.metaRequest, req.PublicKey)
		if err != nil {
			return reply{}, err
		}
		return createdReply(k.reply(c.project, key))
	})
	r["DELETE /ssh_keys/{id}"] = deleting(k, func(c *call, key *SSHKey) (reply, error) {
		c.sshKeys.remove(key.ID)
		return noContent()
	})
}

// parsePublicKey takes exactly one authorized_keys line.
func parsePublicKey(text string) (ssh.PublicKey, bool) {
	line := strings.TrimSpace(text)
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	return key, err == nil && len(options) == 0 && !strings.Contains(line, "\n")
}

func (p *project) addSSHKey(meta metaRequest, publicKey string) (*SSHKey, error) {
	parsed, ok := parsePublicKey(publicKey)
	if !ok {
		return nil, invalid("public_key", "not a valid SSH public key")
	}
	if err := sshKeyKind().checkMeta(p, meta, nil); err != nil {
		return nil, err
	}
	fingerprint := ssh.FingerprintLegacyMD5(parsed)
	if slices.ContainsFunc(p.sshKeys, func(k *SSHKey) bool { return k.Fingerprint == fingerprint }) {
		return nil, notUnique("ssh_key", "public_key")
	}
	key := &SSHKey{Meta: p.newMeta(meta), PublicKey: strings.TrimSpace(publicKey), Fingerprint: fingerprint}
	p.sshKeys.add(key)
	return key, nil
}

func (p *project) authorizedKeys(refs []idOrName) ([]string, error) {
	var lines []string
	for _, ref := range refs {
		i := slices.IndexFunc(p.sshKeys, func(k *SSHKey) bool { return ref.is(k.ID, k.Name) })
		if i < 0 {
			return nil, invalid("ssh_keys", "SSH key %s not found", ref)
		}
		lines = append(lines, p.sshKeys[i].PublicKey)
	}
	return lines, nil
}

package hetznersim

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/rsa"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

type robotKeyJSON struct {
	Name        string `json:"name,omitempty"`
	Fingerprint string `json:"fingerprint"`
	Type        string `json:"type"`
	Size        int    `json:"size"`
	Data        string `json:"data,omitempty"`
	CreatedAt   string `json:"created_at,omitempty"`
}

func describeKey(key ssh.PublicKey) robotKeyJSON {
	out := robotKeyJSON{Fingerprint: ssh.FingerprintLegacyMD5(key), Type: "ED25519", Size: 256}
	if c, ok := key.(ssh.CryptoPublicKey); ok {
		switch k := c.CryptoPublicKey().(type) {
		case *rsa.PublicKey:
			out.Type, out.Size = "RSA", k.N.BitLen()
		case *ecdsa.PublicKey:
			out.Type, out.Size = "ECDSA", k.Params().BitSize
		}
	}
	return out
}

func (k RobotKey) wire() robotKeyJSON {
	key, _ := parsePublicKey(k.PublicKey)
	out := describeKey(key)
	out.Name, out.Data, out.CreatedAt = k.Name, k.PublicKey, k.Created.Format(time.DateTime)
	return out
}

func (c *robotCall) keyIndex(fingerprint string) int {
	return slices.IndexFunc(c.sim.robot.keys, func(k RobotKey) bool { return k.User == c.user && k.Fingerprint == fingerprint })
}

func (c *robotCall) keyName() (string, error) {
	return c.field("name", func(name string) bool { return name != "" })
}

// onKey passes the index of the key in the path.
func onKey(handle func(*robotCall, int) (reply, error)) func(*robotCall) (reply, error) {
	return func(c *robotCall) (reply, error) {
		i := c.keyIndex(c.param)
		if i < 0 {
			return reply{}, refuse("NOT_FOUND", "Key not found")
		}
		return handle(c, i)
	}
}

func listRobotKeys(c *robotCall) (reply, error) {
	return robotList("key", "NOT_FOUND", where(c.sim.robot.keys, func(k RobotKey) bool { return k.User == c.user }), RobotKey.wire)
}

func getRobotKey(c *robotCall, i int) (reply, error) {
	return okReply(envelope{"key": c.sim.robot.keys[i].wire()})
}

func createRobotKey(c *robotCall) (reply, error) {
	var parsed ssh.PublicKey
	name, nameErr := c.keyName()
	data, dataErr := c.field("data", func(text string) (ok bool) {
		parsed, ok = parsePublicKey(text)
		return ok
	})
	if err := cmp.Or(nameErr, dataErr); err != nil {
		return reply{}, err
	}
	key := RobotKey{c.user, name, ssh.FingerprintLegacyMD5(parsed), strings.TrimSpace(data), c.sim.timestamp()}
	if c.keyIndex(key.Fingerprint) >= 0 {
		return reply{}, refuse("KEY_ALREADY_EXISTS", "The supplied key already exists")
	}
	c.sim.robot.keys = append(c.sim.robot.keys, key)
	return createdReply(envelope{"key": key.wire()})
}

func renameRobotKey(c *robotCall, i int) (reply, error) {
	name, err := c.keyName()
	if err != nil {
		return reply{}, err
	}
	c.sim.robot.keys[i].Name = name
	return getRobotKey(c, i)
}

func deleteRobotKey(c *robotCall, i int) (reply, error) {
	c.sim.robot.keys = slices.Delete(c.sim.robot.keys, i, i+1)
	return reply{status: http.StatusOK}, nil
}

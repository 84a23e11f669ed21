package sshhost

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"

	"golang.org/x/crypto/ssh"
)

// newHostKeys makes two keys, as a real host has several: a client that pins one
// must also ask for its algorithm.
func newHostKeys(dir string) tree {
	_, edKey, err := ed25519.GenerateKey(rand.Reader)
	sure(err)
	ecKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	sure(err)
	files := tree{}
	for kind, key := range map[string]crypto.Signer{"ed25519": edKey, "ecdsa": ecKey} {
		block, err := ssh.MarshalPrivateKey(key, "")
		sure(err)
		public, err := ssh.NewPublicKey(key.Public())
		sure(err)
		name := dir + "/ssh_host_" + kind + "_key"
		files[name] = string(pem.EncodeToMemory(block))
		files[name+".pub"] = fmt.Sprintf("%s root@host\n", bytes.TrimSpace(ssh.MarshalAuthorizedKey(public)))
	}
	return files
}

// sure is for calls that fail only on input which is constant here.
func sure(err error) {
	if err != nil {
		panic(err)
	}
}

func loadHostKeys(root string) []ssh.Signer {
	var signers []ssh.Signer
	for _, kind := range []string{"ecdsa", "ed25519", "rsa"} {
		text, _ := readIn(root, "etc/ssh/ssh_host_"+kind+"_key")
		if signer, err := ssh.ParsePrivateKey([]byte(text)); err == nil {
			signers = append(signers, signer)
		}
	}
	return signers
}

func isAuthorized(root string, offered ssh.PublicKey) bool {
	text, _ := readIn(root, "root/.ssh/authorized_keys")
	for rest := []byte(text); ; {
		key, _, _, next, err := ssh.ParseAuthorizedKey(rest)
		if err != nil {
			return false
		}
		if bytes.Equal(key.Marshal(), offered.Marshal()) {
			return true
		}
		rest = next
	}
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

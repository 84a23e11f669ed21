package headscaletest

import (
	"bytes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"net"
	"slices"

	"golang.org/x/crypto/blake2s"
	"golang.org/x/crypto/chacha20poly1305"
)

// A node talks to Headscale through Noise IK (https://noiseprotocol.org/noise.html), in Tailscale's framing:
// a type, a length of two bytes, and the payload.
const (
	noiseProtocol = "Noise_IK_25519_ChaChaPoly_BLAKE2s"
	// capability is the version of the node's protocol that we claim to speak.
	capability = 125

	initiationFrame = 1
	responseFrame   = 2
	recordFrame     = 4
	maxRecord       = 4000
)

// handshake is the initiator's state. Its first error sticks.
type handshake struct {
	machine, ephemeral *ecdh.PrivateKey
	chain, digest      []byte
	cipher             cipher.AEAD
	err                error
}

// initiate returns the first message of a new machine to the server with this key.
func initiate(server []byte) (*handshake, []byte, error) {
	machine, machineErr := ecdh.X25519().GenerateKey(rand.Reader)
	ephemeral, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err := errors.Join(machineErr, err); err != nil {
		return nil, nil, err
	}
	name := blake2s.Sum256([]byte(noiseProtocol))
	h := &handshake{machine: machine, ephemeral: ephemeral, chain: name[:], digest: name[:]}
	h.absorb(fmt.Appendf(nil, "Tailscale Control Protocol v%d", capability))
	h.absorb(server)
	h.absorb(ephemeral.PublicKey().Bytes())
	h.agree(ephemeral, server)
	identity := h.seal(machine.PublicKey().Bytes())
	h.agree(machine, server)
	payload := slices.Concat(ephemeral.PublicKey().Bytes(), identity, h.seal(nil))
	return h, append(binary.BigEndian.AppendUint16(nil, capability), frame(initiationFrame, payload)...), h.err
}

// finish reads the server's answer, and returns the encrypted connection.
func (h *handshake) finish(conn net.Conn) (net.Conn, error) {
	payload, err := readFrame(conn, responseFrame)
	if err != nil {
		return nil, err
	}
	theirs, tag := payload[:32], payload[32:]
	h.absorb(theirs)
	h.agree(h.ephemeral, theirs)
	h.agree(h.machine, theirs)
	if h.err == nil {
		_, h.err = h.cipher.Open(nil, nonce(0), tag, h.digest)
	}
	out, in := h.derive(nil)
	return &noiseConn{Conn: conn, out: h.newCipher(out), in: h.newCipher(in)}, h.err
}

func (h *handshake) absorb(data []byte) {
	sum := blake2s.Sum256(slices.Concat(h.digest, data))
	h.digest = sum[:]
}

func (h *handshake) agree(ours *ecdh.PrivateKey, theirs []byte) {
	var secret, key []byte
	public, err := ecdh.X25519().NewPublicKey(theirs)
	if err == nil {
		secret, err = ours.ECDH(public)
	}
	h.err = errors.Join(h.err, err)
	h.chain, key = h.derive(secret)
	h.cipher = h.newCipher(key)
}

func (h *handshake) derive(secret []byte) (first, second []byte) {
	newHash := func() hash.Hash {
		digest, _ := blake2s.New256(nil) // Only a key can be wrong.
		return digest
	}
	keys, _ := hkdf.Key(newHash, secret, h.chain, "", 2*blake2s.Size) // Only a length can be wrong.
	return keys[:blake2s.Size], keys[blake2s.Size:]
}

func (h *handshake) newCipher(key []byte) cipher.AEAD {
	aead, err := chacha20poly1305.New(key)
	h.err = errors.Join(h.err, err)
	return aead
}

func (h *handshake) seal(plain []byte) []byte {
	sealed := h.cipher.Seal(nil, nonce(0), plain, h.digest)
	h.absorb(sealed)
	return sealed
}

// nonce is big-endian, where the specification has little-endian.
func nonce(counter uint64) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 4), counter)
}

func frame(kind byte, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{kind}, uint16(len(payload))), payload...)
}

func readFrame(r io.Reader, kind byte) ([]byte, error) {
	var head [3]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	payload := make([]byte, binary.BigEndian.Uint16(head[1:]))
	if _, err := io.ReadFull(r, payload); err != nil {
		return nil, err
	}
	if head[0] != kind {
		return nil, fmt.Errorf("a frame of type %d instead of %d: %q", head[0], kind, payload)
	}
	return payload, nil
}

// noiseConn takes one reader and one writer at a time.
type noiseConn struct {
	net.Conn
	in, out        cipher.AEAD
	received, sent uint64
	unread         bytes.Buffer
}

func (c *noiseConn) Read(p []byte) (int, error) {
	for c.unread.Len() == 0 {
		record, err := readFrame(c.Conn, recordFrame)
		if err == nil {
			record, err = c.in.Open(nil, nonce(c.received), record, nil)
		}
		if err != nil {
			return 0, err
		}
		c.received++
		c.unread.Write(record)
	}
	return c.unread.Read(p)
}

func (c *noiseConn) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, maxRecord) {
		if _, err := c.Conn.Write(frame(recordFrame, c.out.Seal(nil, nonce(c.sent), part, nil))); err != nil {
			return written, err
		}
		c.sent++
		written += len(part)
	}
	return written, nil
}

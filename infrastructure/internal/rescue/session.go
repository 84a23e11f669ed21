// Package rescue works on servers over SSH: in Hetzner's rescue system, and in the system that was
// installed from it. What it runs there is in the folder scripts. Values reach a script as arguments or
// files, never as shell text, and secrets only as files.
package rescue

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// connectTimeout bounds the dial and the handshake together.
	connectTimeout = 20 * time.Second
	// commandTimeout bounds one script. Anything slower is a job.
	commandTimeout = 2 * time.Minute
	// outputLimit bounds what is read from a host, which may be anyone's until its key is pinned.
	outputLimit = 1 << 20
)

// The ways in which Dial fails.
var (
	ErrUnreachable = errors.New("SSH does not answer")
	ErrHostKey     = errors.New("SSH answers with another host key than the expected one")
	ErrLogin       = errors.New("SSH does not let the key in")
)

//go:embed scripts/*.sh
var scripts embed.FS

// script joins the prelude and the named scripts.
func script(names ...string) string {
	var text strings.Builder
	for _, name := range append([]string{"prelude"}, names...) {
		body, err := scripts.ReadFile("scripts/" + name + ".sh")
		if err != nil {
			panic(err) // The names are constants and the files are embedded.
		}
		text.Write(body)
	}
	return text.String()
}

// DialFunc opens a TCP connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Target is a system to log in to as root.
type Target struct {
	Address string
	Port    int
	Keys    []ssh.Signer
	// HostKeys are the fingerprints of which the host must have one. With none, any host is accepted.
	HostKeys []string
	// OnHostKey, unless nil, is given the key that the host has proved to have, even if the login then fails.
	OnHostKey func(ssh.PublicKey)
}

// Session is a login. Close it when done.
type Session struct {
	client *ssh.Client
	// HostKey is the key that the host proved to have.
	HostKey ssh.PublicKey
}

// Dial logs in. Its error is ErrUnreachable, ErrHostKey or ErrLogin, whose texts stay the same from one
// try to the next. A nil dial uses the network.
func Dial(ctx context.Context, dial DialFunc, target Target) (*Session, error) {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	address := net.JoinHostPort(target.Address, strconv.Itoa(target.Port))
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, ErrUnreachable
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	session := &Session{}
	offered := false
	sshConn, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User: "root",
		Auth: []ssh.AuthMethod{ssh.PublicKeysCallback(func() ([]ssh.Signer, error) {
			offered = true
			return target.Keys, nil
		})},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			known := func(fingerprint string) bool { return MatchesFingerprint(key, fingerprint) }
			if len(target.HostKeys) > 0 && !slices.ContainsFunc(target.HostKeys, known) {
				return ErrHostKey
			}
			if session.HostKey == nil {
				session.HostKey = key
			}
			return nil
		},
	})
	if session.HostKey != nil && target.OnHostKey != nil {
		target.OnHostKey(session.HostKey)
	}
	switch {
	case err == nil:
		session.client = ssh.NewClient(sshConn, channels, requests)
		return session, nil
	case errors.Is(err, ErrHostKey):
		return nil, ErrHostKey
	case offered && !brokenConnection(err):
		return nil, ErrLogin
	default:
		return nil, ErrUnreachable
	}
}

func brokenConnection(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe)
}

// Close ends the login.
func (s *Session) Close() {
	_ = s.client.Close() // The host may have gone first.
}

// Fingerprint is that of the host key, as Target takes it.
func (s *Session) Fingerprint() string { return ssh.FingerprintSHA256(s.HostKey) }

// run runs a script and reads its answer. A broken connection is ErrUnreachable.
func (s *Session) run(ctx context.Context, name string, stdin []byte, args ...string) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, s.Close)()

	session, err := s.client.NewSession()
	if err != nil {
		return nil, ErrUnreachable
	}
	defer session.Close()
	var stdout, stderr cappedBuffer
	session.Stdin, session.Stdout, session.Stderr = bytes.NewReader(stdin), &stdout, &stderr
	command := "bash -c " + quote(script(name)) + " werft"
	for _, arg := range args {
		command += " " + quote(arg)
	}
	err = session.Run(command)
	if exit, exited := errors.AsType[*ssh.ExitError](err); exited && exit.Signal() == "" {
		return nil, fmt.Errorf("script %s ended with status %d: %s", name, exit.ExitStatus(), lastLine(stderr.String()))
	}
	if err != nil {
		return nil, ErrUnreachable
	}
	return parseAnswer(stdout.String()), nil
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// cappedBuffer drops what comes after outputLimit.
type cappedBuffer struct{ text strings.Builder }

func (b *cappedBuffer) Write(data []byte) (int, error) {
	b.text.Write(data[:min(len(data), outputLimit-b.text.Len())])
	return len(data), nil
}

func (b *cappedBuffer) String() string { return b.text.String() }

// answer is a script's output: lines of a keyword, a space and a value.
type answer map[string][]string

func parseAnswer(text string) answer {
	lines := answer{}
	for line := range strings.Lines(text) {
		keyword, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		lines[keyword] = append(lines[keyword], value)
	}
	return lines
}

func (a answer) first(keyword string) string {
	if len(a[keyword]) == 0 {
		return ""
	}
	return a[keyword][0]
}

func (a answer) has(keyword string) bool { return len(a[keyword]) > 0 }

// Package rescue works on servers over SSH: in Hetzner's rescue system, and in the system that was
// installed from it. What it runs there is in the folder scripts. Values reach a script as arguments or
// files, never as shell text, and secrets only as files.
package rescue

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// Port is where the rescue system's SSH server listens.
	Port = 22
	// connectTimeout bounds the dial and the handshake together.
	connectTimeout = 20 * time.Second
	// commandTimeout bounds one script. Anything slower is a job.
	commandTimeout = 2 * time.Minute
	// outputLimit bounds what is read from a host, which may be anyone's until its key is pinned.
	outputLimit = 1 << 20
)

// The ways in which Connect fails. Their texts are the same in each try, so conditions may quote them.
var (
	ErrUnreachable = errors.New("SSH does not answer")
	ErrHostKey     = errors.New("SSH answers with another host key than the expected one")
	ErrLogin       = errors.New("SSH does not let the key in")
	// ErrInterrupted is the ErrUnreachable of a connection that broke after the login.
	ErrInterrupted = fmt.Errorf("%w", ErrUnreachable)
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
	// Ports are tried in order until one answers.
	Ports []int
	Keys  []ssh.Signer
	// HostKeys are the fingerprints of which the host must have one. With none, any host is accepted.
	HostKeys []string
	// OnHostKey, unless nil, is given the key that the host has proved to have, even if the login then fails.
	OnHostKey func(ssh.PublicKey)
	// DialTimeout, unless zero, ends the wait for a TCP connection before connectTimeout does.
	DialTimeout time.Duration
}

// Session is a login to one boot of a system. Close it when done.
type Session struct {
	Identity
	client *ssh.Client
	// HostKey is the key that the host proved to have.
	HostKey ssh.PublicKey
}

// Connect logs in and asks the system who it is. A nil dial uses the network.
func Connect(ctx context.Context, dial DialFunc, target Target) (*Session, error) {
	if target.Address == "" {
		return nil, ErrUnreachable // An empty address would mean this machine.
	}
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	for _, port := range target.Ports {
		session, err := login(ctx, dial, target, port)
		if errors.Is(err, ErrUnreachable) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if session.Identity, err = session.identify(ctx); err != nil {
			session.Close()
			return nil, err
		}
		return session, nil
	}
	return nil, ErrUnreachable
}

func login(ctx context.Context, dial DialFunc, target Target, port int) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	dialCtx, cancelDial := context.WithTimeout(ctx, cmp.Or(target.DialTimeout, connectTimeout))
	defer cancelDial()
	address := net.JoinHostPort(target.Address, strconv.Itoa(port))
	conn, err := dial(dialCtx, "tcp", address)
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
			if len(target.HostKeys) > 0 && !MatchesFingerprint(key, target.HostKeys...) {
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

// Fingerprint returns the fingerprint of the host key, in the form of Target.HostKeys.
func (s *Session) Fingerprint() string { return ssh.FingerprintSHA256(s.HostKey) }

// run runs a script and parses its output. A broken connection is ErrInterrupted.
func (s *Session) run(ctx context.Context, name string, stdin []byte, args ...string) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, s.Close)()

	session, err := s.client.NewSession()
	if err != nil {
		return nil, ErrInterrupted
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
		return nil, fmt.Errorf("script %s ended with status %d: %s", name, exit.ExitStatus(), LastLine(stderr.text.String()))
	}
	if err != nil {
		return nil, ErrInterrupted
	}
	return parseAnswer(stdout.text.String()), nil
}

// exec runs a script that has no output.
func (s *Session) exec(ctx context.Context, name string, args ...string) error {
	_, err := s.run(ctx, name, nil, args...)
	return err
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// cappedBuffer drops what comes after outputLimit.
type cappedBuffer struct{ text strings.Builder }

func (b *cappedBuffer) Write(data []byte) (int, error) {
	b.text.Write(data[:min(len(data), outputLimit-b.text.Len())])
	return len(data), nil
}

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

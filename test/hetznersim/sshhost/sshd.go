package sshhost

import (
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/crypto/ssh"
)

var errDenied = errors.New("permission denied")

func (h *Host) accept() {
	for {
		conn, err := h.listener.Accept()
		if err != nil {
			return
		}
		h.fleet.work.Go(func() { h.serve(conn) })
	}
}

func (h *Host) serve(conn net.Conn) {
	defer conn.Close()
	h.mu.Lock()
	if !h.isUp() {
		h.mu.Unlock()
		return
	}
	b, silent, config := h.boot, h.boot.silent, h.boot.serverConfig()
	h.connections[conn] = true
	h.mu.Unlock()
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.connections, conn)
	}()
	if silent {
		_, _ = io.Copy(io.Discard, conn)
		return
	}
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	h.fleet.work.Go(func() { ssh.DiscardRequests(requests) })
	for offer := range channels {
		if offer.ChannelType() != "session" {
			_ = offer.Reject(ssh.Prohibited, "only sessions are simulated")
		} else if channel, requests, err := offer.Accept(); err == nil {
			h.fleet.work.Go(func() { h.session(b, conn, channel, requests) })
		}
	}
}

func (b *boot) serverConfig() *ssh.ServerConfig {
	root, password := b.root, b.power.RescuePassword
	admit := func(c ssh.ConnMetadata, proven bool) (*ssh.Permissions, error) {
		if c.User() != "root" || !proven {
			return nil, errDenied
		}
		return &ssh.Permissions{}, nil
	}
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(c ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			return admit(c, isAuthorized(root, key))
		},
		PasswordCallback: func(c ssh.ConnMetadata, given []byte) (*ssh.Permissions, error) {
			return admit(c, password != "" && string(given) == password)
		},
	}
	for _, key := range b.hostKeys {
		config.AddHostKey(key)
	}
	return config
}

// session serves one exec request, and refuses all others.
func (h *Host) session(b *boot, conn net.Conn, channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()
	for request := range requests {
		var payload struct{ Command string }
		isExec := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		_ = request.Reply(isExec, nil)
		if !isExec {
			continue
		}
		h.fleet.work.Go(func() { ssh.DiscardRequests(requests) })
		if status, ended := h.run(b, channel, payload.Command); ended {
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
		} else {
			_ = conn.Close()
		}
		return
	}
}

// run reports ended as false if the client is not to learn the outcome.
func (h *Host) run(b *boot, channel ssh.Channel, line string) (status int, ended bool) {
	h.mu.Lock()
	h.commands = append(h.commands, line)
	hook := h.hook
	h.mu.Unlock()
	drop := Keep
	if hook != nil {
		drop = hook(line)
	}
	if drop == DropBefore {
		return 0, false
	}
	stdout, stderr := io.Writer(channel), io.Writer(channel.Stderr())
	if drop == DropAfter {
		stdout, stderr = io.Discard, io.Discard
	}
	p := h.start(b, line)
	if p == nil {
		return 0, false
	}
	h.fleet.work.Go(func() { relay(p.stdin, channel, p.stdin) })
	// As with sshd, the session lasts while anything holds its output open.
	var output sync.WaitGroup
	output.Go(func() { relay(stdout, p.stdout, p.stdout) })
	output.Go(func() { relay(stderr, p.stderr, p.stderr) })
	output.Wait()
	_ = p.cmd.Wait()
	status = p.cmd.ProcessState.ExitCode()
	return status, drop == Keep && status >= 0
}

// relay closes the guest's pipe when either side ends.
func relay(to io.Writer, from io.Reader, pipe io.Closer) {
	_, _ = io.Copy(to, from)
	_ = pipe.Close()
}

// start returns nil if the boot is over.
func (h *Host) start(b *boot, line string) (p *process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.boot != b || b.root == "" {
		return nil
	}
	var err error
	if b.sandbox == nil {
		b.sandbox, err = h.startSandbox(b)
	}
	if err == nil {
		p, err = startProcess(b.sandbox.command(line))
	}
	h.fleet.report(err)
	return p
}

package headscaletest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

// Register has a new node register with a pre-auth key, by the protocol that tailscaled uses, and offer routes.
// The node never comes online. It returns the server's reason if that refuses the key.
func Register(ctx context.Context, address, key, hostname string, routes ...string) (refusal string, err error) {
	type hostinfo struct {
		Hostname    string
		RoutableIPs []string
	}
	request := struct {
		Version  int
		NodeKey  string
		Auth     struct{ AuthKey string }
		Hostinfo hostinfo
	}{Version: capability, NodeKey: "nodekey:" + hex.EncodeToString([]byte(rand.Text() + rand.Text())[:32]), Hostinfo: hostinfo{hostname, routes}}
	request.Auth.AuthKey = key
	body, err := json.Marshal(request)
	if err != nil {
		return "", err
	}

	transport := &http.Transport{
		Protocols:   &http.Protocols{},
		DialContext: func(context.Context, string, string) (net.Conn, error) { return dialAsNode(ctx, address) },
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	var reply struct {
		MachineAuthorized bool
		Error             string
	}
	err = exchange(ctx, transport, http.MethodPost, "http://"+address+"/machine/register", body, &reply)
	if err == nil && reply.Error == "" && !reply.MachineAuthorized {
		return "not authorized", nil
	}
	return reply.Error, err
}

func exchange[T any](ctx context.Context, transport *http.Transport, method, url string, body []byte, reply *T) error {
	defer transport.CloseIdleConnections()
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, resp.Status)
	}
	return json.NewDecoder(resp.Body).Decode(reply)
}

// dialAsNode returns a connection on which the server speaks HTTP/2. It is closed when ctx ends.
func dialAsNode(ctx context.Context, address string) (net.Conn, error) {
	var server struct{ PublicKey string }
	if err := exchange(ctx, &http.Transport{}, http.MethodGet, fmt.Sprintf("http://%s/key?v=%d", address, capability), nil, &server); err != nil {
		return nil, err
	}
	serverKey, err := hex.DecodeString(strings.TrimPrefix(server.PublicKey, "mkey:"))
	if err != nil {
		return nil, err
	}
	state, initiation, err := initiate(serverKey)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	upgraded, err := upgrade(conn, address, initiation)
	if err != nil {
		return nil, err
	}
	secure, err := state.finish(upgraded)
	if err != nil {
		return nil, fmt.Errorf("the handshake: %w", err)
	}
	// A challenge comes first, which registration does not need: five bytes of magic, a length, and JSON.
	var head [9]byte
	if _, err := io.ReadFull(secure, head[:]); err != nil {
		return nil, err
	}
	_, err = io.CopyN(io.Discard, secure, int64(binary.BigEndian.Uint32(head[5:])))
	return secure, err
}

func upgrade(conn net.Conn, address string, initiation []byte) (net.Conn, error) {
	_, err := fmt.Fprintf(conn, "POST /ts2021 HTTP/1.1\r\nHost: %s\r\nConnection: upgrade\r\nUpgrade: tailscale-control-protocol\r\nX-Tailscale-Handshake: %s\r\n\r\n",
		address, base64.StdEncoding.EncodeToString(initiation))
	if err != nil {
		return nil, err
	}
	reader := bufio.NewReader(conn)
	resp, err := http.ReadResponse(reader, nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return nil, fmt.Errorf("the upgrade: %s", resp.Status)
	}
	return bufferedConn{conn, reader}, nil
}

type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

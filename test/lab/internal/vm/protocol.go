//go:build linux

package vm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

var errEnded = errors.New("the virtual machine has ended")

// message is a reply or an event in the protocol that QEMU's monitor and its guest agent share:
// https://www.qemu.org/docs/master/interop/qmp-spec.html
type message struct {
	ID     int
	Return json.RawMessage
	Error  *struct{ Desc string }
	Event  string
	Data   struct{ Reason string }
}

// client calls the monitor or the guest agent. It is safe for concurrent use.
type client struct {
	conn io.ReadWriteCloser
	// closed is closed once the other side is gone.
	closed chan struct{}
	// shutdownReason is that of the monitor's SHUTDOWN event. Read it only after closed.
	shutdownReason string

	mu      sync.Mutex
	lastID  int
	pending map[int]chan message
}

func newClient(conn io.ReadWriteCloser) *client {
	c := &client{conn: conn, closed: make(chan struct{}), pending: map[int]chan message{}}
	go c.read()
	return c
}

func (c *client) read() {
	defer close(c.closed)
	defer c.conn.Close()
	for decoder := json.NewDecoder(c.conn); ; {
		var m message
		if decoder.Decode(&m) != nil {
			return
		}
		if m.Event == "SHUTDOWN" {
			c.shutdownReason = m.Data.Reason
		}
		if reply := c.take(m.ID); reply != nil {
			reply <- m
		}
	}
}

func (c *client) expect() (id int, reply chan message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	c.pending[c.lastID] = make(chan message, 1)
	return c.lastID, c.pending[c.lastID]
}

func (c *client) take(id int) chan message {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.pending, id)
	return c.pending[id]
}

// command is a request with arguments In and a reply Out.
type command[In, Out any] string

// none stands for no arguments, or an empty reply.
type none struct{}

func (name command[In, Out]) call(ctx context.Context, c *client, in In) (out Out, err error) {
	id, reply := c.expect()
	defer c.take(id)
	request := struct {
		Execute   string `json:"execute"`
		Arguments In     `json:"arguments"`
		ID        int    `json:"id"`
	}{string(name), in, id}
	if err := json.NewEncoder(c.conn).Encode(request); err != nil {
		return out, fmt.Errorf("%s: %w", name, err)
	}
	select {
	case <-ctx.Done():
		return out, fmt.Errorf("%s: %w", name, ctx.Err())
	case <-c.closed:
		return out, fmt.Errorf("%s: %w", name, errEnded)
	case m := <-reply:
		if m.Error != nil {
			return out, fmt.Errorf("%s: %s", name, m.Error.Desc)
		}
		err := json.Unmarshal(m.Return, &out)
		return out, err
	}
}

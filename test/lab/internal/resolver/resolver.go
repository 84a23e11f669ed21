// Package resolver stands in for Hetzner's DNS resolvers. It knows the mirror's name, and no other exists.
package resolver

import (
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/werft-capi/werft/test/lab/internal/layout"
)

const (
	maxMessageSize = 1232
	timeToLive     = 60
)

// Serve answers queries until conn fails.
func Serve(conn net.PacketConn) error {
	buffer := make([]byte, maxMessageSize)
	for {
		size, client, err := conn.ReadFrom(buffer)
		if err != nil {
			return err
		}
		var query dnsmessage.Message
		if query.Unpack(buffer[:size]) != nil || query.Response || len(query.Questions) != 1 {
			continue
		}
		if reply, err := answer(query).Pack(); err == nil {
			// The client may be gone.
			_, _ = conn.WriteTo(reply, client)
		}
	}
}

func answer(query dnsmessage.Message) *dnsmessage.Message {
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true},
		Questions: query.Questions,
	}
	switch question := query.Questions[0]; {
	case !strings.EqualFold(question.Name.String(), layout.MirrorName+"."):
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: timeToLive},
			Body:   &dnsmessage.AResource{A: netip.MustParseAddr(layout.ServiceAddress).As4()},
		}}
	}
	return reply
}

package rescue

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Identity says which system answers at an address.
type Identity struct {
	Hostname string
	BootID   string
	Rescue   bool
	// Used says that a job has been started in this boot.
	Used bool
	// Claim is the ID of the claim for which the system was installed.
	Claim string
	// Node says that the system has a kubelet's credentials.
	Node bool
	// Serving says that something other than SSH and a resolver listens on a TCP port.
	Serving   bool
	Addresses []string
}

// IsFreshRescue reports whether this is a rescue system in which no job has run, and which has the
// address itself. That rules out a host to which the address is merely forwarded.
func (i Identity) IsFreshRescue(address string) bool {
	return i.Rescue && !i.Used && i.Hostname == "rescue" && slices.Contains(i.Addresses, address)
}

// IsSystem reports whether this is an installed system of that name, with or without a domain.
func (i Identity) IsSystem(hostname string) bool {
	return !i.Rescue && SameHostname(i.Hostname, hostname)
}

// SameHostname compares two hostnames without their domains and letter case.
func SameHostname(a, b string) bool {
	a, _, _ = strings.Cut(a, ".")
	b, _, _ = strings.Cut(b, ".")
	return strings.EqualFold(a, b)
}

// stockHostname matches the name of one of Hetzner's images, such as Ubuntu-2404-noble-amd64-base.
var stockHostname = regexp.MustCompile(`(?i)^[a-z]+-[a-z0-9-]+-(amd64|arm64|64)-(base|minimal)$`)

// IsAsDelivered reports whether this is a system that Hetzner installed with the order: it is named after
// its image, and serves nothing.
func (i Identity) IsAsDelivered() bool {
	return IsImageHostname(i.Hostname) && !i.Serving
}

// IsImageHostname reports whether a hostname is the one that Hetzner's images come with.
func IsImageHostname(hostname string) bool { return stockHostname.MatchString(hostname) }

func (s *Session) identify(ctx context.Context) (Identity, error) {
	reply, err := s.run(ctx, "identify", nil)
	if err != nil {
		return Identity{}, err
	}
	if reply.first("boot") == "" {
		return Identity{}, errors.New("the system does not tell its boot ID")
	}
	return Identity{
		Hostname:  reply.first("hostname"),
		BootID:    reply.first("boot"),
		Rescue:    reply.has("rescue"),
		Used:      reply.has("used"),
		Claim:     reply.first("claim"),
		Node:      reply.has("node"),
		Serving:   reply.has("serving"),
		Addresses: reply["address"],
	}, nil
}

// SetClaim writes a claim's ID into an installed system that has none, if its /etc can be written.
func (s *Session) SetClaim(ctx context.Context, id string) error {
	return s.exec(ctx, "set-claim", id)
}

// Reboot ends the boot with that ID. It does nothing to a later one, so it may be repeated.
func (s *Session) Reboot(ctx context.Context, bootID string) error {
	return s.exec(ctx, "reboot", bootID)
}

// CloudInitStatus is what cloud-init status prints, or CloudInitAbsent.
type CloudInitStatus string

// The statuses after which nothing more happens.
const (
	CloudInitDone     CloudInitStatus = "done"
	CloudInitFailed   CloudInitStatus = "error"
	CloudInitDisabled CloudInitStatus = "disabled"
	CloudInitAbsent   CloudInitStatus = "absent"
)

// CloudInit returns how far cloud-init has come and, if it failed, the end of its output.
func (s *Session) CloudInit(ctx context.Context) (CloudInitStatus, Log, error) {
	reply, err := s.run(ctx, "cloud-init", nil)
	return CloudInitStatus(reply.first("status")), reply["log"], err
}

// Authorize lets key log in as root.
func (s *Session) Authorize(ctx context.Context, key ssh.PublicKey) error {
	return s.exec(ctx, "authorize", "add", authorizedLine(key))
}

// Revoke keeps key from logging in as root.
func (s *Session) Revoke(ctx context.Context, key ssh.PublicKey) error {
	return s.exec(ctx, "authorize", "remove", authorizedLine(key))
}

// PowerOff switches off the rescue system that the session is logged in to. It fails in any other system or boot.
func (s *Session) PowerOff(ctx context.Context) error {
	return s.exec(ctx, "poweroff", s.BootID)
}

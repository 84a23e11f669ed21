package hostnet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The guard's priorities. An agent removes the rules at its own priorities when it stops, so these differ from them.
const (
	// refuseMarked comes before tailscaled's rules at 5210, which send packets with its mark past the tunnel.
	refuseMarked priority = 5209
	// refuseUntunnelled comes after the tunnel's table and before the main one.
	refuseUntunnelled priority = 5272
	// lookUpSpecific exempts what the node has a route to, other than the default one, from refuseTailnet.
	// Some servers have their own network in the tailnet's range.
	lookUpSpecific priority = 5273
	// refuseTailnet stops a pod's replies to a peer's host.
	refuseTailnet priority = 5274

	bypassMark, bypassMask uint32 = 0x80000, 0xff0000
)

var guardPriorities = []priority{refuseMarked, refuseUntunnelled, lookUpSpecific, refuseTailnet}

const (
	unitName = "werft-mesh-guard.service"
	// The unit precedes the network and all ordinary services, the kubelet among them.
	unitHeader = `# Written by werft-mesh, which removes it when the cluster leaves its mesh.
[Unit]
Description=Refuse traffic for other members of the mesh outside the tunnel
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target sysinit.target

[Service]
Type=oneshot
RemainAfterExit=true
`
)

// Guard refuses traffic for peers that the tunnel does not take, now and from the start of each later boot.
type Guard struct {
	// UnitDir is where systemd looks for the administrator's units.
	UnitDir string
}

// guardRules returns the guard's rules of one address family, in an order in which they are safe to add.
func (p Plan) guardRules(v6 bool) []rule {
	var rules []rule
	for _, to := range ofFamily(p.Peers, v6) {
		rules = append(rules, rule{priority: refuseUntunnelled, to: to}, rule{priority: refuseMarked, to: to})
	}
	for _, from := range ofFamily(p.Local, v6) {
		rules = append(rules, rule{priority: lookUpSpecific, from: from, to: tailnet(v6)}, rule{priority: refuseTailnet, from: from, to: tailnet(v6)})
	}
	return rules
}

func (p Plan) unit() string {
	var unit strings.Builder
	unit.WriteString(unitHeader)
	for _, r := range append(p.guardRules(false), p.guardRules(true)...) {
		// With the dash, a rule that exists already or a kernel without IPv6 does not stop the other rules.
		fmt.Fprintf(&unit, "ExecStart=-%s\n", r.command())
	}
	return unit.String()
}

// command adds one of the guard's rules.
func (r rule) command() string {
	family, from, action := "-4", "all", "unreachable"
	if r.to.Addr().Is6() {
		family = "-6"
	}
	if r.from.IsValid() {
		from = r.from.String()
	}
	switch r.priority {
	case refuseMarked:
		action = fmt.Sprintf("fwmark %#x/%#x unreachable", bypassMark, bypassMask)
	case lookUpSpecific:
		action = "lookup main suppress_prefixlength 0"
	}
	return fmt.Sprintf("ip %s rule add priority %d protocol kernel from %s to %s %s", family, r.priority, from, r.to, action)
}

func (g Guard) unitPath() string { return filepath.Join(g.UnitDir, unitName) }

// linkPath is what enables the unit.
func (g Guard) linkPath() string { return filepath.Join(g.UnitDir, "sysinit.target.wants", unitName) }

// ensureUnit does not tell systemd, which needs the unit only at the next boot.
func (g Guard) ensureUnit(text string) error {
	if current, _ := os.ReadFile(g.unitPath()); string(current) != text {
		if err := replaceFile(g.unitPath(), text); err != nil {
			return err
		}
	}
	if _, err := os.Lstat(g.linkPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(g.linkPath()), 0o755); err != nil {
		return err
	}
	if err := os.Symlink(filepath.Join("..", unitName), g.linkPath()); err != nil {
		return err
	}
	return flush(filepath.Dir(g.linkPath()))
}

func (g Guard) removeUnit() error {
	for _, path := range []string{g.linkPath(), g.unitPath()} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// replaceFile leaves the old text or the new one, also if the power fails.
func replaceFile(path, text string) error {
	next := path + ".new"
	if err := os.WriteFile(next, []byte(text), 0o644); err != nil {
		return err
	}
	if err := flush(next); err != nil {
		return err
	}
	if err := os.Rename(next, path); err != nil {
		return err
	}
	return flush(filepath.Dir(path))
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

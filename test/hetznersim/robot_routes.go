package hetznersim

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"sync"
)

var robotRoutes = sync.OnceValue(func() map[string]robotRoute {
	var (
		server     = robotLimit{"server", 200}
		resetRead  = robotLimit{"reset", 500}
		resetWrite = robotLimit{"reset writes", 50}
		boot       = robotLimit{"boot", 500}
		keyRead    = robotLimit{"key", 500}
		keyWrite   = robotLimit{"key writes", 200}
	)
	return map[string]robotRoute{
		"GET /robot/server":                {server, listRobotServers},
		"GET /robot/server/{id}":           {server, onHost(getRobotServer)},
		"POST /robot/server/{id}":          {server, onHost(renameRobotServer)},
		"GET /robot/reset":                 {resetRead, listResets},
		"GET /robot/reset/{id}":            {resetRead, onHost(getReset)},
		"POST /robot/reset/{id}":           {resetWrite, onHost(postReset)},
		"GET /robot/boot/{id}/rescue":      {boot, onBootable(getRescue)},
		"POST /robot/boot/{id}/rescue":     {boot, onBootable(activateRescue)},
		"DELETE /robot/boot/{id}/rescue":   {boot, onBootable(deactivateRescue)},
		"GET /robot/boot/{id}/rescue/last": {boot, onBootable(getLastRescue)},
		"GET /robot/key":                   {keyRead, listRobotKeys},
		"GET /robot/key/{fingerprint}":     {keyRead, onKey(getRobotKey)},
		"POST /robot/key":                  {keyWrite, createRobotKey},
		"POST /robot/key/{fingerprint}":    {keyWrite, onKey(renameRobotKey)},
		"DELETE /robot/key/{fingerprint}":  {keyWrite, onKey(deleteRobotKey)},
	}
})

var robotServerName = regexp.MustCompile(`^[-_. A-Za-z0-9]*$`)

type hostHandler func(*robotCall, *robotServer) (reply, error)

func onHost(handle hostHandler) func(*robotCall) (reply, error) {
	return func(c *robotCall) (reply, error) {
		for _, h := range c.hosts() {
			if strconv.FormatInt(h.Number, 10) == c.param {
				return handle(c, h)
			}
		}
		return reply{}, refuse("SERVER_NOT_FOUND", "Server not found")
	}
}

func (c *robotCall) hosts() []*robotServer {
	return where(c.sim.robot.servers, func(h *robotServer) bool { return h.User == c.user })
}

// robotList wraps each item. Robot has no empty lists: they are errors.
func robotList[T, W any](key, codeIfEmpty string, items []T, wire func(T) W) (reply, error) {
	if len(items) == 0 {
		return reply{}, refuse(codeIfEmpty, "Not found")
	}
	return okReply(convert(items, func(t T) envelope { return envelope{key: wire(t)} }))
}

type hostJSON struct {
	IP      *netip.Addr `json:"server_ip"`
	IPv6Net netip.Addr  `json:"server_ipv6_net"`
	Number  int64       `json:"server_number"`
}

func (h *robotServer) wireHost() hostJSON { return hostJSON{orNull(h.IPv4), h.IPv6.Addr(), h.Number} }

type robotSubnetJSON struct {
	IP   netip.Addr `json:"ip"`
	Mask string     `json:"mask"`
}

type robotServerJSON struct {
	hostJSON
	Name       string            `json:"server_name"`
	Product    string            `json:"product"`
	Datacenter string            `json:"dc"`
	Traffic    string            `json:"traffic"`
	Status     string            `json:"status"`
	Cancelled  bool              `json:"cancelled"`
	PaidUntil  string            `json:"paid_until"`
	IPs        []netip.Addr      `json:"ip"`
	Subnets    []robotSubnetJSON `json:"subnet"`
}

type robotServerDetailJSON struct {
	robotServerJSON
	Reset   bool `json:"reset"`
	Rescue  bool `json:"rescue"`
	VNC     bool `json:"vnc"`
	WOL     bool `json:"wol"`
	HotSwap bool `json:"hot_swap"`
}

func (h *robotServer) wire() robotServerJSON {
	out := robotServerJSON{
		hostJSON: h.wireHost(), Name: h.Name, Product: h.Product, Datacenter: h.Datacenter, Traffic: "unlimited",
		Status: "ready", Cancelled: h.Cancelled, PaidUntil: "2099-12-31", Subnets: []robotSubnetJSON{{h.IPv6.Addr(), "64"}},
	}
	if h.InProcess {
		out.Status = "in process"
	}
	if h.IPv4.IsValid() {
		out.IPs = []netip.Addr{h.IPv4}
	}
	return out
}

func listRobotServers(c *robotCall) (reply, error) {
	return robotList("server", "SERVER_NOT_FOUND", c.hosts(), (*robotServer).wire)
}

func getRobotServer(_ *robotCall, h *robotServer) (reply, error) {
	return okReply(envelope{"server": robotServerDetailJSON{robotServerJSON: h.wire(), Reset: h.resettable(), Rescue: !h.InProcess}})
}

func renameRobotServer(c *robotCall, h *robotServer) (reply, error) {
	name, err := c.field("server_name", func(name string) bool { return len(name) <= 100 && robotServerName.MatchString(name) })
	if err != nil {
		return reply{}, err
	}
	h.Name = name
	return getRobotServer(c, h)
}

type resetOptionsJSON struct {
	hostJSON
	Types           []string `json:"type"`
	OperatingStatus string   `json:"operating_status,omitempty"`
}

type resetJSON struct {
	hostJSON
	Type string `json:"type"`
}

func (h *robotServer) resettable() bool { return !h.InProcess && len(h.ResetTypes) > 0 }

func errNoReset() error { return refuse("RESET_NOT_AVAILABLE", "The server has no reset option") }

func listResets(c *robotCall) (reply, error) {
	return robotList("reset", "NOT_FOUND", where(c.hosts(), (*robotServer).resettable), func(h *robotServer) resetOptionsJSON {
		return resetOptionsJSON{hostJSON: h.wireHost(), Types: h.ResetTypes}
	})
}

func getReset(_ *robotCall, h *robotServer) (reply, error) {
	status := "running"
	switch {
	case !h.resettable():
		return reply{}, errNoReset()
	case !slices.Contains(h.ResetTypes, "power"):
		status = "not supported"
	case !h.On:
		status = "shut off"
	}
	return okReply(envelope{"reset": resetOptionsJSON{h.wireHost(), h.ResetTypes, status}})
}

func postReset(c *robotCall, h *robotServer) (reply, error) {
	how, err := c.field("type", func(t string) bool { return slices.Contains(h.ResetTypes, t) })
	switch {
	case !h.resettable():
		return reply{}, errNoReset()
	case err != nil:
		return reply{}, err
	case slices.Contains(h.Resets, "man"):
		// The simulated technician never arrives.
		return reply{}, refuse("RESET_MANUAL_ACTIVE", "There is already a running manual reset")
	}
	h.Resets = append(h.Resets, how)
	c.sim.after(c.sim.timing.Action, func() { h.press(how) })
	return okReply(envelope{"reset": resetJSON{h.wireHost(), how}})
}

// press does what the keys and buttons of a real machine do. Only the power
// button starts one that is off.
func (h *robotServer) press(how string) {
	switch {
	case how == "sw":
		h.askReboot()
	case how == "hw" && h.On, how == "power" && !h.On:
		h.boot()
	case how == "power":
		h.askHalt()
	case how == "power_long":
		h.halt()
	}
}

package hetznersim

import (
	"cmp"
	"net/netip"
	"slices"
)

const (
	maxSubnets    = 50
	maxRoutes     = 100
	subnetVSwitch = "vswitch"
)

var (
	privateRanges = []netip.Prefix{
		netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"), netip.MustParsePrefix("192.168.0.0/16"),
	}
	// publicGateway is the next hop of every server's public interface.
	publicGateway = netip.MustParseAddr("172.31.1.1")
	defaultRoute  = netip.MustParsePrefix("0.0.0.0/0")
)

type network struct {
	Network
	members []member
}

func (n *network) ref() resourceRef { return resourceRef{n.ID, "network"} }

// zone is empty until there is a subnet.
func (n *network) zone() string {
	if len(n.Subnets) == 0 {
		return ""
	}
	return n.Subnets[0].Zone
}

func (n *network) behindVSwitch(ip netip.Addr) bool {
	return slices.ContainsFunc(n.Subnets, func(s Subnet) bool { return s.Type == subnetVSwitch && s.IPRange.Contains(ip) })
}

// isTaken reports whether a range overlaps a subnet or a route. The default route
// overlaps nothing but itself.
func (n *network) isTaken(r netip.Prefix) bool {
	clashes := func(other netip.Prefix) bool {
		return other == r || other != defaultRoute && r != defaultRoute && other.Overlaps(r)
	}
	return slices.ContainsFunc(n.Subnets, func(s Subnet) bool { return clashes(s.IPRange) }) ||
		slices.ContainsFunc(n.Routes, func(r Route) bool { return clashes(r.Destination) })
}

func covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func parseCIDR(field, text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix != prefix.Masked() {
		return netip.Prefix{}, invalid(field, "%q is not a network in CIDR notation, without host bits", text)
	}
	return prefix, nil
}

func parsePrivateRange(field, text string, maxBits int) (netip.Prefix, error) {
	prefix, err := parseCIDR(field, text)
	switch {
	case err != nil:
		return prefix, err
	case !slices.ContainsFunc(privateRanges, func(r netip.Prefix) bool { return covers(r, prefix) }):
		return prefix, invalid(field, "%s is not within the private ranges of RFC 1918", prefix)
	case prefix.Bits() > maxBits:
		return prefix, invalid(field, "%s must be a /%d or larger", prefix, maxBits)
	}
	return prefix, nil
}

func networkKind() kind[*network, networkJSON] {
	return kind[*network, networkJSON]{name: "network", table: func(p *project) table[*network] { return p.networks }, wire: wireNetwork}
}

func networkRoutes(r router) {
	k := networkKind()
	k.readRoutes(r)
	k.actionRoutes(r)
	r["POST /networks"] = withBody(createNetwork)
	r["PUT /networks/{id}"] = changing(k, updateNetwork)
	r["DELETE /networks/{id}"] = deleting(k, func(c *call, n *network) (reply, error) {
		c.networks.remove(n.ID)
		return noContent()
	})
	for name, handle := range map[string]handler{
		"add_subnet":        changing(k, addSubnet),
		"delete_subnet":     changing(k, deleteSubnet),
		"add_route":         changing(k, addRoute),
		"delete_route":      changing(k, deleteRoute),
		"change_ip_range":   changing(k, changeIPRange),
		"change_protection": changing(k, k.protect),
	} {
		r["POST /networks/{id}/actions/"+name] = handle
	}
}

type rangeRequest struct {
	IPRange string `json:"ip_range"`
}

type networkRequest struct {
	metaRequest
	rangeRequest
	Subnets      []subnetJSON `json:"subnets"`
	Routes       []routeJSON  `json:"routes"`
	ExposeRoutes bool         `json:"expose_routes_to_vswitch"`
}

func createNetwork(c *call, req networkRequest) (reply, error) {
	ipRange, err := parsePrivateRange("ip_range", req.IPRange, 24)
	if err := cmp.Or(
		err, networkKind().checkMeta(c.project, req.metaRequest, nil), withinLimit("network", len(c.networks)+1, c.quota.Networks),
	); err != nil {
		return reply{}, err
	}
	n := &network{Network: Network{IPRange: ipRange, ExposeRoutesToVSwitch: req.ExposeRoutes}}
	for _, wish := range req.Subnets {
		subnet, err := c.checkSubnet(n, wish)
		if err != nil {
			return reply{}, err
		}
		n.Subnets = append(n.Subnets, subnet)
	}
	for _, wish := range req.Routes {
		route, err := n.checkRoute(wish)
		if err != nil {
			return reply{}, err
		}
		n.Routes = append(n.Routes, route)
	}
	n.Meta = c.newMeta(req.metaRequest)
	c.networks.add(n)
	return createdReply(networkKind().reply(c.project, n))
}

type networkUpdate struct {
	updateRequest
	ExposeRoutes *bool `json:"expose_routes_to_vswitch"`
}

func updateNetwork(c *call, n *network, req networkUpdate) (reply, error) {
	if err := networkKind().rename(c.project, n, req.updateRequest); err != nil {
		return reply{}, err
	}
	n.ExposeRoutesToVSwitch = valueOr(req.ExposeRoutes, n.ExposeRoutesToVSwitch)
	return okReply(networkKind().reply(c.project, n))
}

func changeIPRange(c *call, n *network, req rangeRequest) (reply, error) {
	ipRange, err := parsePrivateRange("ip_range", req.IPRange, 24)
	if err != nil {
		return reply{}, err
	}
	if !covers(ipRange, n.IPRange) {
		return reply{}, invalid("ip_range", "the range can only be extended")
	}
	return c.act("change_ip_range", n.ref(), func() { n.IPRange = ipRange })
}

func (p *project) checkSubnet(n *network, req subnetJSON) (Subnet, error) {
	ipRange, err := parsePrivateRange("ip_range", cmp.Or(req.IPRange, n.firstFree24().String()), 30)
	s := Subnet{Type: req.Type, IPRange: ipRange, Zone: req.Zone, VSwitchID: valueOr(req.VSwitchID, 0)}
	if err := cmp.Or(oneOf("type", s.Type, "cloud", "server", subnetVSwitch), err); err != nil {
		return s, err
	}
	switch {
	case !slices.ContainsFunc(locations, func(l location) bool { return l.Zone == s.Zone }):
		return s, invalid("network_zone", "unknown network zone")
	case n.zone() != "" && n.zone() != s.Zone:
		return s, invalid("network_zone", "all subnets must be in the same network zone")
	case !covers(n.IPRange, ipRange):
		return s, invalid("ip_range", "%s is not within the network's range", ipRange)
	case n.isTaken(ipRange):
		return s, invalid("ip_range", "%s overlaps a subnet or a route", ipRange)
	}
	return s, cmp.Or(p.checkVSwitch(n, s), withinLimit("subnets_per_network", len(n.Subnets)+1, maxSubnets))
}

// firstFree24 returns a taken range if none is free, which the caller then refuses.
func (n *network) firstFree24() netip.Prefix {
	for raw := n.IPRange.Addr().As4(); ; {
		candidate := netip.PrefixFrom(netip.AddrFrom4(raw), 24)
		raw[3] = 255
		next := netip.AddrFrom4(raw).Next()
		if !n.isTaken(candidate) || !n.IPRange.Contains(next) {
			return candidate
		}
		raw = next.As4()
	}
}

func (p *project) checkVSwitch(n *network, s Subnet) error {
	switch {
	case (s.Type == subnetVSwitch) != (s.VSwitchID != 0):
		return invalid("vswitch_id", "vswitch_id goes with the type vswitch, and only with it")
	case s.Type != subnetVSwitch:
		return nil
	case s.Zone != zoneEU:
		return invalid("network_zone", "vSwitches exist only in %s", zoneEU)
	case slices.ContainsFunc(n.Subnets, func(other Subnet) bool { return other.Type == subnetVSwitch }):
		return invalid("type", "the network already has a vSwitch subnet")
	}
	for _, other := range p.networks {
		if slices.ContainsFunc(other.Subnets, func(o Subnet) bool { return o.VSwitchID == s.VSwitchID }) {
			return refuse("vswitch_id_already_used", "vSwitch %d is coupled to another network", s.VSwitchID)
		}
	}
	return nil
}

func addSubnet(c *call, n *network, req subnetJSON) (reply, error) {
	subnet, err := c.checkSubnet(n, req)
	if err != nil {
		return reply{}, err
	}
	return c.act("add_subnet", n.ref(), func() { n.Subnets = append(n.Subnets, subnet) })
}

func deleteSubnet(c *call, n *network, req rangeRequest) (reply, error) {
	i := slices.IndexFunc(n.Subnets, func(s Subnet) bool { return s.IPRange.String() == req.IPRange })
	if i < 0 {
		return reply{}, notFound("subnet")
	}
	subnet := n.Subnets[i]
	if slices.ContainsFunc(n.members, func(m member) bool { return subnet.IPRange.Contains(m.IP) }) {
		return reply{}, refuse("service_error", "cannot remove subnet because servers are attached to it")
	}
	// It goes at once, or a server created meanwhile could be given a place in it.
	n.Subnets = slices.Delete(n.Subnets, i, i+1)
	return c.run(job{command: "delete_subnet", locks: []resourceRef{n.ref()}, undo: func() { n.Subnets = slices.Insert(n.Subnets, i, subnet) }})
}

func (n *network) checkRoute(req routeJSON) (Route, error) {
	destination, err := defaultRoute, error(nil)
	if req.Destination != defaultRoute.String() {
		destination, err = parsePrivateRange("destination", req.Destination, 32)
	}
	gateway, _ := netip.ParseAddr(req.Gateway)
	r := Route{destination, gateway}
	switch {
	case err != nil:
		return r, err
	case n.isTaken(destination):
		return r, invalid("destination", "%s overlaps a subnet or another route", destination)
	case destination != defaultRoute && destination.Contains(publicGateway):
		return r, invalid("destination", "%s contains a reserved address", destination)
	case !n.IPRange.Contains(gateway) || gateway == n.Gateway() || gateway == publicGateway:
		return r, invalid("gateway", "%q is reserved, or not within the network's range", req.Gateway)
	case n.behindVSwitch(gateway):
		return r, invalid("gateway", "the gateway cannot be in a vSwitch subnet")
	}
	return r, withinLimit("routes_per_network", len(n.Routes)+1, maxRoutes)
}

func addRoute(c *call, n *network, req routeJSON) (reply, error) {
	route, err := n.checkRoute(req)
	if err != nil {
		return reply{}, err
	}
	return c.act("add_route", n.ref(), func() { n.Routes = append(n.Routes, route) })
}

func deleteRoute(c *call, n *network, req routeJSON) (reply, error) {
	named := func(r Route) bool { return r.wire() == req }
	if !slices.ContainsFunc(n.Routes, named) {
		return reply{}, notFound("route")
	}
	return c.act("delete_route", n.ref(), func() { n.Routes = slices.DeleteFunc(n.Routes, named) })
}

type subnetJSON struct {
	Type      string `json:"type"`
	IPRange   string `json:"ip_range"`
	Zone      string `json:"network_zone"`
	Gateway   string `json:"gateway"`
	VSwitchID *int64 `json:"vswitch_id"`
}

type routeJSON struct {
	Destination string `json:"destination"`
	Gateway     string `json:"gateway"`
}

func (r Route) wire() routeJSON { return routeJSON{r.Destination.String(), r.Gateway.String()} }

type networkJSON struct {
	metaJSON
	IPRange       netip.Prefix   `json:"ip_range"`
	Subnets       []subnetJSON   `json:"subnets"`
	Routes        []routeJSON    `json:"routes"`
	Servers       []int64        `json:"servers"`
	LoadBalancers []int64        `json:"load_balancers"`
	Protection    protectionJSON `json:"protection"`
	ExposeRoutes  bool           `json:"expose_routes_to_vswitch"`
}

func wireNetwork(_ *project, n *network) networkJSON {
	return networkJSON{
		metaJSON: n.wire(), IPRange: n.IPRange, Routes: convert(n.Routes, Route.wire),
		Servers: orEmpty(n.attached("server")), LoadBalancers: orEmpty(n.attached("load_balancer")),
		Protection: protectionJSON{n.Protected}, ExposeRoutes: n.ExposeRoutesToVSwitch,
		Subnets: convert(n.Subnets, func(s Subnet) subnetJSON {
			gateway := n.Gateway()
			if s.Type == subnetVSwitch {
				gateway = s.IPRange.Addr().Next()
			}
			return subnetJSON{s.Type, s.IPRange.String(), s.Zone, gateway.String(), orNull(s.VSwitchID)}
		}),
	}
}

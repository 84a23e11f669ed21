# The node's interfaces, address, default route and resolvers.
import json
import re
from ipaddress import ip_address, ip_network
from pathlib import Path

from system import Failure, read, retry, run, succeeds, write

POD_RESOLVERS = "/etc/werft/resolv.conf"
# A server without a public IPv4 address gets one of these, which leads only to the metadata service.
SHARED_RANGE = ip_network("100.64.0.0/10")


def ip(*arguments):
    return json.loads(run("ip", "-json", *arguments) or "[]")


# Returns each global address with its interface, IPv4 first.
def addresses():
    links = ip("address", "show", "scope", "global")
    found = [(ip_address(a["local"]), link["ifname"]) for link in links for a in link["addr_info"] if a]
    return sorted(found, key=lambda pair: pair[0].version)


def network_cards():
    return {device.parent.name for device in Path("/sys/class/net").glob("*/device")}


def default_interfaces():
    return {route["dev"] for family in ("-4", "-6") for route in ip(family, "route", "show", "default") if "dev" in route}


def private_addresses(settings):
    return [(a, name) for a, name in addresses() if settings.network and a in ip_network(settings.network)]


# Returns the address that etcd, the API server and the kubelet use, and its interface.
def node_address(settings):
    found = private_addresses(settings)
    if not found and settings.network and settings.cloud:
        raise Failure(f"no interface got an address in {settings.network}")
    if not found:
        public = default_interfaces()
        found = [(a, name) for a, name in addresses() if name in public and a not in SHARED_RANGE]
    if not found:
        raise Failure("no interface has both an address and a default route")
    return found[0]


def await_address(settings):
    return retry(300, lambda: node_address(settings), pause=1)


def connect(settings):
    if settings.cloud and network_cards():
        configure_late_interfaces()
    await_address(settings)
    if settings.defaultRoute:
        run("systemctl", "enable", "--now", "werft-default-route.service")
        retry(30, check_default_route, pause=1)


# Hetzner attaches a network while the server boots. cloud-init leaves an interface that comes too late to its hotplug
# service, which waits until this program has ended, and would then restart the network under pods. So systemd-networkd
# gets every interface that has no address yet. Where cloud-init has written a file for one, that file wins.
def configure_late_interfaces():
    # An interface would match if one of its alternative names were missing from the list.
    links = [ip("link", "show", "dev", name)[0] for _, name in addresses()]
    configured = " ".join(sorted({name for link in links for name in [link["ifname"], *link.get("altnames", [])]}))
    write("/etc/systemd/network/90-werft-private.network", f"""[Match]
Driver=virtio_net
Name={"!" + configured if configured else "*"}
[Link]
RequiredForOnline=no
[Network]
DHCP=ipv4
LinkLocalAddressing=no
[DHCPv4]
UseMTU=yes
UseHostname=no
RouteMetric=2048
""")
    run("systemctl", "mask", "--now", "cloud-init-hotplugd.socket", "cloud-init-hotplugd.service")
    # "enable" would also make each boot wait for an interface that systemd-networkd may not have.
    run("systemctl", "add-wants", "--no-reload", "multi-user.target", "systemd-networkd.service")
    run("systemctl", "start", "systemd-networkd.service")
    run("networkctl", "reload")


def check_default_route():
    if not any("gateway" in route for route in ip("-4", "route", "show", "default")):
        raise Failure("no default route through the network appeared")


# The kubelet keeps the first three resolvers. Of Hetzner's four, two of those are IPv6, which most pods cannot reach.
def set_resolvers(settings):
    resolved = succeeds("systemctl", "is-active", "systemd-resolved.service")
    text = read("/run/systemd/resolve/resolv.conf" if resolved else "/etc/resolv.conf")
    own = re.findall(r"^nameserver\s+([0-9a-fA-F.:]+)", text, re.M)
    others = re.findall(r"^(?:search|options)\s.*\n", text, re.M)

    def resolv_conf(servers):
        return "".join([f"nameserver {server}\n" for server in servers] + others)

    def reachable(server):
        address = ip_address(server)
        return not (address.is_loopback or address.is_link_local) and address.version in settings.podFamilies

    servers = settings.resolvers or list(dict.fromkeys(filter(reachable, own)))[:3] or settings.defaultResolvers
    write(POD_RESOLVERS, resolv_conf(servers))
    if own and not settings.resolvers:
        return
    if resolved:
        write("/etc/systemd/resolved.conf.d/werft.conf", f"[Resolve]\nDNS={' '.join(servers)}\nDomains=~.\n")
        run("systemctl", "restart", "systemd-resolved.service")
    else:
        # This replaces a link to a generated file too.
        write("/etc/resolv.conf", resolv_conf(servers))

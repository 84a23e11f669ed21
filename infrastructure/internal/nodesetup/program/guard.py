# The node's packet rules: the guard of the metadata service, and the masquerading of pods.
#
# The metadata service gives the user data to whoever asks, on the same port as all else. No rule can tell a pod in the
# host's network from the host. So the whole machine is cut off from the service before the kubelet starts, and
# metadata_server.py answers in its place from a copy that lacks the user data.
import json
from http.client import HTTPConnection, HTTPException
from ipaddress import ip_address
from pathlib import Path

import network
from system import COMMAND, HOME, Failure, attempt, log, retry, run, write, write_unit

# A reboot removes this file, so that cloud-init reaches the real service early in each boot.
RULES = "/run/werft/rules.nft"
COPY = "/var/lib/werft/metadata.json"
# On port 80 the copy would keep an ingress controller in the host's network from starting.
PORT = 16925
ROOT = "/hetzner/v1/metadata"
KEYS = "hostname instance-id public-ipv4 private-networks availability-zone region public-keys network-config"


def install(settings):
    # If this fails the kubelet does not start, and systemd tries again.
    write_unit("kubelet.service.d/20-werft.conf", "[Unit]", "After=nftables.service", "[Service]", f"ExecStartPre={COMMAND} guard")
    # nftables.service flushes every table.
    restore = [f"{event}=-nft --file {RULES}" for event in ("ExecStartPost", "ExecReload", "ExecStopPost")]
    write_unit("nftables.service.d/werft.conf", "[Service]", *restore)
    if settings.metadataAddresses:
        write_unit("werft-metadata.socket", "[Socket]", f"ListenStream={settings.metadataAddresses[0]}:{PORT}", "FreeBind=true")
        write_unit("werft-metadata.service", "[Unit]", "StartLimitIntervalSec=0", "[Service]", "DynamicUser=true", "CPUQuota=20%",
                   "MemoryMax=64M", f"ExecStart=/usr/bin/python3 {HOME}/metadata_server.py {COPY}")
        write("/etc/udev/rules.d/90-werft.rules", 'ACTION=="add|move", SUBSYSTEM=="net", DRIVERS=="virtio_net", '
              f'TEST=="{RULES}", RUN+="/usr/bin/systemd-run --no-block {COMMAND} guard"\n')
    run("systemctl", "daemon-reload")
    apply(settings)


# Runs before each start of the kubelet, and for each new network card.
def apply(settings):
    rules = masquerade_rules(settings)
    if settings.metadataAddresses:
        _, interface = network.await_address(settings)
        interfaces = sorted(network.network_cards() | network.default_interfaces() | {interface})
        addresses = [ip_address(a) for a in settings.metadataAddresses]
        if not Path(RULES).exists():
            refresh_copy(addresses, interfaces)
        rules += metadata_rules(addresses) + egress_rules(addresses, interfaces)
    write(RULES, rules)
    run("nft", "--file", RULES)
    for address in settings.metadataAddresses:
        if ip_address(address).version == 4:
            run("ip", "route", "replace", "local", address, "dev", "lo")
    if settings.metadataAddresses:
        run("systemctl", "start", "werft-metadata.socket")
    if settings.defaultRoute:
        retry(30, lambda: network.set_default_route(settings))


def refresh_copy(addresses, interfaces):
    hosts = [f"{a}%{name}" if a.version == 6 and a.is_link_local else str(a) for a in addresses for name in interfaces]
    has_copy = Path(COPY).exists()
    try:
        write(COPY, json.dumps(retry(5 if has_copy else 60, lambda: fetch_from_any(dict.fromkeys(hosts)))))
    except Failure as error:
        if not has_copy:
            raise
        log(f"keeping the last boot's metadata: {error}")


def fetch_from_any(hosts):
    errors = []
    for host in hosts:
        try:
            return fetch(host)
        except (OSError, HTTPException) as error:
            errors.append(f"{host}: {error}")
    raise Failure("the metadata service does not answer: " + "; ".join(errors))


def fetch(host):
    copy = {}
    for path in [ROOT] + [f"{ROOT}/{key}" for key in KEYS.split()]:
        connection = HTTPConnection(host, 80, timeout=3)
        connection.request("GET", path)
        response = connection.getresponse()
        if response.status in (200, 204):
            copy[path] = response.read().decode(errors="replace")
        elif response.status != 404 or path == ROOT:
            raise HTTPException(f"status {response.status} for {path}")
        connection.close()
    return copy


# Loading the result replaces a table of that name in one step.
def table(name, *chains):
    body = "".join(f"chain {chain} {{\ntype {hook};\n" + "".join(rule + "\n" for rule in rules) + "}\n" for chain, hook, rules in chains)
    return f"add table {name}\ndelete table {name}\ntable {name} {{\n{body}}}\n"


# Inside the network a pod keeps its address.
def masquerade_rules(settings):
    rules = [f"ip saddr {pods} ip daddr != {settings.network} masquerade" for pods in settings.routedPodRanges]
    return table("ip werft", ("masquerade-pods", "nat hook postrouting priority 110", rules)) if rules else ""


def destination(address):
    return f"{'ip' if address.version == 4 else 'ip6'} daddr {address}"


# The redirect comes before those of Services and host ports. IPv6 is refused: its address is link-local, which
# cannot be redirected, and only cloud-init uses it.
def metadata_rules(addresses):
    redirect = [f"{destination(a)} tcp dport 80 dnat ip to {addresses[0]}:{PORT}" for a in addresses if a.version == 4]
    refuse = [f"{destination(a)} meta l4proto tcp reject with tcp reset" for a in addresses if a.version == 6]
    return table(
        "inet werft-metadata",
        ("redirect-pods", "nat hook prerouting priority -110", redirect),
        ("redirect-host", "nat hook output priority -110", redirect),
        ("refuse", "filter hook output priority 0", refuse),
        ("leave", "filter hook postrouting priority 200", [f'oifname != "lo" {destination(a)} drop' for a in addresses]),
    )


# A container may open packet sockets, and a CNI may redirect packets with eBPF. Both bypass the hooks above. A packet
# socket also chooses the protocol that the kernel notes, so these rules read the frame itself. Hetzner has no VLANs
# here, and a tag would hide the address.
def egress_rules(addresses, interfaces):
    frame = {4: "0x0800 @ll,240,32", 6: "0x86dd @ll,304,128"}
    rules = [f"@ll,96,16 {frame[a.version]} {int(a):#x} drop" for a in addresses] + ["@ll,96,16 { 0x8100, 0x88a8 } drop"]
    devices = ", ".join(f'"{name}"' for name in interfaces)
    text = table("netdev werft-metadata", ("leave", f"filter hook egress devices = {{ {devices} }} priority 0", rules))
    probe = table("netdev werft-probe", ("leave", 'filter hook egress device "lo" priority 0', []))
    if attempt("nft", "--check", "--file", "-", stdin=probe.encode()).returncode == 0:
        return text
    log("this kernel has no egress hook, which Linux 5.16 added: packet sockets still reach the metadata service")
    return ""

# Settings of the kernel, and of the system's updates.
from system import run, write

# An update of one of these restarts the runtime or the network. They are patterns that match the start of a name.
HELD_PACKAGES = "containerd runc cri-tools kube systemd libsystemd libnss-systemd libpam-systemd udev libudev netplan libnetplan nftables"


def apply(settings):
    # Each pod that watches a file takes an inotify instance, and most run as the same user.
    sysctls = ["net.ipv4.ip_forward = 1", "fs.inotify.max_user_instances = 8192", "fs.inotify.max_user_watches = 1048576"]
    if 6 in settings.podFamilies:
        sysctls.append("net.ipv6.conf.all.forwarding = 1")
    write("/etc/sysctl.d/90-werft.conf", "\n".join(sysctls) + "\n")
    run("systemctl", "restart", "systemd-sysctl.service")
    if not settings.routedPodRanges:
        # Most CNIs put pods on a bridge, and Services then need this module.
        write("/etc/modules-load.d/werft.conf", "br_netfilter\n")
        run("modprobe", "br_netfilter")

    held = " ".join(f'"{name}";' for name in HELD_PACKAGES.split())
    write("/etc/apt/apt.conf.d/90werft", f'Unattended-Upgrade::Package-Blacklist {{ {held} }};\nUnattended-Upgrade::Automatic-Reboot "false";\n')
    # After the update of a library, needrestart would restart each service that uses it.
    write("/etc/needrestart/conf.d/90-werft.conf", "$nrconf{restart} = 'l';\n")
    # If systemd-networkd restarts all the same, it must leave the routes of pods and of a mesh alone.
    write("/etc/systemd/networkd.conf.d/werft.conf", "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n")

# Prepares a node for kubeadm. nodesetup/settings.go describes the settings.
#
# These files go into user data, where space is short, and lose their comment lines on the way.
# They must run on Python 3.9, with no module but cloud-init's PyYAML.
import sys

import containerd
import guard
import kubeadm
import network
import programs
import report
import system
import tuning


# Runs on the first boot, before the bootstrap data's commands.
def prepare(settings):
    steps = {
        "network": network.connect,
        "resolvers": network.set_resolvers,
        "packages": programs.install_packages,
        "system settings": tuning.apply,
        "packet rules": guard.install,
        "Kubernetes download": programs.install_kubernetes,
        "containerd": containerd.configure,
        "CNI plugins download": programs.install_cni_plugins,
        "sandbox image": containerd.pull_sandbox_image,
        "kubeadm configuration": kubeadm.configure,
    }
    for name, step in steps.items():
        system.log(name)
        try:
            step(settings)
        except Exception as error:
            report.save(name, error)
            sys.exit(1)
    system.log(report.PREPARED)


COMMANDS = {
    "prepare": prepare,
    "report": report.check_boot,
    "guard": guard.apply,
    "default-route": network.set_default_route,
}

COMMANDS[sys.argv[1]](system.read_settings())

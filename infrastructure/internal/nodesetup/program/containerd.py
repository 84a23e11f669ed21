# containerd's configuration, and the sandbox image.
import json
import re
from urllib.parse import unquote

from system import Failure, attempt, last_lines, read, retry, run, write

CONFIG = "/etc/containerd/config.toml"
HOSTS = "/etc/containerd/certs.d"


def toml(value):
    return json.dumps(value, ensure_ascii=False)


# A configuration that is edited line by line. Python writes no TOML, and in containerd 1 an imported file would
# replace all of a plugin's settings.
class Config:
    def __init__(self, text):
        self.lines = text.splitlines()
        self.modern = bool(re.search(r"^\s*version\s*=\s*[3-9]", text, re.M))
        self.runtime = ["io.containerd.cri.v1.runtime" if self.modern else "io.containerd.grpc.v1.cri"]
        self.images = ["io.containerd.cri.v1.images"] if self.modern else self.runtime

    # Returns the first string that a key with such a name has, or None.
    def get(self, key):
        found = re.search(rf"""^\s*{key}\s*=\s*\[?\s*["']([^"']+)""", "\n".join(self.lines), re.M)
        return found and found[1]

    def set(self, table, key, value):
        header = "[plugins." + ".".join(name if name.isidentifier() else toml(name) for name in table) + "]"
        lines, inside, found = [], False, False
        for line in self.lines:
            if line.lstrip().startswith("["):
                inside = unquoted(line) == unquoted(header)
                found = found or inside
                lines += [line, f"{key} = {toml(value)}"] if inside else [line]
            elif not (inside and re.match(rf"\s*{key}\s*=", line)):
                lines.append(line)
        self.lines = lines if found else lines + [header, f"{key} = {toml(value)}"]

    def sandbox_image(self):
        return self.get("sandbox" if self.modern else "sandbox_image")


def unquoted(header):
    return re.sub(r"""#.*|["'\s]""", "", header)


def cni_plugins_folder():
    return Config(read(CONFIG)).get("bin_dirs?") or "/opt/cni/bin"


def configure(settings):
    text = read(CONFIG)
    # A file that selects systemd's cgroups was made for Kubernetes. Any other is a package's default.
    if re.search(r"^\s*SystemdCgroup\s*=\s*true", text, re.M):
        config = Config(text)
    else:
        write(CONFIG + ".orig", text, 0o600)
        config = new_config()
    image = settings.sandboxImage or config.sandbox_image() or kubeadm_sandbox_image(settings)
    if config.modern:
        config.set(config.images + ["pinned_images"], "sandbox", image)
    else:
        config.set(config.images, "sandbox_image", image)
    if settings.routedPodRanges:
        config.set(config.runtime + ["cni"], "conf_template", "/etc/werft/cni.template")
    for mirror in settings.mirrors:
        config.set(config.images + ["registry"], "config_path", HOSTS)
        # A header in hosts.toml would not do for a registry that exchanges the password for a token.
        if mirror.username:
            auth = config.images + ["registry", "configs", mirror.host, "auth"]
            config.set(auth, "username", mirror.username)
            config.set(auth, "password", mirror.password)
    write(CONFIG, "\n".join(config.lines) + "\n", 0o600)
    run("systemctl", "enable", "--no-reload", "containerd.service")
    run("systemctl", "restart", "containerd.service")


def new_config():
    first_major = re.search(r"\sv?1\.\d+\.", run("containerd", "--version"))
    config = Config("version = 2" if first_major else "version = 3")
    runc = config.runtime + ["containerd", "runtimes", "runc"]
    config.set(runc, "runtime_type", "io.containerd.runc.v2")
    config.set(runc + ["options"], "SystemdCgroup", True)
    # Debian's build looks for the plugins elsewhere.
    config.set(config.runtime + ["cni"], *(("bin_dirs", ["/opt/cni/bin"]) if config.modern else ("bin_dir", "/opt/cni/bin")))
    config.set(config.images + ["registry"], "config_path", HOSTS)
    return config


def kubeadm_sandbox_image(settings):
    return re.search(r"\S+/pause:\S+", run("kubeadm", "config", "images", "list", "--kubernetes-version", settings.kubeadmVersion))[0]


# "kubeadm join" pulls nothing on a worker, whose Node would turn Ready and start no pod. The pull goes through CRI as
# the kubelet's do, because containerd's own pull of this image, and ctr, leave out the mirrors' credentials.
def pull_sandbox_image(settings):
    image = Config(read(CONFIG)).sandbox_image()

    def pull():
        if call_image_service("ImageStatus", image)[0]:
            return
        pulled, error = call_image_service("PullImage", image)
        if not pulled:
            raise Failure(f"cannot pull {image}: {error}", blocked="403 Forbidden" in error)

    retry(60, pull)


# Makes a gRPC call whose request holds only an image's name. Returns the reply's message, and the error if there is one.
def call_image_service(method, image):
    request = first_field(first_field(image.encode()))
    done = attempt("curl", "--silent", "--show-error", "--noproxy", "*", "--max-time", "100", "--http2-prior-knowledge",
                   "--unix-socket", "/run/containerd/containerd.sock", "--header", "content-type: application/grpc",
                   "--header", "te: trailers", "--data-binary", "@-", "--dump-header", "/dev/stderr",
                   "http://localhost/runtime.v1.ImageService/" + method, stdin=b"\0" + len(request).to_bytes(4, "big") + request)
    error = re.search(rb"grpc-message: *(.+)", done.stderr)
    return done.stdout[5:], unquote(error[1].decode().strip()) if error else last_lines(done.stderr)


# Encodes field 1 of a protocol buffer. Its length always takes two bytes, which holds up to 16,383.
def first_field(value):
    return bytes([0x0A, len(value) & 0x7F | 0x80, len(value) >> 7]) + value

# Files and programs.
import json
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace


class Failure(Exception):
    # permanent says that trying again cannot help, and blocked that another address could.
    def __init__(self, message, permanent=False, blocked=False):
        super().__init__(message)
        self.permanent = permanent or blocked
        self.blocked = blocked


def log(message):
    print("werft:", message, flush=True)


def read_settings():
    return json.loads(read(Path(__file__).with_name("settings.json")), object_hook=lambda fields: SimpleNamespace(**fields))


# A missing file is empty.
def read(path):
    try:
        return Path(path).read_text("utf-8", "replace")
    except FileNotFoundError:
        return ""


def write(path, text, mode=0o644):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    temporary.touch(mode)
    temporary.write_text(text, "utf-8")
    temporary.replace(path)


# Returns the finished process, whatever its exit status.
def attempt(*command, stdin=b""):
    return subprocess.run(command, input=stdin, capture_output=True)


# Returns the program's output.
def run(*command):
    done = attempt(*command)
    if done.returncode:
        raise Failure(f"{' '.join(command[:3])}: {last_lines(done.stderr) or done.returncode}")
    return done.stdout.decode(errors="replace")


def succeeds(*command):
    return attempt(*command).returncode == 0


def last_lines(output):
    return " ".join(output.decode(errors="replace").strip().splitlines()[-2:])


# Calls action until it does not fail, at least twice and for at least this many seconds.
def retry(seconds, action, pause=2):
    deadline, first = time.monotonic() + seconds, True
    while True:
        try:
            return action()
        except (Failure, OSError) as error:
            if getattr(error, "permanent", False) or (time.monotonic() > deadline and not first):
                raise
        first = False
        time.sleep(pause)

"""Three machines on one bridge: the head, where the tests run, and two that are reached by ssh."""

import os
import shutil
import subprocess
import time
from pathlib import Path

HEAD = "192.0.2.1"
ROOT = Path("/run/fleet")
PATIENCE_S = 120

# `ServerAlive*` and `RequestTTY` are settings that people have, and that start-workers must withstand.
SSH_CONFIG = f"""\
User fleet
IdentityFile {ROOT}/key
IdentitiesOnly yes
UserKnownHostsFile {ROOT}/known_hosts
BatchMode yes
ServerAliveInterval 1
ServerAliveCountMax 2
RequestTTY force
"""

SSHD_CONFIG = """\
HostKey /run/host_key
AuthorizedKeysFile /run/authorized_keys
PidFile /run/sshd.pid
PasswordAuthentication no
StrictModes no
SetEnv PATH=/run/bin:/usr/bin:/bin
"""

PASSWD = """\
root:*:0:0::/run:/bin/false
sshd:*:65533:65534::/run/sshd:/bin/false
fleet:*:4242:4242::/run/home:/bin/sh
"""

# Runs in the host's namespaces. Its own folder covers /run, and with it the head's and the other host's.
BOOT = """\
hostname "$1"
mount --bind "$2" /run
mount --bind /run/passwd /etc/passwd
mount -t tmpfs tmpfs /tmp
exec "$3" -D -e -f /run/sshd_config
"""

PARTITION = """\
table inet partition {
    chain input { type filter hook input priority 0; policy drop; }
    chain output { type filter hook output priority 0; policy drop; }
}
"""


def run(*command, **options):
    subprocess.run(command, check=True, text=True, timeout=PATIENCE_S, **options)


def wait_for(what, condition):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.2)
    return found


def make_key(path):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
    return path.with_suffix(".pub").read_text()


def set_up_head():
    """Makes the bridge and the ssh client's files, and puts `allot` and that ssh first on the PATH."""
    if os.getpid() != 1:
        raise RuntimeError("these tests need namespaces of their own; start them with tools/fleet_tests/run")
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "fleet", "up", "type", "bridge")
    run("ip", "address", "add", f"{HEAD}/24", "dev", "fleet")

    os.umask(0o022)
    (ROOT / "bin").mkdir(parents=True)
    make_key(ROOT / "key")
    (ROOT / "ssh_config").write_text(SSH_CONFIG)
    (ROOT / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {ROOT}/ssh_config "$@"\n')
    shutil.copy(os.environ["FLEET_ALLOT"], ROOT / "bin/allot")
    for program in (ROOT / "bin").iterdir():
        program.chmod(0o755)
    os.environ["PATH"] = f"{ROOT}/bin:{os.environ['PATH']}"
    for name in [name for name in os.environ if name.startswith("ALLOT_")]:
        del os.environ[name]


class Host:
    """A machine with an sshd, `allot` on its PATH, and one user, `fleet`."""

    def __init__(self, name, address):
        self.name, self.address = name, address
        self.folder = ROOT / name
        # The tests' view of that user's home. No process of Allot's knows this path.
        self.home = self.folder / "home"
        self._connect()
        self._install()
        boot = ["unshare", "--uts", "--mount", "sh", "-ec", BOOT, "boot", name, self.folder, shutil.which("sshd")]
        with open(ROOT / f"{name}.log", "w") as log:
            self.sshd = subprocess.Popen(["ip", "netns", "exec", name, *boot], stderr=log)
        wait_for(f"sshd on {name}", lambda: (self.folder / "sshd.pid").exists() or self.sshd.poll() is not None)
        assert self.sshd.poll() is None, (ROOT / f"{name}.log").read_text()

    def _connect(self):
        run("ip", "netns", "add", self.name)
        run("ip", "link", "add", f"to-{self.name}", "type", "veth", "peer", "name", "eth0", "netns", self.name)
        run("ip", "link", "set", f"to-{self.name}", "master", "fleet", "up")
        run("ip", "-n", self.name, "address", "add", f"{self.address}/24", "dev", "eth0")
        run("ip", "-n", self.name, "link", "set", "eth0", "up")
        run("ip", "-n", self.name, "link", "set", "lo", "up")

    def _install(self):
        (self.folder / "bin").mkdir(parents=True)
        (self.folder / "sshd").mkdir()
        os.link(ROOT / "bin/allot", self.folder / "bin/allot")
        shutil.copy(ROOT / "key.pub", self.folder / "authorized_keys")
        (self.folder / "sshd_config").write_text(SSHD_CONFIG)
        (self.folder / "passwd").write_text(PASSWD)
        with open(ROOT / "known_hosts", "a") as known:
            known.write(f"{self.address} {make_key(self.folder / 'host_key')}")

    def reset(self):
        """Heals the network, and gives the user an empty home."""
        self.heal()
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir()
        os.chown(self.home, 4242, 4242)

    def cut_off(self):
        run("ip", "netns", "exec", self.name, "nft", "-f", "-", input=PARTITION)

    def heal(self):
        run("ip", "netns", "exec", self.name, "nft", "flush", "ruleset")

    def processes(self):
        """The ids of everything that runs there, apart from the listening sshd and what rootless Podman keeps."""
        listed = subprocess.check_output(["ip", "netns", "pids", self.name], text=True)
        podman = subprocess.run(["pgrep", "-x", "podman pause|catatonit"], capture_output=True, text=True).stdout
        return {int(pid) for pid in listed.split()} - {int(pid) for pid in podman.split()} - {self.sshd.pid}

    def ledger(self, kind):
        """The attempt and the time of each line of that kind that tasks wrote."""
        path = self.home / "ledger"
        lines = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
        return [(int(attempt), float(at)) for word, attempt, at in lines if word == kind]

    def release(self):
        """Lets the held tasks there end."""
        (self.home / "release").touch()

"""What stands around a master in a real installation: other machines, a load balancer and a database."""

import contextlib
import secrets
import select
import shlex
import socket
import socketserver
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import pytest

from cluster import until


class Namespace:
    """A machine with a network of its own. It lasts as long as a process that waits for the test's end."""

    def __enter__(self) -> Self:
        command = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not (self.holder.stdout and self.holder.stdout.readline()):
            self.holder.communicate()
            pytest.skip("making a network namespace needs root and `ip`")
        self.prefix = ["nsenter", "--net", "--target", str(self.holder.pid)]
        return self

    def __exit__(self, *_: object) -> None:
        self.holder.communicate()

    def ip(self, words: str) -> str:
        return subprocess.check_output([*self.prefix, "ip", *words.split()], text=True)

    def connect(self, other: Self) -> str:
        """Lays a cable between the two, and gives this end's address."""
        self.ip(f"link add cable type veth peer name cable netns {other.holder.pid}")
        for number, end in enumerate((self, other), 1):
            # Chromium drops its requests when the network changes, as it would when an IPv6 address appears.
            end.ip("link set cable addrgenmode none")
            end.ip(f"address add 192.0.2.{number}/24 dev cable")
            end.ip("link set cable up")
        # The kernel takes up to a second to pass the carrier on.
        until(lambda: all("state UP" in end.ip("link show cable") for end in (self, other)))
        return "192.0.2.1"

    def launcher(self, program: str, folder: Path) -> Path:
        """A script that runs a program here."""
        script = folder / "launch"
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*self.prefix, program])} "$@"\n')
        script.chmod(0o700)
        return script


@contextlib.contextmanager
def balancer(addresses: list[str]) -> Iterator[str]:
    """An address whose connections go to the first of some others that is listening."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            for address in addresses:
                host, port = address.split(":")
                with contextlib.suppress(OSError), socket.create_connection((host, int(port))) as master:
                    other = {self.request: master, master: self.request}
                    while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                        other[source].sendall(data)
                    return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def new_database(server: str) -> str:
    """The URL of an empty database on a PostgreSQL server."""
    name = f"dashboard_{secrets.token_hex(8)}"
    subprocess.run(["psql", "--quiet", "--no-psqlrc", "--command", f"CREATE DATABASE {name}", server], check=True)
    return urlsplit(server)._replace(path=f"/{name}").geturl()

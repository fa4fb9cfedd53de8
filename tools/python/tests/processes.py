"""A master and its workers as real processes, on free ports and in a temporary folder."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ALLOT = os.environ.get("ALLOT_PROGRAM", str(Path(__file__).resolve().parents[3] / "target/debug/allot"))
PATIENCE_S = 120


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder, self.state = folder, folder / "state"
        self.processes: list[subprocess.Popen[bytes]] = []
        self.listen = "127.0.0.1:0"
        self.held_ports: list[socket.socket] = []
        (folder / "config.json").write_text(json.dumps({"accounts": {"lighting": {"rate": [2]}}}))

    def command(self, *arguments: str) -> list[str]:
        return [ALLOT, "--dir", str(self.state), *arguments]

    def ask(self, *arguments: str) -> Any:
        """What a command prints as JSON, or None if it fails."""
        ended = subprocess.run(self.command("--json", *arguments), cwd=self.folder, stdout=subprocess.PIPE, check=False)
        return json.loads(ended.stdout) if ended.returncode == 0 else None

    def spawn(self, *arguments: str) -> subprocess.Popen[bytes]:
        self.processes.append(subprocess.Popen(self.command(*arguments), cwd=self.folder))
        return self.processes[-1]

    def start_master(self, http: str = "127.0.0.1:0", *flags: str) -> None:
        """Starts it where workers found it before, if it ran before."""
        self.master = self.spawn("master", "--listen", self.listen, "--http", http, *flags)
        until(lambda: self.master.poll() is not None or self.ask("status"))
        self.listen = self.ask("status")["listen"]

    def kill_master(self) -> None:
        self.master.kill()
        self.master.wait()
        # No other program may get the port before the next master does.
        self.held_ports.append(socket.socket())
        self.held_ports[-1].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.held_ports[-1].bind(("127.0.0.1", int(self.listen.rpartition(":")[2])))

    def start_worker(self, name: str, *labels: str) -> None:
        self.spawn("worker", "--name", name, "--cpus", "2", *(f"--label={label}" for label in labels))
        until(lambda: any(node["name"] == name for node in self.ask("nodes")))

    def access(self) -> dict[str, Any]:
        return json.loads((self.state / "admin.access").read_text())

    def stop(self) -> None:
        for process in reversed(self.processes):
            process.terminate()
            process.wait(PATIENCE_S)
        for port in self.held_ports:
            port.close()

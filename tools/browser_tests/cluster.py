"""A master and its workers as real processes, on free ports and in a temporary folder."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

ALLOT = os.environ.get("ALLOT_PROGRAM", str(Path(__file__).resolve().parents[2] / "target/debug/allot"))
PATIENCE_S = 60
CONFIG = {"accounts": {"lighting": {"rate": [2, 4], "burst": "1m"}}, "limits": {"nuke": {"max": 2}}}


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


class Cluster:
    def __init__(self, folder: Path, prefix: Sequence[str] = ()) -> None:
        """`prefix` comes before each of its commands."""
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.program = [*prefix, ALLOT]
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("ALLOT_")}
        self.environment["ALLOT_DIR"] = str(folder / "state")
        self.processes: list[subprocess.Popen[bytes]] = []
        self.addresses = {"listen": "127.0.0.1:0", "http": "127.0.0.1:0"}
        (folder / "config.json").write_text(json.dumps(CONFIG))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            process.terminate()
            process.wait(PATIENCE_S)

    def spawn(self, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
        command = [*self.program, *arguments]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=self.environment, **options))
        return self.processes[-1]

    def attempt(self, *arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
        command = [*self.program, "--json", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=self.environment, input=text, capture_output=True, text=True, check=False
        )

    def run(self, *arguments: str, text: str = "") -> Any:
        """What a command that must succeed prints."""
        ended = self.attempt(*arguments, text=text)
        assert ended.returncode == 0, ended.stderr
        return json.loads(ended.stdout)

    def spawn_master(self) -> None:
        self.master = self.spawn("master", *(f"--{flag}={address}" for flag, address in self.addresses.items()))

    def crash_master(self) -> None:
        self.master.kill()
        self.master.wait()

    def start_master(self) -> None:
        """Starts it, on the same ports as before if it ran before."""
        self.spawn_master()
        until(lambda: self.attempt("status").returncode == 0)
        status = self.run("status")
        self.addresses = {flag: status[flag].removeprefix("http://").rstrip("/") for flag in self.addresses}

    def add_worker(self, name: str = "node-1", *flags: str) -> subprocess.Popen[bytes]:
        worker = self.spawn("worker", "--name", name, "--cpus", "4", *flags)
        until(lambda: any(node["name"] == name for node in self.run("nodes")))
        return worker

    def submit(self, **job: object) -> int:
        return int(self.run("submit", "--file", "-", text=json.dumps(job))["job"])

    def await_state(self, job: int, state: str) -> None:
        until(lambda: self.run("job", str(job))["state"] == state)

    def http(self) -> str:
        """Where its master serves HTTP, or will when it leads."""
        return str(json.loads((self.folder / "state/admin.access").read_text())["http"]).removeprefix("http://")

    def link(self, *flags: str) -> str:
        return str(self.run("dashboard", *flags)["url"])

    def url(self, path: str) -> str:
        return f"http://{self.addresses['http']}/#{path}"


def after_file(name: str) -> str:
    """Shell code that waits until the test makes a file."""
    return f"until [ -e {name} ]; do sleep 0.05; done"

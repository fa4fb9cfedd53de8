"""A cluster on this machine, for as long as a program wants one."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from contextlib import suppress
from typing import Self

from .client import Client
from .errors import BadInput, Unavailable
from .open_job import OpenJob


class LocalCluster:
    """A master and some workers, in a temporary folder. They end with `close`, or with this program.

    Each worker offers `cpus` cores; by default they share the machine's, with at least one each.
    """

    client: Client
    dir: str
    """The state folder, for `allot --dir`."""

    def __init__(self, workers: int = 2, cpus: float | None = None) -> None:
        cpus = max(1, len(os.sched_getaffinity(0)) // max(1, workers)) if cpus is None else cpus
        command = [_program(), "local-cluster", f"--workers={workers}", f"--cpus={cpus}"]
        with tempfile.TemporaryFile("w+") as errors:
            # In a session of its own, so that Ctrl-C reaches only this program. It ends when its input does.
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True)
            assert self._process.stdout
            if not (started := self._process.stdout.readline()):
                self._process.communicate()
                errors.seek(0)
                raise (BadInput if self._process.returncode == 2 else Unavailable)(errors.read().strip())
        self.dir = os.fsdecode(started.rstrip(b"\n"))
        self.client = Client(dir=self.dir, patience=10)
        self._jobs = list[OpenJob]()

    def close(self) -> None:
        """Cancels calls that have not ended, downloads the results that futures still stand for, and stops it."""
        jobs, self._jobs = self._jobs, []
        try:
            for job in jobs:
                if job.collector.pending:
                    job.cancel()
                job.finish(wait=True)
            for download in [download for job in jobs for download in job.collector.downloads]:
                with suppress(Exception):
                    download.get()
        finally:
            if self._process.returncode is None:
                self._process.terminate()
                self._process.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _program() -> str:
    """The one that the wheel has installed beside this package goes before any other."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    path = os.pathsep.join([*(sysconfig.get_path("scripts", scheme) for scheme in schemes), *os.get_exec_path()])
    if program := os.environ.get("ALLOT_PROGRAM") or shutil.which("allot", path=path):
        return program
    raise Unavailable("there is no `allot` program; install the wheel that holds it, or name it in ALLOT_PROGRAM")

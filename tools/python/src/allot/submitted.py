"""A job on the master: waiting for it, reading its results and steering it."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .errors import BadInput
from .files import Files
from .transport import Transport
from .views import Completed, File, JobStatus, Reason, Task, TaskState

_POLL_S = 30.0
_PROGRESS_POLL_S = 0.5


class SubmittedJob:
    """Methods narrow with `group`, a name, and `tasks`, an index or a range such as "1-10,15"."""

    def __init__(self, transport: Transport, id: int) -> None:
        self._transport, self.id = transport, id

    def __repr__(self) -> str:
        return f"<SubmittedJob {self.id}>"

    def status(self) -> JobStatus:
        """The job as it stands now."""
        return self._poll(0)

    def wait(self, timeout: float | None = None, progress: bool | Callable[[JobStatus], object] = False) -> JobStatus:
        """Waits until the job has ended, however it ends, and rides out a restart of the master.

        `progress` is True for a line on standard error, or a function to call at each change.
        Raises TimeoutError after `timeout` seconds, and leaves the job running.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        report = _print_progress if progress is True else progress
        last = None

        def poll() -> JobStatus:
            longest = _POLL_S if not report else _PROGRESS_POLL_S if last else 0
            return self._poll(max(0, min(longest, deadline - time.monotonic())))

        while True:
            status = self._transport.persist(poll, deadline)
            if report and status != last:
                report(status)
            if status.finished:
                return status
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {self.id} is still {status.state} after {timeout} seconds")
            last = status

    def tasks(
        self, *, group: str | None = None, tasks: int | str | None = None, state: TaskState | None = None
    ) -> Iterator[Task]:
        """Its tasks in running order, fetched a page at a time."""
        query = {"group": group, "tasks": tasks, "state": state}
        return map(Task.from_json, self._transport.items(f"jobs/{self.id}/tasks", query))

    def logs(
        self,
        *,
        group: str | None = None,
        tasks: int | str | None = None,
        attempt: int | None = None,
        stderr: bool = False,
        tail: int | None = None,
        lines: int | None = None,
        rank: int | None = None,
    ) -> bytes:
        """What tasks have written, task by task, in the last attempt by default.

        `tail` keeps only that many bytes from the end of it all, and `lines` the last lines of each task.
        `rank` keeps only one member of a gang.
        """
        stream = "stderr" if stderr else "stdout"
        query = {"group": group, "tasks": tasks, "attempt": attempt, "stream": stream, "tail": tail}
        return self._transport.read(f"jobs/{self.id}/logs", {**query, "lines": lines, "rank": rank})

    def files(
        self, *, group: str | None = None, tasks: int | str | None = None, path: str | None = None, failed: bool = False
    ) -> Iterator[File]:
        """The files that tasks which succeeded have left under `fetch`; with `failed`, also those that failed."""
        query = {"group": group, "tasks": tasks, "path": path, "failed": "true" if failed else None, "limit": 10_000}
        return map(File.from_json, self._transport.items(f"jobs/{self.id}/files", query))

    def read(self, file: File) -> Iterator[bytes]:
        """One of those, in pieces."""
        return Files(self._transport).read(self.id, file)

    def fetch(
        self,
        out: str | os.PathLike[str] = ".",
        *,
        group: str | None = None,
        tasks: int | str | None = None,
        failed: bool = False,
    ) -> list[Path]:
        """Downloads them into a folder, as `allot fetch` does, and says where each went."""
        return Files(self._transport).save(self.id, self.files(group=group, tasks=tasks, failed=failed), Path(out))

    def futures(self) -> list[Future[Any]]:
        """Futures for the calls that an `Executor` has given it so far, by group and then in their order.

        Their results are unpickled, so take them only from a job that you trust.
        """
        from .futures import collect

        return collect(self._transport, self.id)

    def why(self) -> list[Reason]:
        """Why its tasks are not running."""
        return [Reason.from_json(reason) for reason in self._transport.call("GET", f"jobs/{self.id}/why")]

    def exec(
        self,
        command: Sequence[str | os.PathLike[str]],
        *,
        group: str | None = None,
        task: int | None = None,
        rank: int = 0,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str = "",
    ) -> Completed:
        """Runs a program inside a running task, with no shell, and waits for its end."""
        if isinstance(command, str):
            raise BadInput(f"give the command as a list, such as {['sh', '-c', command]!r}")
        words = [os.fspath(word) for word in command]
        program = {"command": words, "cwd": cwd and os.fspath(cwd), "env": dict(env or {})}
        body = {**program, "group": group, "task": task, "rank": rank, "stdin": stdin}
        return Completed.from_json(self._transport.await_answer(f"jobs/{self.id}/exec", body))

    def cancel(self, *, group: str | None = None, tasks: int | str | None = None) -> int:
        """Stops tasks that have not ended, and says how many."""
        return self._steer("cancel", group=group, tasks=tasks)

    def retry(self, *, group: str | None = None, tasks: int | str | None = None, succeeded: bool = False) -> int:
        """Runs failed and cancelled tasks again, or also those that succeeded, and says how many."""
        return self._steer("retry", group=group, tasks=tasks, succeeded=succeeded)

    def waive(self, *, group: str | None = None, tasks: int | str | None = None) -> int:
        """Writes failed tasks off, so that their dependents run, and says how many."""
        return self._steer("waive", group=group, tasks=tasks)

    def signal(self, signal: str | int, *, group: str | None = None, tasks: int | str | None = None) -> int:
        """Sends a signal such as "USR1" or `signal.SIGUSR1` to tasks that run, and says how many."""
        return self._steer("signal", signal=signal, group=group, tasks=tasks)

    def requeue(self, *, group: str | None = None, tasks: int | str | None = None) -> int:
        """Stops tasks that run and queues them again, using up no retry, and says how many."""
        return self._steer("requeue", group=group, tasks=tasks)

    def pause(self) -> None:
        """Starts no further tasks. Those that run carry on."""
        self._steer("pause")

    def resume(self) -> None:
        """Undoes a pause."""
        self._steer("resume")

    def set_priority(self, priority: int) -> None:
        """Higher goes first within the account."""
        self._steer("priority", priority=priority)

    def forget(self) -> None:
        """Deletes the job, which must have ended, with its output and files."""
        self._transport.call("DELETE", f"jobs/{self.id}")

    def _poll(self, seconds: float) -> JobStatus:
        return JobStatus.from_json(self._transport.call("GET", f"jobs/{self.id}/wait", {"timeout": seconds}))

    def _steer(self, action: str, **body: Any) -> int:
        return int(self._transport.call("POST", f"jobs/{self.id}/{action}", body=body or None)["tasks"])


def _print_progress(status: JobStatus) -> None:
    counts = ", ".join(f"{count} {state}" for state, count in asdict(status.tasks).items() if count)
    line = f"job {status.id} {status.state}: {status.tasks.ended} of {status.tasks.total} tasks ended ({counts})"
    if sys.stderr.isatty():
        print(f"\r{line}\x1b[K", end="\n" if status.finished else "", file=sys.stderr, flush=True)
    else:
        print(line, file=sys.stderr)

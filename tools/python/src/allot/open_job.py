"""An executor's job: numbering its calls, sending them in batches, showing that its client is there, and closing it."""

import atexit
import logging
import os
import pickle
import sys
import threading
import time
import warnings
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from typing import Any

from .errors import AllotError, BadInput
from .futures import EVERY_CALL, CallFuture, Collector
from .packing import Packed
from .transport import Line, Transport

_MAX_PARTS = 10_000
_BATCH_BYTES = 1 << 20
# A submit waits while this much is unsent.
_BACKLOG_BYTES = 32 << 20
_log = logging.getLogger("allot")
_unfinished: set["OpenJob"] = set()


class OpenJob:
    def __init__(self, transport: Transport, id: int, account: str | None, detach: bool, abandon_s: float) -> None:
        self.collector = Collector(transport, id, account)
        self.collector.flush = self.flush
        self._transport, self._path, self._detach, self._pulse_s = (
            transport,
            f"jobs/{id}",
            detach,
            min(abandon_s / 4, 15),
        )
        self._abandon_s = abandon_s
        self._counts: list[int] = []
        self._adding = threading.Lock()
        self._changed = threading.Condition()
        # The calls that the master has not acknowledged, each with its size.
        self._unsent: deque[tuple[dict[str, Any], int]] = deque()
        self._unsent_bytes = self._acknowledged = 0
        self._is_closing = False
        self._closed = threading.Event()
        self._error: BaseException | None = None
        self._pid = os.getpid()
        _unfinished.add(self)
        self.collector.thread.start()
        threading.Thread(target=self._send, name=f"allot-calls-{id}", daemon=True).start()

    def note_group(self, name: str) -> int:
        """Gives the place of the group that the job has gained."""
        self.collector.groups.append(name)
        self._counts.append(0)
        return len(self._counts) - 1

    def add_group(self, keys: dict[str, Any]) -> int:
        with self._adding, self._transport.line() as line:
            self._check_open()
            name = f"calls-{len(self._counts) + 1}"
            for warning in line.post(f"{self._path}/calls", {"groups": [{**keys, "name": name}]})["warnings"]:
                warnings.warn(warning, stacklevel=3)
            return self.note_group(name)

    def add_call(self, place: int, name: str, function: Packed, arguments: Packed) -> CallFuture[Any]:
        parts = function.parts | arguments.parts
        if len(parts) > _MAX_PARTS:
            raise BadInput("a call is past the limit of 10,000 futures and large values; combine them in several steps")
        input = b64encode(pickle.dumps((tuple(parts), function.packet, arguments.packet), 5)).decode()
        call: dict[str, Any] = {"name": name, "input": input}
        size = len(input) + 100
        parents: Sequence[CallFuture[Any]] = ()
        if parts:
            parents = [part for part in parts.values() if isinstance(part, CallFuture)]
            call["parts"] = [
                {"result": it._id} if isinstance(it, CallFuture) else {"content": it} for it in parts.values()
            ]
            size += len(repr(call["parts"]))
        future: CallFuture[Any] = CallFuture(self.collector, parents)
        with self._changed:
            while self._unsent_bytes > _BACKLOG_BYTES:
                self._changed.wait()
            self._check_open()
            call["id"] = (place, self._counts[place])
            self._counts[place] += 1
            self.collector.watch(future, call["id"])
            self._unsent.append((call, size))
            self._unsent_bytes += size
            if len(self._unsent) == 1:
                self._changed.notify_all()
        if error := self.collector.error:
            self.collector.fail([call["id"]], error)
        return future

    def _check_open(self) -> None:
        if self._is_closing:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if error := self._error or self.collector.error:
            raise BrokenExecutor(str(error)) from error

    def flush(self, timeout: float) -> bool:
        with self._changed:
            wanted = self._acknowledged + len(self._unsent)
            return self._changed.wait_for(lambda: self._acknowledged >= wanted, timeout)

    def close(self) -> None:
        """Has the job closed once the calls so far are sent."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()

    def cancel(self) -> None:
        """Stops running calls too. Should the master be away, the client's silence will do that."""
        self.close()
        with suppress(AllotError):
            self._transport.call("POST", f"{self._path}/cancel")

    def finish(self, wait: bool) -> None:
        """Closes it, and waits for its calls. Without `wait` a detached one is still sent whole."""
        self.close()
        if wait or self._detach:
            self._closed.wait()
        if wait and threading.current_thread() is not self.collector.thread:
            self.collector.thread.join()

    def _send(self) -> None:
        with self._transport.line() as line:
            try:
                self._send_calls(line)
                self.collector.expect_no_more()
                line.post(f"{self._path}/close", {})
            except Exception as error:
                with self._changed:
                    self._error, lost = error, [call["id"] for call, _ in self._unsent]
                    self._acknowledge(len(lost))
                self.collector.expect_no_more()
                self.collector.fail(lost, error)
            self._closed.set()
            with suppress(AllotError):
                while not self._rest(self.collector.done.wait, self._pulse_s):
                    self._pulse(line)
        _unfinished.discard(self)

    def _send_calls(self, line: Line) -> None:
        while True:
            batch, room = [], _BATCH_BYTES
            with self._changed:
                pulse_at = time.monotonic() + self._pulse_s
                while not self._unsent and not self._is_closing and (left := pulse_at - time.monotonic()) > 0:
                    self._rest(self._changed.wait, left)
                if self._is_closing and not self._unsent:
                    return
                for call, size in self._unsent:
                    batch.append(call)
                    if (room := room - size) <= 0:
                        break
            if batch:
                line.post(f"{self._path}/calls", {"calls": batch})
                with self._changed:
                    self._acknowledge(len(batch))
            else:
                self._pulse(line)

    def _rest(self, wait: Callable[[float], bool], seconds: float) -> bool:
        """Waits, and says so if this thread was then kept from running for longer than the master waits for it."""
        start, woken = time.monotonic(), wait(seconds)
        if (silence := time.monotonic() - start) > self._abandon_s:
            cause = f"this program was suspended, or held the interpreter's lock, for {silence:.0f} seconds"
            fate = "closed" if self._detach else "cancelled"
            _log.warning("job %s is %s: %s; raise abandon_after", self.collector.job, fate, cause)
        return woken

    def _acknowledge(self, count: int) -> None:
        self._unsent_bytes -= sum(self._unsent.popleft()[1] for _ in range(count))
        self._acknowledged += count
        self._changed.notify_all()

    def _pulse(self, line: Line) -> None:
        """The collecting thread cannot be relied on for this, since it runs the futures' callbacks."""
        line.post(f"{self._path}/results", {"known": [EVERY_CALL] * len(self._counts)})


@atexit.register
def _finish_all() -> None:
    """A program ends only once its calls have, as with any executor, unless it has detached or was interrupted."""
    is_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for job in [job for job in list(_unfinished) if job._pid == os.getpid()]:
        try:
            if job._detach or not is_interrupted:
                job.finish(wait=not job._detach)
        except KeyboardInterrupt:
            is_interrupted = True
        if is_interrupted and not job._detach:
            job.cancel()

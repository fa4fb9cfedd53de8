"""The futures of a job's calls, and the thread that resolves them."""

import pickle
import threading
import time
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import count, groupby
from typing import Any, TypeAlias, TypeVar
from weakref import WeakSet

from .errors import AllotError, CallFailed
from .files import Files
from .packing import Packed, Packer, Remote, exception_of
from .transport import Transport

T = TypeVar("T")
CallId: TypeAlias = tuple[int, int]
"""A group's place in its job, and an index."""

EVERY_CALL = [[0, 2**32 - 1]]
_POLL_S = 10
# How long a cancel waits to learn whether a call had started.
_CANCEL_PATIENCE_S = 5
_CANCEL_PAUSE_S = 0.005
_RANGES_PER_REQUEST = 1000
_serials = count()


class CallFuture(Future[T], Remote):
    """Whether it runs, and so whether it can be cancelled, only the master knows, so those two methods ask it."""

    def __init__(self, collector: "Collector", parents: Sequence["CallFuture[Any]"] = ()) -> None:
        super().__init__()
        self._collector, self._parents = collector, parents
        self._id: CallId | None = None
        self._serial, self._is_awaited = next(_serials), False

    def result(self, timeout: float | None = None) -> T:
        start, value = time.monotonic(), super().result(timeout)
        if not isinstance(value, _Download):
            return value
        downloaded: T = value.get(None if timeout is None else start + timeout - time.monotonic())
        return downloaded

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        if not self._is_awaited:
            self._is_awaited = True
            super().add_done_callback(_download)
        super().add_done_callback(fn)

    def running(self) -> bool:
        return not self.done() and any(state == "running" for _, state in self._collector.states([self]))

    def cancel(self) -> bool:
        self._collector.withdraw([self])
        return self.cancelled()

    def _packed(self, job: int) -> Packed | None:
        return Packed((self._id, ()), {self._id: self}) if self._id and job == self._collector.job else None

    def _fetch(self) -> T:
        return self.result()


class _Download:
    """A large result, which stays on the cluster until it is asked for."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load, self._lock = load, threading.Lock()
        self._value: Future[Any] | None = None

    def get(self, timeout: float | None = None) -> Any:
        """Past the timeout the download goes on. One that has failed is tried again."""
        with self._lock:
            if not self._value or (self._value.done() and self._value.exception() is not None):
                self._value = Future()
                threading.Thread(target=self._run, args=[self._value], daemon=True).start()
            value = self._value
        return value.result(timeout)

    def _run(self, value: Future[Any]) -> None:
        try:
            value.set_result(self._load())
        except BaseException as error:
            value.set_exception(error)


class _Ranges:
    """A set of indices."""

    def __init__(self) -> None:
        self.ends: dict[int, int] = {}
        self._starts: dict[int, int] = {}

    def add(self, index: int) -> None:
        start, end = self._starts.pop(index, index), self.ends.pop(index + 1, index + 1)
        self.ends[start], self._starts[end] = end, start


class Collector:
    """Whoever takes a future out of `pending` resolves it."""

    def __init__(self, transport: Transport, job: int, account: str | None = None) -> None:
        self.transport, self.job, self.packer = transport, job, Packer(Files(transport, account), job)
        self.groups: list[str] = []
        self.pending: dict[CallId, CallFuture[Any]] = {}
        self.downloads = WeakSet[_Download]()
        """The large results that futures still stand for."""
        self.flush: Callable[[float], bool] = lambda _: True
        """Waits up to so many seconds until the master has all calls, and says whether it has."""
        self.error: BaseException | None = None
        self._known: defaultdict[int, _Ranges] = defaultdict(_Ranges)
        self._skipped: list[CallFuture[Any]] = []
        self._expects_more = True
        self.done = threading.Event()
        self.thread = threading.Thread(target=self._collect, name=f"allot-results-{job}", daemon=True)

    def watch(self, future: CallFuture[Any], id: CallId) -> None:
        future._id, self.pending[id] = id, future

    def expect_no_more(self) -> None:
        self._expects_more = False

    def fail(self, ids: Iterable[CallId], error: BaseException) -> None:
        for id in list(ids):
            if future := self.pending.pop(id, None):
                future.set_exception(error)

    def _collect(self) -> None:
        try:
            with self.transport.line() as line:
                while self._expects_more or self.pending:
                    line.follow(f"jobs/{self.job}/results", self._question, self._take_page)
        except BaseException as error:
            self.error = error
            self.fail(self.pending, error)
        self.done.set()

    def _question(self) -> object:
        places = range(max(self._known, default=-1) + 1)
        return {"known": [list(self._known[place].ends.items()) for place in places], "timeout": _POLL_S}

    def _take_page(self, page: dict[str, Any]) -> bool:
        """Says whether that was the last that is wanted."""
        for call in page["calls"]:
            self._take(call)
        # In the order of their submits, so that a failure goes all the way down at once.
        self._skipped.sort(key=lambda future: future._serial)
        self._skipped = [future for future in self._skipped if not self._skip(future)]
        if page["complete"]:
            raise CallFailed(f"job {self.job} has ended, and takes no more calls")
        return not (self._expects_more or self.pending)

    def _take(self, call: dict[str, Any]) -> None:
        id, state = tuple(call["id"]), call["state"]
        self._known[id[0]].add(id[1])
        if state == "skipped":
            self._skipped += [future] if (future := self.pending.get(id)) else []
        elif future := self.pending.pop(id, None):
            future._parents = ()
            if state == "cancelled":
                return _set_cancelled(future)
            try:
                outcome = self._outcome(
                    call.get("value", {}), None if state == "succeeded" else call.get("message", state)
                )
                # A callback, such as asyncio's, expects `result` neither to wait nor to fail.
                outcome = outcome.get() if isinstance(outcome, _Download) and future._is_awaited else outcome
            except Exception as error:
                return future.set_exception(error)
            future.set_result(outcome) if state == "succeeded" else future.set_exception(outcome)

    def _outcome(self, value: dict[str, Any], failure: str | None) -> Any:
        if content := value.get("content"):
            download = _Download(lambda: self.packer.download(content))
            if failure is not None:
                return exception_of(download.get(), failure)
            self.downloads.add(download)
            return download
        if not value.get("bytes"):
            return CallFailed(f"the call failed: {failure}")
        loaded = pickle.loads(b64decode(value["bytes"]))
        return loaded if failure is None else exception_of(loaded, failure)

    def _skip(self, future: CallFuture[Any]) -> bool:
        """Gives a call the fate of the one whose result it lacks. Says whether that is known yet."""
        ended = [parent for parent in future._parents if parent.done()]
        cause = next((parent for parent in ended if parent.cancelled() or parent.exception() is not None), None)
        if cause is None and len(ended) < len(future._parents):
            return False
        if future._id and self.pending.pop(future._id, None):
            if cause and cause.cancelled():
                _set_cancelled(future)
            else:
                unknown = CallFailed("it did not run, because a call whose result it takes did not succeed")
                future.set_exception(cause.exception() if cause else unknown)
        return True

    def states(self, futures: Iterable[CallFuture[Any]]) -> Iterator[tuple[CallId, str]]:
        """Those of the calls that the master has, unless it is away."""
        try:
            if self.flush(_CANCEL_PATIENCE_S):
                for place, selection in self._selections(futures):
                    for task in self.transport.items(f"jobs/{self.job}/tasks", selection):
                        yield (place, task["index"]), task["state"]
        except AllotError:
            return

    def withdraw(self, futures: Iterable[CallFuture[Any]]) -> None:
        """Cancels those that have not started. While the master is away none is."""
        deadline, left = time.monotonic() + _CANCEL_PATIENCE_S, [future for future in futures if not future.done()]
        while left and self.flush(_CANCEL_PATIENCE_S):
            try:
                for _, selection in self._selections(left):
                    self.transport.call("POST", f"jobs/{self.job}/withdraw", body=selection)
            except AllotError:
                return
            states = dict(self.states(left))
            for future in left:
                if future._id and states.get(future._id) == "cancelled":
                    # The collecting thread may have got there first, and not have said so yet.
                    _set_cancelled(future) if self.pending.pop(future._id, None) else Future.cancel(future)
            left = [future for future in left if future._id and states.get(future._id) in ("waiting", "blocked")]
            if left and time.monotonic() > deadline:
                return
            time.sleep(_CANCEL_PAUSE_S if left else 0)

    def _selections(self, futures: Iterable[CallFuture[Any]]) -> Iterator[tuple[int, dict[str, str]]]:
        for place, ids in groupby(sorted(future._id for future in futures if future._id), lambda id: id[0]):
            ranges = _Ranges()
            for _, index in ids:
                ranges.add(index)
            texts = [f"{start}-{end - 1}" for start, end in ranges.ends.items()]
            for at in range(0, len(texts), _RANGES_PER_REQUEST):
                yield place, {"group": self.groups[place], "tasks": ",".join(texts[at : at + _RANGES_PER_REQUEST])}


def _download(future: Future[Any]) -> None:
    """For a first callback that came too late for the collector to do this."""
    if not future.cancelled() and future.exception() is None:
        try:
            future.result()
        except Exception as error:
            future._exception = error


def _set_cancelled(future: Future[Any]) -> None:
    Future.cancel(future)
    # This is what wakes `wait` and `as_completed`.
    future.set_running_or_notify_cancel()


def collect(transport: Transport, job: int) -> list[Future[Any]]:
    """Futures for the calls that a job has now, group by group."""
    collector, futures = Collector(transport, job), list[Future[Any]]()
    groups = transport.call("GET", f"jobs/{job}").get("groups", ())
    # This fails unless it is a job of calls that the token may read.
    transport.call("POST", f"jobs/{job}/results", body={"known": [EVERY_CALL] * len(groups)})
    for place, group in enumerate(groups):
        collector.groups.append(group["name"])
        for index in range(sum(group["tasks"].values())):
            futures.append(future := CallFuture[Any](collector))
            collector.watch(future, (place, index))
    collector.expect_no_more()
    collector.thread.start()
    return futures

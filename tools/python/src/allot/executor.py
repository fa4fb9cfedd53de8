"""Running Python functions on the cluster, behind the interface of `concurrent.futures`."""

import concurrent.futures
import copy
import inspect
import json
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from datetime import timedelta
from functools import cache, partial
from itertools import chain, islice
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack

from . import runner
from .client import Client
from .errors import BadInput
from .files import Files
from .futures import CallFuture
from .job import Job, Path, TaskOptions
from .local_cluster import LocalCluster
from .open_job import OpenJob
from .packing import Packed, Shared
from .submitted import SubmittedJob
from .times import When

T = TypeVar("T")

_BOOT = "import os; exec(os.environ.pop('ALLOT_RUNNER'))"
# A function of a map that is larger than this is a file, rather than part of each call.
_MAPPED_INLINE_BYTES = 2 << 10


class CallOptions(TaskOptions, total=False):
    """`python` names the interpreter on the workers. The others are the keys of a group in a job file."""

    python: Path
    scratch: bool
    stdout: str
    stderr: str


class Executor(concurrent.futures.Executor):
    """Makes each call a task of one job, which stays open until `shutdown`.

    `cluster` is a `Client` or a `LocalCluster`; by default the master is found as `Client` finds it. Once this
    program has been silent for `abandon_after` seconds the job is cancelled, or with `detach` only closed.
    """

    job: SubmittedJob
    _sent: dict[str, Any] | None = None

    def __init__(
        self,
        cluster: Client | LocalCluster | None = None,
        *,
        name: str | None = None,
        account: str | None = None,
        priority: int = 0,
        hold: bool = False,
        begin: When | None = None,
        notify: str | Sequence[str] = (),
        detach: bool = False,
        abandon_after: float | timedelta = 60,
        **options: Unpack[CallOptions],
    ) -> None:
        client = cluster.client if isinstance(cluster, LocalCluster) else cluster or Client()
        if not isinstance(client, Client):
            raise BadInput(f"{cluster!r} is no Client or LocalCluster; to cap the calls that run, give max_parallel=")
        seconds = abandon_after.total_seconds() if isinstance(abandon_after, timedelta) else float(abandon_after)
        name = name or os.path.basename(getattr(sys.modules["__main__"], "__file__", "python"))
        job = Job(name, account=account, priority=priority, hold=hold, begin=begin, notify=notify).to_dict()
        self._files, self._options, self._detach = Files(client._transport, account), options, detach
        group = self._group(options)
        job |= {"detach": detach, "abandon_after": seconds, "groups": [group]}
        self.job = client._submit(job)
        self._open = OpenJob(client._transport, self.job.id, account, detach, seconds)
        self._place = self._open.note_group("calls")
        self._places = {json.dumps(group, sort_keys=True): self._place}
        # The executor that this one is a view of. It is kept alive, because its end closes the job.
        self._owner: Executor | None = None
        self._is_shut = False
        if isinstance(cluster, LocalCluster):
            cluster._jobs.append(self._open)
        weakref.finalize(self, self._open.close).atexit = False

    def _group(self, options: CallOptions) -> dict[str, Any]:
        if unknown := options.keys() - CallOptions.__optional_keys__:
            known = "max_parallel" if "max_workers" in unknown else ", ".join(CallOptions.__annotations__)
            raise BadInput(f"calls have no option {min(unknown)!r}; they take {known}")
        keys: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        send, is_contained = keys.pop("send", ()), "image" in keys
        paths = [send] if isinstance(send, str | os.PathLike) else list(send)
        # With the same interpreter and folder, a runner finds the modules that this program does.
        is_alike = not (paths or is_contained or "python" in keys)
        python = keys.pop("python", "python3" if is_contained else sys.executable)
        if not (paths or keys.get("scratch")):
            keys["cwd"] = os.path.abspath(keys.get("cwd", "."))
        path = [os.path.abspath(path) for path in sys.path] if is_alike else _import_folders(paths)
        program = f"{_runner_source()}\nmain({sys.version_info[:2]!a}, {path!a})\n"
        keys["env"] = {**keys.get("env", {}), "ALLOT_RUNNER": program}
        job = Job()
        job.group("calls", [python, "-u", "-c", _BOOT], **{"locality_wait": 0, **keys})
        group: dict[str, Any] = job.to_dict()["groups"][0]
        self._sent = self._sent or (self._files.send(paths) if paths else None)
        return {**group, "calls": True, **(self._sent or {})}

    def options(self, **options: Unpack[CallOptions]) -> Self:
        """An executor for the same job, whose calls have these options in place of this one's."""
        view = copy.copy(self)
        view._options, view._owner = self._options | options, self._owner or self
        # Files are sent as they are now only if they are named again.
        view._sent = None if "send" in options else self._sent
        group = view._group(view._options)
        if (key := json.dumps(group, sort_keys=True, default=repr)) not in self._places:
            self._places[key] = self._open.add_group(group)
        view._place = self._places[key]
        return view

    def put(self, value: object) -> Shared:
        """Pickles and sends a value now. What this gives stands for it in any number of calls, at no further cost."""
        return Shared(self.job.id, self._open.collector.packer.pack(value, _MAPPED_INLINE_BYTES))

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """The function and its arguments are pickled at once. A future among them stands for its result."""
        return self._submit(_name(fn), partial(self._open.collector.packer.pack_function, fn), args, kwargs)

    def _submit(
        self, name: str, pack: Callable[[], Packed], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Future[Any]:
        if self._is_shut:
            raise RuntimeError("cannot schedule new futures after shutdown")
        try:
            function, arguments = pack(), self._open.collector.packer.pack_arguments(args, kwargs)
        except Exception as error:
            future = CallFuture[Any](self._open.collector)
            future.set_exception(error)
            return future
        return self._open.add_call(self._place, name, function, arguments)

    def map(
        self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[T]:
        """With `chunksize`, one call takes that many items."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        deadline, items = None if timeout is None else time.monotonic() + timeout, zip(*iterables, strict=False)
        if chunksize == 1:
            function: Callable[..., Any] = fn
            calls: Iterable[tuple[Any, ...]] = items
        else:
            function, calls = _for_chunks(fn), zip(iter(lambda: tuple(islice(items, chunksize)), ()))
        name, packed = _name(fn), self._open.collector.packer.pack(function, _MAPPED_INLINE_BYTES)
        results = self._in_order([self._submit(name, lambda: packed, args, {}) for args in calls], deadline)
        return results if chunksize == 1 else chain.from_iterable(results)

    def _in_order(self, futures: list[Any], deadline: float | None) -> Iterator[Any]:
        futures.reverse()
        try:
            while futures:
                result = futures[-1].result(None if deadline is None else deadline - time.monotonic())
                del futures[-1]
                yield result
        finally:
            self._open.collector.withdraw(futures)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Closes the job. For what `options` gave, it concerns only the calls with those options."""
        self._is_shut = True
        if not self._owner:
            self._open.close()
        pending = self._open.collector.pending.copy().items()
        futures = [future for (place, _), future in pending if not self._owner or place == self._place]
        if cancel_futures:
            self._open.collector.withdraw(futures)
        if not self._owner:
            self._open.finish(wait)
        elif wait:
            concurrent.futures.wait(futures)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        """Waits for the calls. Ctrl-C cancels them instead, those that run too, unless the job is detached."""
        try:
            if not isinstance(error, KeyboardInterrupt):
                return self.shutdown()
        except KeyboardInterrupt:
            self._interrupt()
            raise
        self._interrupt()

    def _interrupt(self) -> None:
        if not (self._owner or self._detach):
            self._open.cancel()


@cache
def _runner_source() -> str:
    return inspect.getsource(runner)


def _name(function: object) -> str:
    while isinstance(function, partial):
        function = function.func
    name = str(getattr(function, "__qualname__", None) or type(function).__qualname__)[-200:]
    return name if name.isprintable() else ascii(name[-50:])


def _for_chunks(function: Callable[..., T]) -> Callable[[Iterable[Any]], list[T]]:
    """It is made here so that it is pickled by value: a runner may not have this module."""
    return lambda chunk: [function(*args) for args in chunk]


def _import_folders(sent: Sequence[Path]) -> list[str]:
    """The folders here that modules are imported from, and that a runner gets with what is sent."""
    here = os.getcwd()
    folders = (
        os.path.relpath(path or here) for path in sys.path if os.path.commonpath([os.path.abspath(path), here]) == here
    )
    return [".", *folders] if sent else []

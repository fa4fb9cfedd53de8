"""Turning functions and arguments into bytes, and answers back into values and exceptions."""

import hashlib
import io
import marshal
import pickle
import sys
from collections.abc import Iterator
from functools import lru_cache
from operator import is_
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cloudpickle

from . import runner
from .errors import CallFailed, RemoteTraceback
from .files import Content, Files

# An array of this size is a file of its own, so that it is sent once whatever it is part of.
_BUFFER_BYTES = 256 << 10
_MAX_BUFFERS = 1000
_NUMBERS = (NoneType, bool, float, int)
_IMMUTABLE = (*_NUMBERS, CodeType, bytes, str)


class Packed(NamedTuple):
    """An object as a runner loads it."""

    packet: tuple[object, tuple[object, ...]]
    """Its pickle or the key of that, and the keys of its buffers."""
    parts: dict[object, Any]
    """What all the keys in it stand for: content, or a future."""


class Remote:
    """What is on the cluster already. As an argument, or inside one, it stands for its value."""

    def _packed(self, job: int) -> Packed | None:
        """How a call of this job gets it, if one can."""
        raise NotImplementedError

    def _fetch(self) -> Any:
        raise NotImplementedError


class Shared(Remote):
    """A value that has been pickled once, for many calls."""

    def __init__(self, job: int, packed: Packed) -> None:
        self._job, self._content = job, packed

    def _packed(self, job: int) -> Packed | None:
        return self._content if job == self._job else None

    def _fetch(self) -> Any:
        raise pickle.PicklingError("what `put` gives is for the calls of its own executor")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, job: int, value: object) -> None:
        file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()

        def is_inline(buffer: pickle.PickleBuffer) -> bool:
            if memoryview(buffer).nbytes < _BUFFER_BYTES or len(buffers) == _MAX_BUFFERS:
                return True
            buffers.append(buffer)
            return False

        super().__init__(file, 5, is_inline)
        self.job, self.buffers, self.parts = job, buffers, dict[object, Any]()
        self.dump(value)
        self.body = file.getvalue()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):
            # cloudpickle leaves out the file, which a traceback needs.
            return marshal.loads, (marshal.dumps(value),)
        if not isinstance(value, Remote):
            return super().reducer_override(value)
        if (packed := value._packed(self.job)) is None:
            return next, (iter([value._fetch()]),)
        self.parts |= packed.parts
        return runner.load, (packed.packet,)


class Packer:
    """Packs for the calls of one job, and unpacks what they give."""

    def __init__(self, files: Files, job: int) -> None:
        self._files, self._job, self._attached = files, job, set[object]()
        self._functions = WeakKeyDictionary[FunctionType, tuple[tuple[object, ...], Packed]]()

    def pack(self, value: object, inline: int = runner.INLINE_BYTES) -> Packed:
        return self._store(_Pickler(self._job, value), inline)

    def pack_function(self, function: object) -> Packed:
        """A function that holds nothing mutable is pickled again only when one of its names means something else."""
        if type(function) is not FunctionType or function.__closure__ or function.__kwdefaults__ or vars(function):
            return self.pack(function)
        if cloudpickle.list_registry_pickle_by_value():
            return self.pack(function)
        names, scope = _names(function.__code__), function.__globals__
        state = (function.__code__, *(function.__defaults__ or ()), *[scope.get(name) for name in names])
        known = self._functions.get(function)
        if known and len(known[0]) == len(state) and all(map(is_, known[0], state)):
            return known[1]
        packed = self.pack(function)
        if all(type(value) in _IMMUTABLE or _is_imported(value) for value in state):
            self._functions[function] = state, packed
        return packed

    def pack_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Packed:
        """Large ones are packed one by one, so that what many calls share is the same content each time."""
        if not kwargs and len(args) < 100 and all(type(value) in _NUMBERS for value in args):
            body = pickle.dumps((args, kwargs), 5)
            if len(body) <= runner.INLINE_BYTES:
                return Packed((body, ()), {})
        whole = _Pickler(self._job, (args, kwargs))
        if len(whole.body) <= runner.INLINE_BYTES or len(args) + len(kwargs) == 1:
            return self._store(whole, runner.INLINE_BYTES)
        del whole
        apart = {id(value): Shared(self._job, self.pack(value)) for value in (*args, *kwargs.values())}
        return self.pack(([apart[id(value)] for value in args], {key: apart[id(kwargs[key])] for key in kwargs}))

    def _store(self, pickled: _Pickler, inline: int) -> Packed:
        parts = pickled.parts
        buffers = tuple(self._upload(buffer.raw(), parts) for buffer in pickled.buffers)
        return Packed(
            (pickled.body if len(pickled.body) <= inline else self._upload(pickled.body, parts), buffers), parts
        )

    def _upload(self, data: bytes | memoryview, parts: dict[object, Any]) -> str:
        content = self._files.upload(data)
        key = hashlib.sha256("".join(content["chunks"]).encode()).hexdigest()
        if key not in self._attached:
            self._files.attach(self._job, content)
            self._attached.add(key)
        parts[key] = content
        return key

    def download(self, content: Content) -> Any:
        return pickle.load(io.BufferedReader(_Pieces(self._files.download(self._job, content))))


def _is_imported(value: object) -> bool:
    """Such a module is pickled by its name."""
    return isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value


@lru_cache(1000)
def _names(code: CodeType) -> tuple[str, ...]:
    """The globals that some code may use."""
    return code.co_names + tuple(
        name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)
    )


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._piece = self._piece or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._piece))
        buffer[:count], self._piece = self._piece[:count], self._piece[count:]
        return count


def exception_of(raised: tuple[str, str, bytes], message: str) -> BaseException:
    """What a call raised, with its traceback as its cause."""
    where, traceback, pickled = raised
    error: BaseException
    try:
        error = form = pickle.loads(pickled)
        if isinstance(form, tuple):
            kind, args, attributes = form
            error = kind.__new__(kind, *args)
            error.args = args
            vars(error).update(attributes)
    except Exception as why:
        error = CallFailed(f"{message} (it cannot be rebuilt here: {why!r})")
    error.__cause__ = RemoteTraceback(f"on {where}:\n{traceback.rstrip()}")
    return error

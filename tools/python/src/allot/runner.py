"""The program that serves calls on a worker. Its text travels with the job, so it needs only cloudpickle there.

Any Python 3 must be able to start it, if only to say that it is the wrong one.
"""

import faulthandler
import io
import os
import pickle
import struct
import sys
import time
import traceback
from functools import partial
from types import FunctionType
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

INLINE_BYTES = 32 << 10
_MESSAGE_CHARACTERS = 1000
_PLAIN = (type(None), bool, float)
_LENGTH = struct.Struct("<I")
# The task, the attempt, and the length of the input, which is never a file.
_REQUEST = struct.Struct("<IIxI")
# Whether it failed, whether its value is in the file, the processor time, and the length of the message.
_ANSWER = struct.Struct("<??QI")


def load(packet: Any) -> Any:
    """In a pickle this stands for what the call is given apart. `_Unpickler` puts `_load` in its place."""
    raise pickle.UnpicklingError("only a runner can read this")


def _load(parts: Dict[Any, Any], packet: Any) -> Any:
    """`parts` are a call's, by their keys: bytes, or the path of a file."""
    body, buffers = packet
    # Making an unpickler of our own takes longer than most calls' arguments do.
    if isinstance(body, bytes) and not buffers and b"allot.runner" not in body:
        return pickle.loads(body)
    source = body if isinstance(body, bytes) else parts[body]
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        unpickler = _Unpickler(file, buffers=[_read(parts[key]) for key in buffers])
        unpickler.parts = parts
        return unpickler.load()


class _Unpickler(pickle.Unpickler):
    parts: Dict[Any, Any]

    def find_class(self, module: str, name: str) -> Any:
        is_ours = (module, name) == ("allot.runner", "load")
        return partial(_load, self.parts) if is_ours else super().find_class(module, name)


def _read(path: str) -> bytearray:
    buffer = bytearray(os.path.getsize(path))
    with open(path, "rb") as file:
        file.readinto(buffer)
    return buffer


class _Spill:
    """Keeps what is written in memory while it is small, and then in the file `value`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.bytes = b""
        self.file: Optional[io.BufferedWriter] = None

    def write(self, data: Any) -> None:
        data = data.raw() if isinstance(data, pickle.PickleBuffer) else data
        if self.file is None and len(self.bytes) + len(data) <= INLINE_BYTES:
            self.bytes += data
            return
        if self.file is None:
            self.file = open(os.path.join(self._folder, "value"), "wb")  # noqa: SIM115
            self.file.write(self.bytes)
        self.file.write(data)


class _Runner:
    def __init__(self, folder: str) -> None:
        import cloudpickle

        self._folder, self._pickler, self._dumps = folder, cloudpickle.Pickler, cloudpickle.dumps
        # A function keeps its globals from call to call, as in any pool of processes.
        self._functions: Dict[Any, Callable[..., Any]] = {}

    def call(self, request: bytes) -> Tuple[Optional[str], Optional[bytes]]:
        """What it raised, in words, and the value unless that is in the file."""
        try:
            function, args, kwargs = self._unpack(request)
            return None, self._pack(function(*args, **kwargs))
        except BaseException as error:
            if isinstance(error, ModuleNotFoundError):
                remedy = "install it there, ship it with send=, or name another interpreter with python="
                error.msg = f"{error} in {_interpreter()}; {remedy}"
                error.args = (error.msg,)
            frames = error.__traceback__ and error.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(error), error, frames))
            sys.stderr.write(text)
            message = "".join(traceback.format_exception_only(type(error), error)).strip()
            where = "node {}, task {}".format(os.environ.get("ALLOT_NODE"), os.environ["ALLOT_TASK"])
            return message, self._pack((where, text, self._portable(error)))

    def _unpack(self, request: bytes) -> Tuple[Callable[..., Any], Any, Any]:
        parts_at = _REQUEST.size + _REQUEST.unpack_from(request)[2]
        keys, packet, arguments = pickle.loads(request[_REQUEST.size : parts_at])
        parts = dict(zip(keys, self._parts(request, parts_at))) if keys else {}
        function = self._functions.get(packet) or self._load_function(parts, packet)
        args, kwargs = _load(parts, arguments)
        return function, args, kwargs

    def _load_function(self, parts: Dict[Any, Any], packet: Any) -> Any:
        function = _load(parts, packet)
        if isinstance(function, FunctionType) and not function.__closure__:
            if len(self._functions) >= 100:
                self._functions.clear()
            self._functions[packet] = function
        return function

    def _parts(self, request: bytes, at: int) -> Iterator[Any]:
        while at < len(request):
            is_file, length = struct.unpack_from("<?I", request, at)
            at += 5 + length
            item = request[at - length : at]
            yield os.path.join(self._folder, item.decode()) if is_file else item

    def _pack(self, value: Any) -> Optional[bytes]:
        if type(value) in _PLAIN or (type(value) is int and value.bit_length() < 1000):
            return pickle.dumps(value, 5)
        spill = _Spill(self._folder)
        try:
            self._pickler(spill, 5).dump(value)
        finally:
            if spill.file:
                spill.file.close()
        return None if spill.file else spill.bytes

    def _portable(self, error: BaseException) -> bytes:
        """An exception; or, since many are not rebuilt as they were, its class, arguments and attributes."""
        kind = type(error)
        for form in (error, (kind, error.args, vars(error)), (kind, (_text(error),), {})):
            try:
                pickled: bytes = self._dumps(form)
                if form is not error or str(pickle.loads(pickled)) == str(error):
                    return pickled
            except Exception:
                continue
        return b""


def _interpreter() -> str:
    return "{} on node {}".format(sys.executable, os.environ.get("ALLOT_NODE"))


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def _start(
    folder: str, version: Tuple[int, int], path: List[str]
) -> Callable[[bytes], Tuple[Optional[str], Optional[bytes]]]:
    """What answers calls. If this Python is unfit, each is told why."""
    here = _interpreter()
    if sys.version_info[:2] != version:
        problem = "{} is Python {}.{}, and cannot run the functions of Python {}.{}; name another with python="
        return lambda _: (problem.format(here, *sys.version_info[:2], *version), b"")
    sys.path[:] = dict.fromkeys(map(os.path.abspath, path + sys.path))
    try:
        return _Runner(folder).call
    except ImportError as error:
        problem = f"{error} in {here}; calls need cloudpickle there"
        return lambda _: (problem, b"")


def _frames(pipe: int) -> Iterator[bytes]:
    """A buffered file would cost each call more than this does."""
    held = b""
    while True:
        end = 4 + _LENGTH.unpack_from(held)[0] if len(held) >= 4 else 4
        if len(held) >= end:
            yield held[4:end]
            held = held[end:]
        else:
            piece = os.read(pipe, 4096)
            if not piece:
                return
            held += piece


def main(version: Tuple[int, int], path: List[str]) -> None:
    """Takes the client's version, and the folders to import from first."""
    # A call that reads its standard input must not get the next calls.
    requests = _frames(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    folder = os.fsdecode(next(requests))
    answers = os.open(os.path.join(folder, "answers"), os.O_WRONLY)
    for number, name in enumerate(("stdout", "stderr"), 1):
        if os.path.exists(os.path.join(folder, name)):
            os.dup2(os.open(os.path.join(folder, name), os.O_WRONLY), number)
    faulthandler.enable()
    call, pid, last_attempt = _start(folder, version, path), os.getpid(), 0

    for request in requests:
        request = request or bytes(_read(os.path.join(folder, "request")))
        task, attempt, _ = _REQUEST.unpack_from(request)
        os.environ["ALLOT_TASK"] = str(task)
        if attempt != last_attempt:
            os.environ["ALLOT_ATTEMPT"], last_attempt = str(attempt), attempt
        error, value = call(request)
        if os.getpid() != pid:
            # The call has forked, and only one of the two may answer.
            os._exit(0)
        message = error[:_MESSAGE_CHARACTERS].encode(errors="replace") if error else b""
        head = _ANSWER.pack(error is not None, value is None, time.process_time_ns() // 1000, len(message))
        answer = head + message + (value or b"")
        unsent = _LENGTH.pack(len(answer)) + answer
        while unsent:
            unsent = unsent[os.write(answers, unsent) :]

"""HTTP requests to the master, and its errors as exceptions."""

import json
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, TypeAlias, TypeVar
from urllib.parse import SplitResult, urlencode

from .access import Access, Location
from .errors import AllotError, BadInput, ConnectionLost, Denied, NotFound, Unavailable

Query: TypeAlias = Mapping[str, object]
T = TypeVar("T")

# The name in every master's certificate. Trust rests on the certificate itself, so addresses may change.
_CERTIFICATE_NAME = "allot"
_SILENCE_S = 120
# Less than a master gives a silent client by default, so that one that hangs is left for its standby in time.
_LINE_SILENCE_S = 20
# How long each of several masters has to say that it leads.
_GREETING_S = 3
_RETRY_PAUSE_S = 0.25
_ERRORS = {401: Denied, 403: Denied, 404: NotFound}


class Transport:
    """Makes a connection for each request, so threads may share it."""

    def __init__(self, location: Location, patience: float) -> None:
        self._location, self._patience = location, patience
        self._leader: SplitResult | None = None

    def call(self, method: str, path: str, query: Query | None = None, body: object = None, key: str = "") -> Any:
        return json.loads(self._request(method, _target(path, query), body, key)[1])

    def await_answer(self, path: str, body: object) -> Any:
        """Posts a request that may take any time."""
        return json.loads(self._request("POST", _target(path, None), body, silence=None)[1])

    def read(self, path: str, query: Query) -> bytes:
        return self._request("GET", _target(path, query))[1]

    def items(self, path: str, query: Query) -> Iterator[Any]:
        """A list, fetched a page at a time."""
        target: str | None = _target(path, query)
        while target:
            response, page = self._request("GET", target)
            yield from json.loads(page)
            link = re.match(r'<(/.*)>; rel="next"', response.getheader("Link", ""))
            target = link[1] if link else None

    def persist(self, request: Callable[[], T], deadline: float = float("inf")) -> T:
        """Repeats a request while the master is away, until patience runs out or the monotonic clock's deadline."""
        deadline = min(deadline, time.monotonic() + self._patience)
        while True:
            try:
                return request()
            except Unavailable:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_RETRY_PAUSE_S)

    def _reach(self, access: Access) -> HTTPConnection:
        """A connection to the master that leads. The one that led last is tried first."""
        if len(access.urls) == 1:
            return _connect(access, access.urls[0], _SILENCE_S)
        errors: list[Unavailable | Denied] = []
        for url in sorted(access.urls, key=lambda url: url != self._leader):
            try:
                connection = _greeted(_connect(access, url, _GREETING_S))
            except (Unavailable, Denied) as error:
                errors.append(error)
            else:
                self._leader = url
                return connection
        kind = Denied if all(isinstance(error, Denied) for error in errors) else Unavailable
        raise kind("; ".join(map(str, errors)))

    def _request(
        self, method: str, target: str, body: object = None, key: str = "", silence: float | None = _SILENCE_S
    ) -> tuple[HTTPResponse, bytes]:
        content = body if body is None or isinstance(body, bytes | memoryview) else _json(body)
        access = self._location.access()
        with closing(self._reach(access)) as connection:
            response = _ask(connection, access, method, target, content, key, silence)
            with _noting_loss(connection):
                return response, response.read()

    def line(self) -> "Line":
        return Line(self)


class Line:
    """A connection that one thread keeps, for many requests that are safe to repeat."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._kept: tuple[HTTPConnection, Access] | None = None

    def __enter__(self) -> "Line":
        return self

    def __exit__(self, *_: object) -> None:
        if self._kept:
            self._kept[0].close()
        self._kept = None

    def post(self, path: str, body: object) -> Any:
        """Gives the answer, or its last line."""
        lines: list[Any] = []
        self.follow(path, lambda: body, lines.append)
        return lines[-1]

    def follow(self, path: str, body: Callable[[], object], take: Callable[[Any], object]) -> None:
        """Shows `take` each line of an answer as it comes, until that gives something true.

        It rides out a master that is away, and asks again with a new body.
        """

        def request() -> None:
            try:
                if not self._kept or self._kept[0].sock is None:
                    access = self._transport._location.access()
                    self._kept = self._transport._reach(access), access
                response = _ask(*self._kept, "POST", f"/api/v1/{path}", _json(body()), "", _LINE_SILENCE_S)
                if any(take(json.loads(line)) for line in _lines(self._kept[0], response)):
                    self.__exit__()
            except AllotError:
                self.__exit__()
                raise

        # The master closes a connection that has been idle, and that is no cause to pause.
        with suppress(Unavailable):
            return request()
        self._transport.persist(request)


def _lines(connection: HTTPConnection, response: HTTPResponse) -> Iterator[bytes]:
    """`readline` would take a lost connection for the end of a line."""
    pieces: list[bytes] = []
    with _noting_loss(connection):
        while piece := response.read1(1 << 20):
            *ends, rest = piece.split(b"\n")
            for end in ends:
                yield b"".join([*pieces, end])
                pieces.clear()
            pieces.append(rest)
        if response.length:
            raise HTTPException("the answer was cut short")
        response.close()
    if last := b"".join(pieces):
        yield last


@contextmanager
def _noting_loss(connection: HTTPConnection) -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException) as error:
        raise ConnectionLost(f"the connection to {connection.host}:{connection.port} was lost: {error}") from error


def _json(body: object) -> str:
    try:
        return json.dumps(body)
    except TypeError as error:
        raise BadInput(f"an argument is of a type that cannot be sent: {error}") from error


def _ask(
    connection: HTTPConnection,
    access: Access,
    method: str,
    target: str,
    content: str | bytes | memoryview | None,
    key: str,
    silence: float | None,
) -> HTTPResponse:
    """Gives a successful answer, with its body unread."""
    headers: dict[str, str | bytes] = {"Authorization": f"Bearer {access.token}"}
    if content:
        headers["Content-Type"] = "application/json" if isinstance(content, str) else "application/octet-stream"
    if key:
        headers["Idempotency-Key"] = key.encode()
    with _noting_loss(connection):
        # A master that refuses a request unread may close the connection before the body is sent.
        with suppress(ConnectionError, ssl.SSLEOFError):
            connection.request(method, target, content, headers)
        connection.sock.settimeout(silence)
        response = connection.getresponse()
        if response.status < 300:
            return response
        answer = response.read()
    kind = _ERRORS.get(response.status, Unavailable if response.status >= 500 else BadInput)
    is_json = response.headers.get_content_type() == "application/json"
    raise kind(json.loads(answer)["error"]["message"] if is_json else f"HTTP status {response.status}")


def _target(path: str, query: Query | None) -> str:
    given = {name: value for name, value in (query or {}).items() if value is not None}
    return f"/api/v1/{path}?{urlencode(given)}".removesuffix("?")


def _greeted(connection: HTTPConnection) -> HTTPConnection:
    """A standby hangs up, so a request that must not be repeated is sent only after a health check."""
    try:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
    except (OSError, HTTPException) as error:
        connection.close()
        raise Unavailable(f"no master leads at {connection.host}:{connection.port}: {error}") from error
    if connection.sock is None:
        raise Unavailable(f"{connection.host}:{connection.port} hung up after a health check")
    connection.sock.settimeout(_SILENCE_S)
    return connection


def _connect(access: Access, url: SplitResult, timeout: float) -> HTTPConnection:
    address = url.netloc
    kind = HTTPConnection if url.scheme == "http" else HTTPSConnection
    connection = kind(address, timeout=timeout)
    try:
        if kind is HTTPSConnection and access.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(cadata=access.certificate)
            HTTPConnection.connect(connection)
            connection.sock = context.wrap_socket(connection.sock, server_hostname=_CERTIFICATE_NAME)
        else:
            connection.connect()
    except ssl.SSLCertVerificationError as error:
        raise Denied(f"{address} has an unknown certificate ({error.verify_message}); give its access file") from error
    except OSError as error:
        raise Unavailable(f"cannot reach the master at {address}: {error}; is `allot master` running?") from error
    return connection

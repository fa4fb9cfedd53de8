"""Finding the master: an access file, the state folder, or a URL and a token."""

import json
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from .errors import BadInput, Unavailable


@dataclass(frozen=True)
class Access:
    """All that it takes to reach a master, at whichever of its URLs it leads."""

    urls: tuple[SplitResult, ...]
    token: str = field(repr=False)
    certificate: str | None


@dataclass(frozen=True)
class Location:
    """Where to look. The file is read for each request, since a master that restarts may take another port."""

    urls: Sequence[str]
    token: str | None = field(repr=False)
    file: str | os.PathLike[str] | None
    folder: str | os.PathLike[str] | None

    def access(self) -> Access:
        given = tuple(map(_split, self.urls))
        if given and self.token and not self.file:
            return Access(given, self.token, None)
        path = self._path()
        try:
            data = json.loads(path.read_text(encoding="utf-8-sig"))
            token, certificate, masters = data["token"], data["certificate"], data["masters"]
        except FileNotFoundError:
            raise Unavailable(f"no master found: there is no {path}; start one, or give dir= or access=") from None
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise BadInput(f"{path} is not an access file: {error!r}") from None
        if given:
            return Access(given, self.token or token, certificate)
        if not (address := data.get("http")):
            raise BadInput(f"{path} has no `http` field; start the master without `--http off`, or give url=")
        url, hosts = _split(address), [master.rpartition(":")[0] for master in masters]
        # Whatever listens on this machine's loopback must not get the token of a master elsewhere.
        if url.scheme == "http" and not any(map(_is_here, hosts)):
            raise BadInput(f"the master serves {address} to its own machine only; see its --http flag, or give url=")
        # A standby has the same certificate, so the token goes to no stranger.
        standbys = [_split(f"https://{host}:{url.port or 443}") for host in hosts if url.scheme == "https"]
        return Access(tuple(dict.fromkeys([url, *standbys])), self.token or token, certificate)

    def _path(self) -> Path:
        if file := self.file or (not self.folder and os.environ.get("ALLOT_ACCESS")):
            return Path(file)
        if folder := self.folder or os.environ.get("ALLOT_DIR"):
            return Path(folder, "admin.access")
        state = Path(os.environ.get("XDG_STATE_HOME", ""))
        return (state if state.is_absolute() else Path.home() / ".local/state") / "allot/admin.access"


def _split(address: str) -> SplitResult:
    url = urlsplit(address)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise BadInput(f"{address!r} is not a URL such as https://head:5002")
    return url


def _is_here(host: str) -> bool:
    """Only an address of this machine can be bound."""
    try:
        socket.create_server((host.strip("[]"), 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError:
        return False
    return True

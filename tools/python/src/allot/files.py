"""Uploading and downloading content: bytes of any size, as chunks that are named by their SHA-256."""

import hashlib
import io
import json
import os
import uuid
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypedDict

from .choosing import PLACEHOLDER, Entry, choose, fillings, plain_name, stranded
from .errors import BadInput
from .transport import Transport
from .views import File

_CHUNK_BYTES = 4 << 20
# Smaller files share chunks.
_SMALL_BYTES = 256 << 10
_BATCH = 8


class Content(TypedDict):
    """These chunks, one after another."""

    size: int
    chunks: list[str]


class _Upload:
    """Its chunks are durable after `flush`."""

    def __init__(self, transport: Transport, account: str | None) -> None:
        self._transport, self._query = transport, {"account": account}
        self._batch: dict[str, bytes | memoryview] = {}

    def add_chunk(self, chunk: bytes | memoryview) -> str:
        name = hashlib.sha256(chunk).hexdigest()
        self._batch[name] = chunk
        if len(self._batch) == _BATCH:
            self.flush()
        return name

    def add(self, source: bytes | memoryview | BinaryIO) -> Content:
        pieces: Iterable[bytes | memoryview]
        if isinstance(source, bytes | bytearray | memoryview):
            whole = memoryview(source).cast("B")
            pieces = (whole[start : start + _CHUNK_BYTES] for start in range(0, len(whole), _CHUNK_BYTES))
        else:
            pieces = iter(partial(source.read, _CHUNK_BYTES), b"")
        added = [(len(piece), self.add_chunk(piece)) for piece in pieces]
        return {"size": sum(size for size, _ in added), "chunks": [name for _, name in added]}

    def add_files(self, root: Path, entries: list[Entry]) -> Content:
        """Gives their listing."""
        pack, packed = io.BytesIO(), list[Entry]()

        def end_pack() -> None:
            chunks = self.add(pack.getvalue())["chunks"]
            while packed:
                packed.pop()["chunks"] = chunks
            pack.truncate(pack.seek(0))

        for entry in (entry for entry in entries if "executable" in entry):
            with (root / entry["path"]).open("rb") as file:
                head = file.read(_SMALL_BYTES)
                if len(head) == _SMALL_BYTES:
                    file.seek(0)
                    entry.update(self.add(file))
                elif head:
                    entry.update(offset=pack.tell(), size=pack.write(head))
                    packed.append(entry)
                    # Names decide where a pack ends, so that a change to one file leaves the other packs as they were.
                    ends_pack = hashlib.sha256(os.fsencode(entry["path"])).digest()[0] == 0
                    if ends_pack or pack.tell() > _CHUNK_BYTES - _SMALL_BYTES:
                        end_pack()
        end_pack()
        return self.add("".join(json.dumps(entry) + "\n" for entry in entries).encode())

    def flush(self) -> None:
        def post(path: str, body: object) -> Any:
            return self._transport.persist(lambda: self._transport.call("POST", path, self._query, body))

        for name in post("chunks/missing", {"chunks": list(self._batch)})["chunks"] if self._batch else ():
            post("chunks", self._batch[name])
        self._batch.clear()


class Files:
    """The content of one account, which is the token's own by default. Only what the master lacks is uploaded."""

    def __init__(self, transport: Transport, account: str | None = None) -> None:
        self._transport, self._account = transport, account

    def upload(self, source: bytes | memoryview | BinaryIO) -> Content:
        """Returns once it is durable. It is deleted again unless a job comes to refer to it."""
        upload = _Upload(self._transport, self._account)
        content = upload.add(source)
        upload.flush()
        return content

    def send(
        self,
        paths: Iterable[str | os.PathLike[str]],
        root: str | os.PathLike[str] = ".",
        values: Sequence[Mapping[str, str]] | None = None,
    ) -> dict[str, Any]:
        """Uploads paths within `root`, and gives a group's keys for them.

        With `values`, those of each task that are known here, the paths may hold placeholders.
        """
        send, folder = [plain_name(path) or "." for path in paths], Path(root)
        varying = {path for path in send if values and PLACEHOLDER.search(path)}
        own = {path for template in varying for path in fillings(folder, template, values or ())}
        listed = {"shared": {plain_name(path) for path in send if path not in varying}, "own": own}
        upload = _Upload(self._transport, self._account)
        try:
            chosen = {key: choose(folder, names) for key, names in listed.items() if names}
            if links := list(stranded(folder, [entry for entries in chosen.values() for entry in entries])):
                warnings.warn(f"these links lead to what is not sent: {', '.join(links[:5])}", stacklevel=2)
            sent = {key: upload.add_files(folder, entries) for key, entries in chosen.items()}
        except (OSError, UnicodeError) as error:
            raise BadInput(f"cannot send the files: {error}") from error
        upload.flush()
        return {"send": send, "sent": sent}

    def attach(self, job: int, *contents: Content) -> None:
        """Makes a job refer to content that was uploaded."""
        self._transport.persist(
            lambda: self._transport.call("POST", f"jobs/{job}/content", body={"contents": contents})
        )

    def download(self, job: int, content: Content) -> Iterator[bytes]:
        """Content that a job refers to, in pieces."""
        return (self._chunk(job, name) for name in content["chunks"])

    def read(self, job: int, file: File, last: dict[str, bytes] | None = None) -> Iterator[bytes]:
        """A file in pieces. `last` keeps a chunk for the next file, which may share it."""
        start, left, last = file.offset, file.size, {} if last is None else last
        for name in file.chunks:
            chunk = last.get(name) or self._chunk(job, name)
            last.clear()
            last[name], piece = chunk, chunk[start : start + left]
            start, left = 0, left - len(piece)
            yield piece

    def save(self, job: int, files: Iterable[File], folder: Path) -> list[Path]:
        """Writes each file whole or not at all, and never through a link."""
        saved, last = [], dict[str, bytes]()
        folder.mkdir(parents=True, exist_ok=True)
        for file in sorted(files, key=lambda file: (file.chunks[:1], file.offset)):
            path = folder
            for part in plain_name(file.unique_path).split("/"):
                if path != folder and path.is_symlink():
                    raise BadInput(f"cannot write {file.unique_path}: {path} is a link, not a folder")
                path.mkdir(exist_ok=True)
                path /= part
            draft = path.with_name(f".allot-part-{uuid.uuid4().hex}")
            try:
                if file.link:
                    draft.symlink_to(file.link)
                else:
                    draft.touch(0o777 if file.executable else 0o666)
                    with draft.open("wb") as written:
                        if path.is_file() and not path.is_symlink():
                            draft.chmod(path.stat().st_mode & 0o777 | (0o100 if file.executable else 0))
                        written.writelines(self.read(job, file, last))
                saved.append(draft.replace(path))
            finally:
                draft.unlink(missing_ok=True)
        return sorted(saved)

    def _chunk(self, job: int, name: str) -> bytes:
        return self._transport.persist(lambda: self._transport.read(f"jobs/{job}/chunks/{name}", {}))

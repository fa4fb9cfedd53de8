"""Building a job out of groups, and the job file that it becomes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from .errors import BadInput
from .selectors import Selector, selector_texts
from .submitted import SubmittedJob
from .tables import Rows, table_keys
from .times import Duration, When, when_text


@dataclass(frozen=True, eq=False)
class Group:
    """A group of like tasks, for later groups of its job to refer to."""

    name: str


Path: TypeAlias = str | os.PathLike[str]
Upstream: TypeAlias = Group | SubmittedJob | int


class TaskOptions(TypedDict, total=False):
    """The keys of a group that calls take too."""

    cpus: float | str
    mem: int | str
    max_mem: int | str
    gpus: float
    where: Selector
    prefer: Selector
    limit: str | Sequence[str]
    max_parallel: int
    max_per_node: int
    provision: Mapping[str, str]
    setup: str
    locality_wait: Duration
    retries: int
    time_limit: Duration
    signal: str | int
    grace: Duration
    max_failures: int
    send: Path | Sequence[Path]
    cwd: Path
    image: Path
    env: Mapping[str, str]


class GroupOptions(TaskOptions, total=False):
    """The keys of a group in a job file."""

    array: str | range
    frames: str | range
    chunk: int
    lines: Iterable[str]
    null: bool
    rows: Rows
    grid: Mapping[str, Iterable[object]]
    sleep: Duration
    nodes: int
    same: str
    launch: Literal["all", "first"]
    after: Upstream | Sequence[Upstream]
    after_each: Upstream | Sequence[Upstream]
    after_any: Upstream | Sequence[Upstream]
    after_failure: Upstream | Sequence[Upstream]
    after_start: Upstream | Sequence[Upstream]
    either: bool
    near: Upstream
    near_each: Upstream
    fetch: str | Sequence[str]
    take: bool
    stdout: Path
    stderr: Path
    no_expand: bool
    with_access: bool


class Job:
    """A job that has yet to be submitted."""

    def __init__(
        self,
        name: str | None = None,
        *,
        account: str | None = None,
        priority: int = 0,
        hold: bool = False,
        begin: When | None = None,
        notify: str | Sequence[str] = (),
        notes: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.account, self.priority = name, account, priority
        self.hold, self.begin, self.notify = hold, begin, notify
        self.notes = dict(notes or {})
        self._groups: dict[Group, dict[str, Any]] = {}

    def group(self, name: str, command: Sequence[Path | int] = (), **options: Unpack[GroupOptions]) -> Group:
        """Adds a group whose tasks run `command`, with no shell. Placeholders such as `{task}` are replaced."""
        if not _is_collection(command):
            raise BadInput(f"give the command as a list, such as {['sh', '-c', command]!r}")
        if name.isdecimal():
            raise BadInput(f"a group named {name!r} would be taken for the job with that id; add a letter")
        keys = {key: self._value(key, value) for key, value in options.items() if value is not None and key != "rows"}
        if (rows := options.get("rows")) is not None:
            keys |= table_keys(rows)
        group = Group(name)
        self._groups[group] = {"name": name, "command": [_plain(word) for word in command], **keys}
        return group

    def to_dict(self) -> dict[str, Any]:
        """Its job file, which `allot submit --file` also takes once it is written as JSON."""
        groups = list(self._groups.values())
        arranged = {"hold": self.hold, "begin": when_text(self.begin), "notify": self.notify, "notes": self.notes}
        given = {key: value for key, value in arranged.items() if value}
        return {"name": self.name, "account": self.account, "priority": self.priority, **given, "groups": groups}

    def _value(self, key: str, value: Any) -> Any:
        match key:
            case "where" | "prefer":
                return selector_texts(value)
            case "after" | "after_each" | "after_any" | "after_failure" | "after_start":
                return [self._reference(one) for one in (value if _is_collection(value) else [value])]
            case "near" | "near_each":
                return self._reference(value)
            case "array" | "frames" if isinstance(value, range):
                if not value:
                    raise BadInput(f"{key}={value!r} is empty, so there is nothing to run")
                return f"{value[0]}-{value[-1]}{':' if key == 'array' else 'x'}{value.step}"
            case "send":
                return [_plain(path) for path in (value if _is_collection(value) else [value])]
            case "lines":
                if not _is_collection(value):
                    raise BadInput("give the lines as a list, such as text.splitlines()")
                return [_plain(line) for line in value]
            case "grid":
                if not isinstance(value, Mapping) or not all(map(_is_collection, value.values())):
                    raise BadInput('give each name in the grid a list, as in {"seed": [1, 2]}')
                # A list of objects keeps the names in their order.
                return [{name: [str(one) for one in values]} for name, values in value.items()]
            case _:
                return _plain(value)

    def _reference(self, upstream: Upstream) -> str | int:
        if isinstance(upstream, SubmittedJob):
            return upstream.id
        if not isinstance(upstream, Group):
            return upstream
        if upstream not in self._groups:
            raise BadInput(f"group {upstream.name!r} belongs to another job; submit that one, and refer to it")
        return upstream.name


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _plain(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value

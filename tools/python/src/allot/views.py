"""What the master tells of jobs, tasks, nodes and accounts. Amounts are in bytes, cores and core-seconds."""

from dataclasses import astuple, dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias, get_args, get_origin

JobState: TypeAlias = Literal["waiting", "running", "paused", "succeeded", "failed", "cancelled"]
TaskState: TypeAlias = Literal["blocked", "waiting", "running", "succeeded", "failed", "cancelled", "skipped", "waived"]


@dataclass(frozen=True)
class _View:
    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Reads the API's form, leaving out the fields that a newer master adds or an older one lacks."""
        return cls(**{one.name: _read(one.type, data[one.name]) for one in fields(cls) if one.name in data})


@dataclass(frozen=True)
class Counts(_View):
    """How many tasks are in each state."""

    blocked: int
    waiting: int
    running: int
    succeeded: int
    failed: int
    cancelled: int
    skipped: int
    waived: int

    @property
    def total(self) -> int:
        return sum(astuple(self))

    @property
    def ended(self) -> int:
        return self.total - self.blocked - self.waiting - self.running


@dataclass(frozen=True)
class JobStatus(_View):
    """A job, as it stood at one moment."""

    id: int
    name: str
    account: str
    state: JobState
    priority: int
    submitted_at: datetime
    submitted_by: str
    finished_at: datetime | None
    tasks: Counts

    @property
    def finished(self) -> bool:
        return self.state in ("succeeded", "failed", "cancelled")

    @property
    def succeeded(self) -> bool:
        return self.state == "succeeded"


@dataclass(frozen=True)
class Attempt(_View):
    """One run of a task. `level` is None at the free level, `outcome` while it runs, and `phase` after."""

    number: int
    node: str
    level: int | None
    started_at: datetime
    ended_at: datetime | None
    outcome: str | None
    exit_code: int | None
    signal: int | None
    message: str | None
    phase: str | None = None
    peak_mem: int | None = None
    cpu_seconds: float | None = None
    stdout_file: str | None = None
    stderr_file: str | None = None
    nodes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Task(_View):
    """One task, with its attempts oldest first."""

    group: str
    index: int
    state: TaskState
    line: str | None
    attempts: list[Attempt]
    values: dict[str, str] | None = None
    frames: str | None = None


@dataclass(frozen=True)
class Completed(_View):
    """A program that has run inside a task. Its exit code is 127 if it could not be started, and `message` says why."""

    exit_code: int | None
    signal: int | None
    message: str | None
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Reason(_View):
    """Why some tasks of a group are not running."""

    group: str
    tasks: int
    reason: str
    detail: str


@dataclass(frozen=True)
class Node(_View):
    """A node: what it offers, what is booked, and its measured CPU use in percent."""

    name: str
    state: Literal["up", "draining", "unreachable", "gone"]
    cpus: float
    cpus_used: float
    mem: int
    mem_used: int
    gpus: float
    gpus_used: float
    cpu_usage: float
    running: int
    labels: dict[str, str]
    version: str | None = None
    drain_reason: str | None = None
    drained: bool = False
    flagged: bool = False
    mem_usage: int = 0
    provisioned: dict[str, str] = field(default_factory=dict)
    address: str | None = None


@dataclass(frozen=True)
class Running(_View):
    """An attempt that holds room. `group` and `index` are None for a job that the token may not read."""

    job: int
    name: str
    account: str
    submitted_by: str
    group: str | None
    index: int | None
    number: int
    node: str
    started_at: datetime
    cpus: float
    mem: int
    gpus: float
    ends_by: datetime | None
    rank: int | None = None


@dataclass(frozen=True, kw_only=True)
class NodeDetail(Node):
    """A node and what runs on it. `drained_by` is None if one of those tasks has no time limit."""

    attempts: list[Running]
    drained_by: datetime | None


@dataclass(frozen=True)
class Limit(_View):
    """A licence, and the attempts that hold it."""

    name: str
    per: Literal["task", "node"]
    max: int
    used: int
    holders: list[Running]


@dataclass(frozen=True)
class PoolWorker(_View):
    """One machine of a pool."""

    name: str
    state: Literal["starting", "up", "draining", "stopping"]


@dataclass(frozen=True)
class Pool(_View):
    """Workers that are started on demand. `cpus`, `mem`, `gpus` and `labels` are those of each."""

    name: str
    cpus: float
    mem: int
    gpus: int
    labels: dict[str, str]
    min: int
    max: int
    status: str
    workers: list[PoolWorker]
    last_error: str | None
    last_error_at: datetime | None
    retry_at: datetime | None


@dataclass(frozen=True)
class Usage(_View):
    """What was used: by an account at a `level`, by a `user`, or by a `job` with its `name`."""

    account: str
    core_seconds: float
    gpu_seconds: float
    level: int | None = None
    user: str | None = None
    job: int | None = None
    name: str | None = None


@dataclass(frozen=True)
class Steered(_View):
    """What a change to several jobs did to one. `state` is from before, and `error` says why it was left alone."""

    job: int
    name: str | None
    state: JobState | None
    tasks: int | None
    error: str | None


@dataclass(frozen=True)
class Account(_View):
    """An account, with a rate and a balance per level. `level` is None at the free level."""

    name: str
    rate: list[float]
    balance: list[float]
    level: int | None
    running: int
    cpus_used: float
    cap: list[float] = field(default_factory=list)
    free: bool = True
    max_parallel: int | None = None


@dataclass(frozen=True)
class File(_View):
    """A file that a task has left. `unique_path` is `path`, or that in a folder of the task's if another has it too."""

    path: str
    unique_path: str
    size: int
    executable: bool
    link: str | None
    group: str
    index: int
    attempt: int
    rank: int | None
    chunks: list[str] = field(repr=False)
    offset: int = field(repr=False)


def _read(kind: object, value: Any) -> Any:
    if kind in (datetime, datetime | None) and value is not None:
        return datetime.fromisoformat(value)
    if get_origin(kind) is list and issubclass(item := get_args(kind)[0], _View):
        return [item.from_json(one) for one in value]
    return Counts.from_json(value) if kind is Counts else value

"""Run commands and Python functions on an Allot cluster."""

from importlib import import_module
from typing import TYPE_CHECKING

from .client import Client
from .errors import AllotError, BadInput, CallFailed, Denied, NotFound, RemoteTraceback, Unavailable
from .job import Group, Job
from .selectors import DoesNotExist, Exists, Gt, In, Lt, NotIn
from .submitted import SubmittedJob
from .views import (
    Account,
    Attempt,
    Completed,
    Counts,
    File,
    JobStatus,
    Limit,
    Node,
    NodeDetail,
    Pool,
    PoolWorker,
    Reason,
    Running,
    Steered,
    Task,
    Usage,
)

if TYPE_CHECKING:
    from .executor import Executor
    from .local_cluster import LocalCluster
else:

    def __getattr__(name: str) -> object:
        """Only calls need cloudpickle, so the rest works without it."""
        if name in ("Executor", "LocalCluster"):
            return getattr(import_module(".executor", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Account",
    "AllotError",
    "Attempt",
    "BadInput",
    "CallFailed",
    "Client",
    "Completed",
    "Counts",
    "Denied",
    "DoesNotExist",
    "Executor",
    "Exists",
    "File",
    "Group",
    "Gt",
    "In",
    "Job",
    "JobStatus",
    "Limit",
    "LocalCluster",
    "Lt",
    "Node",
    "NodeDetail",
    "NotFound",
    "NotIn",
    "Pool",
    "PoolWorker",
    "Reason",
    "RemoteTraceback",
    "Running",
    "Steered",
    "SubmittedJob",
    "Task",
    "Unavailable",
    "Usage",
]

"""Submit jobs to an Allot cluster, wait for them and read their results."""

from .client import Client
from .errors import AllotError, BadInput, Denied, NotFound, Unavailable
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
    Reason,
    Running,
    Steered,
    Task,
    Usage,
)

__all__ = [
    "Account",
    "AllotError",
    "Attempt",
    "BadInput",
    "Client",
    "Completed",
    "Counts",
    "Denied",
    "DoesNotExist",
    "Exists",
    "File",
    "Group",
    "Gt",
    "In",
    "Job",
    "JobStatus",
    "Limit",
    "Lt",
    "Node",
    "NodeDetail",
    "NotFound",
    "NotIn",
    "Reason",
    "Running",
    "Steered",
    "SubmittedJob",
    "Task",
    "Unavailable",
    "Usage",
]

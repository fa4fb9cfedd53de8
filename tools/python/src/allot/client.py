"""The way in: submitting jobs, and looking at the cluster."""

import os
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict, Unpack
from urllib.parse import quote

from .access import Location
from .errors import BadInput, ConnectionLost, NotFound
from .files import Files
from .job import Job
from .selectors import Selector, selector_texts
from .submitted import SubmittedJob
from .tables import known_values
from .times import When, when_text
from .transport import Transport
from .views import Account, JobState, JobStatus, Limit, Node, NodeDetail, Pool, Steered, Usage

_DRAIN_POLL_S = 0.5
JobRef: TypeAlias = int | str | SubmittedJob | JobStatus


class Filters(TypedDict, total=False):
    """The flags of `allot jobs`."""

    state: JobState | None
    account: str | None
    name: str | None
    user: str | None
    mine: bool
    node: str | None
    since: When | None
    until: When | None


class Client:
    """A master. With no arguments it is found as the `allot` command finds it.

    `access` is an access file, and `dir` a state folder. `url` and `token` override what the file says, and
    together need no file. `url` may list those of a master and its standbys. `patience` is how many seconds the
    master may be away during a wait or a submit.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        access: str | os.PathLike[str] | None = None,
        dir: str | os.PathLike[str] | None = None,
        patience: float = 600,
    ) -> None:
        urls = [url] if isinstance(url, str) and url else list(url or ())
        self._transport = Transport(Location(urls, token, access, dir), patience)

    def submit(self, job: Job, *, key: str | None = None) -> SubmittedJob:
        """Returns once the job is committed. A second submit with the same `key` gets the first one's job.

        The files that it sends are uploaded first, from the current folder.
        What the master warns of, such as that no node could run the job, becomes a Python warning.
        """
        body, files = job.to_dict(), Files(self._transport, job.account)
        for at, group in enumerate(body["groups"]):
            if group.get("send") and "sent" not in group:
                values = None if group.get("no_expand") else known_values(group)
                body["groups"][at] = group | files.send(group["send"], values=values)
        return self._submit(body, key)

    def _submit(self, body: dict[str, Any], key: str | None = None) -> SubmittedJob:
        send = partial(self._transport.call, "POST", "jobs", body=body, key=key or uuid.uuid4().hex)
        try:
            answer = send()
        except ConnectionLost:
            # The key makes it safe to send again a job that the master may have taken.
            answer = self._transport.persist(send)
        for warning in answer["warnings"]:
            warnings.warn(warning, stacklevel=3)
        return self.job(answer["job"])

    def job(self, id: int) -> SubmittedJob:
        """The job with this id. Nothing is asked of the master yet."""
        return SubmittedJob(self._transport, _id(id))

    def jobs(self, **filters: Unpack[Filters]) -> Iterator[JobStatus]:
        """The jobs, newest first, fetched a page at a time."""
        query = {**_filter(filters), "mine": "true" if filters.get("mine") else None}
        return map(JobStatus.from_json, self._transport.items("jobs", query))

    def steer(
        self,
        action: Literal["cancel", "pause", "resume", "retry", "signal", "requeue", "priority", "forget"],
        jobs: JobRef | Iterable[JobRef] | None = None,
        *,
        dry_run: bool = False,
        priority: int | None = None,
        signal: str | int | None = None,
        group: str | None = None,
        tasks: int | str | None = None,
        succeeded: bool = False,
        **filters: Unpack[Filters],
    ) -> list[Steered]:
        """Changes some jobs, or those that the filters match and the token may steer. One of the two is needed."""
        is_several = isinstance(jobs, Iterable) and not isinstance(jobs, str | bytes)
        named: Any = () if jobs is None else jobs if is_several else [jobs]
        ids = [_id(job) for job in named]
        if jobs is not None and not ids:
            return []
        body: dict[str, Any] = {"action": action, "jobs": ids, "filter": _filter(filters), "dry_run": dry_run}
        body |= {"priority": priority, "group": group, "tasks": tasks, "succeeded": succeeded}
        body |= {} if signal is None else {"signal": signal}
        return [Steered.from_json(one) for one in self._transport.call("POST", "steer", body=body)]

    def nodes(self, *, where: Selector | None = None) -> list[Node]:
        """The nodes, by name; with `where`, those that have these labels."""
        query = {"where": _selector(where)}
        return [Node.from_json(node) for node in self._transport.items("nodes", query)]

    def node(self, name: str) -> NodeDetail:
        """A node, and what runs on it."""
        return NodeDetail.from_json(self._transport.call("GET", f"nodes/{quote(name, safe='')}"))

    def drain(
        self, *names: str, where: Selector | None = None, reason: str | None = None, wait: bool = False
    ) -> list[str]:
        """Gives some nodes no new tasks, and says which. With `wait`, returns once their tasks have ended."""
        chosen = self._change_nodes("drain", names, where, {"reason": reason})
        while wait:
            nodes = [node for node in self._transport.persist(self.nodes) if node.name in chosen]
            if resumed := [node.name for node in nodes if node.state == "up"]:
                raise BadInput(f"node {resumed[0]} has been resumed, and takes tasks again")
            if wait := any(node.running for node in nodes):
                time.sleep(_DRAIN_POLL_S)
        return chosen

    def resume_nodes(self, *names: str, where: Selector | None = None) -> list[str]:
        """Undoes a drain, and says of which nodes."""
        return self._change_nodes("resume", names, where, None)

    def pools(self) -> list[Pool]:
        """The pools that start workers on demand."""
        return [Pool.from_json(pool) for pool in self._transport.items("pools", {})]

    def limits(self) -> list[Limit]:
        """The licences, and who holds them."""
        return [Limit.from_json(limit) for limit in self._transport.items("limits", {})]

    def usage(
        self, by: Literal["account", "user", "job"] = "account", *, since: When | None = None, until: When | None = None
    ) -> list[Usage]:
        """What was used, over 30 days by default."""
        query = {"by": by, "since": when_text(since), "until": when_text(until)}
        return [Usage.from_json(used) for used in self._transport.items("usage", query)]

    def accounts(self) -> list[Account]:
        """Each account's quota and what it runs."""
        return [Account.from_json(account) for account in self._transport.items("accounts", {})]

    def _change_nodes(self, action: str, names: Sequence[str], where: Selector | None, body: object) -> list[str]:
        if bool(names) == bool(_selector(where)):
            raise BadInput("give either the names of some nodes, or where= with some labels")
        known = [node.name for node in self.nodes(where=where)]
        if unknown := [name for name in names if name not in known]:
            raise NotFound(f"there is no node {unknown[0]!r}")
        if not known:
            raise BadInput(f"no node matches {where!r}")
        for name in names or known:
            self._transport.call("POST", f"nodes/{quote(name, safe='')}/{action}", body=body)
        return list(names or known)


def _id(job: Any) -> int:
    if isinstance(job, SubmittedJob | JobStatus):
        return job.id
    try:
        number = int(job)
        if not isinstance(job, bool) and (isinstance(job, str) or number == job):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadInput(f"{job!r} is not a job; give its id")


def _selector(where: Selector | None) -> str:
    return "" if where is None else "".join(selector_texts(where)).strip()


def _filter(filters: Filters) -> dict[str, Any]:
    given = {**filters, "since": when_text(filters.get("since")), "until": when_text(filters.get("until"))}
    return {key: value for key, value in given.items() if value is not None}

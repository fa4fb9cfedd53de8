"""Reaching into a task, and a task that uses the client itself."""

import sys

import pytest

from allot import BadInput, Client, Completed, Job, NotFound
from processes import Cluster, until


def test_a_program_runs_inside_a_task(cluster: Cluster) -> None:
    cluster.start_worker("a")
    job = Job()
    job.group("main", ["sleep", "3600"], array=range(1, 3))
    submitted = Client().submit(job)
    until(lambda: submitted.status().tasks.running == 2)
    script = "cat; echo $ALLOT_TASK $K $PWD >&2; exit 3"
    completed = submitted.exec(["sh", "-c", script], task=2, env={"K": "v"}, cwd=cluster.folder, stdin="é")
    assert completed == Completed(3, None, None, "é", f"2 v {cluster.folder}\n")
    with pytest.raises(BadInput, match="several tasks"):
        submitted.exec(["true"])
    submitted.cancel()
    submitted.wait()
    with pytest.raises(NotFound, match="not running"):
        submitted.exec(["true"], task=1)


def test_a_task_with_access_submits_for_its_account(cluster: Cluster) -> None:
    cluster.start_worker("a")
    script = "import allot; job = allot.Job(); job.group('child', sleep=0); print(allot.Client().submit(job).id)"
    job = Job(account="lighting")
    job.group("main", [sys.executable, "-c", script], with_access=True)
    submitted = Client().submit(job)
    assert submitted.wait().succeeded, submitted.logs(stderr=True)
    assert Client().job(int(submitted.logs())).status().account == "lighting"

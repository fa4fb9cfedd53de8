"""Submitting, waiting, reading and steering, against a real cluster."""

import threading

import pytest

from allot import BadInput, Client, DoesNotExist, Exists, Gt, In, Job, JobStatus, Lt, NotFound, NotIn
from processes import PATIENCE_S, Cluster


def test_groups_run_in_order_and_their_output_is_read(cluster: Cluster, capsys: pytest.CaptureFixture[str]) -> None:
    cluster.start_worker("a")
    job = Job("words é", account="lighting")
    write = job.group("write", ["sh", "-c", 'echo "$ALLOT_LINE" >{task}'], lines=["$x", "<é>"], cwd=cluster.folder)
    job.group("read", ["cat", "{task}"], array=range(1, 3), after_each=write, cwd=cluster.folder)
    submitted = Client().submit(job)
    status = submitted.wait(PATIENCE_S, progress=True)
    assert (status.name, status.account, status.succeeded, status.tasks.total) == ("words é", "lighting", True, 4)
    assert capsys.readouterr().err.endswith("job 1 succeeded: 4 of 4 tasks ended (4 succeeded)\n")
    assert submitted.logs(group="read").decode() == "$x\n<é>\n"
    [task] = submitted.tasks(group="write", tasks=2)
    assert (task.line, task.attempts[0].node, task.attempts[0].exit_code) == ("<é>", "a", 0)
    assert status.submitted_at <= task.attempts[0].started_at <= status.finished_at
    assert [(account.name, account.rate) for account in Client().accounts() if account.rate] == [("lighting", [2])]


def test_a_likely_mistake_is_a_python_warning(cluster: Cluster) -> None:
    cluster.start_worker("a")
    job = Job()
    job.group("all", ["true"], array="1-3", stdout=cluster.folder / "out", time_limit="01:30:00", where="")
    with pytest.warns(UserWarning, match="all 3 tasks append to"):
        Client().submit(job)


def test_selectors_pick_nodes(cluster: Cluster) -> None:
    cluster.start_worker("a", "region=west", "taint=old", "rank=1")
    cluster.start_worker("b", "region=west", "rank=5")
    cluster.start_worker("c", "region=east", "rank=9")
    job, client = Job(), Client()
    first = job.group("all-of", sleep=0, where={"region": In("west"), "taint": DoesNotExist()})
    job.group("any-of", sleep=0, where=[{"nothing": Exists()}, {"region": NotIn("west")}])
    job.group("between", sleep=0, where={"rank": [Gt(1), Lt(9)]})
    job.group("liking", sleep=0, prefer={"taint": "old"}, after=first)
    submitted = client.submit(job)
    assert submitted.wait(PATIENCE_S).succeeded
    assert [task.attempts[0].node for task in submitted.tasks()] == ["b", "c", "b", "a"]
    assert [node.labels["rank"] for node in client.nodes()] == ["1", "5", "9"]


def test_a_failure_is_read_and_retried(cluster: Cluster) -> None:
    cluster.start_worker("a")
    job = Job()
    job.group("main", ["sh", "-c", "echo try {attempt} >&2; [ {task}{attempt} != 21 ]"], array="1-2")
    submitted = Client().submit(job)
    assert submitted.wait(PATIENCE_S).state == "failed"
    assert [task.index for task in submitted.tasks(state="failed")] == [2]
    assert submitted.retry() == 1
    assert submitted.wait(PATIENCE_S).succeeded
    assert submitted.logs(tasks=2, stderr=True) == b"try 2\n"
    assert submitted.logs(tasks=2, stderr=True, attempt=1, tail=2) == b"1\n"
    submitted.forget()
    with pytest.raises(NotFound, match="job 1"):
        submitted.status()


def test_a_job_that_cannot_run_is_warned_of_explained_and_steered(cluster: Cluster) -> None:
    cluster.start_worker("a")
    job, client = Job(), Client()
    job.group("main", sleep=1, array=range(2500), cpus=99)
    with pytest.warns(UserWarning):
        submitted, again = client.submit(job, key="é"), client.submit(job, key="é")
    assert again.id == submitted.id
    assert [task.index for task in submitted.tasks()] == list(range(2500))
    assert [(reason.reason, reason.tasks) for reason in submitted.why()] == [("too-big", 2500)]
    submitted.pause()
    submitted.set_priority(5)
    assert [(status.id, status.priority) for status in client.jobs(state="paused")] == [(submitted.id, 5)]
    submitted.resume()
    with pytest.raises(TimeoutError, match="still waiting"):
        submitted.wait(0.1)
    assert (submitted.cancel(tasks="0-9"), submitted.cancel()) == (10, 2490)
    job.group("typo", sleep=1, cpsu=1)
    with pytest.raises(BadInput, match="`cpus`"):
        client.submit(job)


def test_a_wait_rides_out_a_restart_on_another_port(cluster: Cluster) -> None:
    cluster.start_worker("a")
    job, seen = Job(), []
    job.group("main", ["sh", "-c", "until [ -e open ]; do sleep 0.1; done"], cwd=cluster.folder)
    restart = threading.Thread(target=lambda: (cluster.start_master(), (cluster.folder / "open").touch()))

    def kill_once_running(status: JobStatus) -> None:
        if status.state == "running" and "running" not in seen:
            cluster.kill_master()
            restart.start()
        seen.append(status.state)

    assert Client().submit(job).wait(PATIENCE_S, progress=kill_once_running).succeeded
    restart.join()
    assert "running" in seen and seen[-1] == "succeeded"


def test_a_gang_lists_its_nodes_and_has_output_by_rank(cluster: Cluster) -> None:
    cluster.start_worker("a", "rack=1")
    cluster.start_worker("b", "rack=1")
    job = Job()
    job.group("all", ["sh", "-c", "echo $ALLOT_NODE"], nodes=2, same="rack", launch="all", prefer="node=b")
    submitted = Client().submit(job)
    assert submitted.wait(PATIENCE_S).succeeded
    assert [task.attempts[0].nodes for task in submitted.tasks()] == [["b", "a"]]
    assert (submitted.logs(), submitted.logs(rank=1), submitted.logs(rank=0, tail=1)) == (b"b\na\n", b"a\n", b"\n")

"""Finding and steering jobs, looking into nodes, describing work, and following a takeover."""

import csv
import io
import json
import os
import signal
import subprocess
import uuid
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest

from allot import BadInput, Client, Job
from allot.access import Location
from processes import Cluster, until


def sleeper(name: str, **arrangements) -> Job:
    job = Job(name, **arrangements)
    job.group("main", sleep=3600, time_limit="2h")
    return job


def test_a_grid_and_rows_give_tasks_their_values(cluster: Cluster) -> None:
    cluster.start_worker("a")
    job = Job(hold=True, begin=date(2001, 1, 1))
    fit = job.group("fit", ["echo", "{seed}/{lr}"], grid={"seed": range(2), "lr": [0.1, 1e-5]})
    job.group("report", ["printf", "a\\n{file}"], rows=[{"file": Path("x y")}], after_any=fit)
    job.group("alert", ["echo", "alas"], after_failure=fit)
    with pytest.warns(UserWarning, match="days in the past"):
        submitted = Client().submit(job)
    assert submitted.status().state == "paused"
    submitted.resume()
    assert submitted.wait().succeeded
    assert submitted.logs(lines=1) == b"0/0.1\n0/1e-05\n1/0.1\n1/1e-05\nx y"
    assert next(submitted.tasks()).values == {"seed": "0", "lr": "0.1"}
    assert [used.job for used in Client().usage("job", since=timedelta(hours=1))] == [submitted.id]


@pytest.mark.filterwarnings("ignore:the job will wait")
def test_rows_are_read_as_the_command_reads_them(cluster: Cluster, tmp_path: Path) -> None:
    def values(rows) -> list[dict[str, str] | None]:
        job = Job(hold=True)
        job.group("main", ["true"], rows=rows)
        return [task.values for task in Client().submit(job).tasks()]

    def forms(text: str) -> list[object]:
        (tmp_path / "wide.csv").write_text(text.removeprefix("\ufeff"), "utf-16")
        (tmp_path / "plain.csv").write_text(text, "utf-8")
        return [csv.DictReader(io.StringIO(text)), tmp_path / "wide.csv", str(tmp_path / "plain.csv")]

    for text in ['\ufeffid,a b\r\n7,"x,y"\r\n', '\ufeff"id","a b"\n7,"x,y"', '\nid, a b,\n,,\n\n 7,"x,y",\n']:
        assert [values(rows) for rows in forms(text)] == [[{"id": "7", "a b": "x,y"}]] * 3
    for text, error in [("a,b\n1\n", "line 2 has 1"), ("a,b\n\n1,2,3\n", "line 3 has 3"), ("a,a\n1,2\n", "twice")]:
        for rows in forms(text):
            with pytest.raises(BadInput, match=error):
                values(rows)


def test_a_task_is_signalled_and_requeued(cluster: Cluster, tmp_path: Path) -> None:
    cluster.start_worker("a")
    job, client = Job(), Client()
    script = ["sh", "-c", "trap 'echo heard; exit' USR1; : >ready{attempt}; sleep 600 & wait"]
    job.group("main", script, cwd=tmp_path, signal="USR2@1m", grace=timedelta(seconds=5))
    submitted = client.submit(job)
    until((tmp_path / "ready1").exists)
    assert [one.tasks for one in client.steer("signal", submitted, signal="CONT")] == [submitted.requeue()] == [1]
    until((tmp_path / "ready2").exists)
    assert submitted.signal(signal.SIGUSR1) == 1
    submitted.wait()
    assert (submitted.logs(), next(submitted.tasks()).attempts[0].outcome) == (b"heard\n", "requeued")


def test_jobs_are_found_and_steered_and_nodes_drained(cluster: Cluster) -> None:
    cluster.start_worker("a-b", "rack=1")
    client = Client()
    first = client.submit(sleeper("Fit-1"))
    client.submit(sleeper("fit-2", begin=datetime.now() + timedelta(days=1)))
    until(lambda: client.node("a-b").attempts)
    node = client.node("a-b")
    assert node.drained_by == node.attempts[0].started_at + timedelta(hours=2)
    assert [job.id for job in client.jobs(name="FIT", mine=True, node="a-b", since="1h")] == [first.id]
    with pytest.raises(BadInput):
        client.steer("cancel", name=None)
    assert client.steer("cancel", []) == []
    for jobs in (first, 1, "1", ["1"], first.status()):
        assert [one.job for one in client.steer("cancel", jobs, dry_run=True)] == [1]
    assert [one.job for one in client.steer("cancel", "21")] == [21]
    for mistake in ({"jobs": "1,2"}, {"jobs": [True]}, {"jobs": [1.5]}, {"until": 2026}, {"name": {"fit"}}):
        with pytest.raises(BadInput):
            client.steer("cancel", **mistake)
    assert [(one.job, one.tasks) for one in client.steer("cancel", name="fit")] == [(2, 1), (1, 1)]
    assert client.drain(where={"rack": "1"}, reason="fan", wait=True) == ["a-b"]
    assert [(node.running, node.drained, node.drain_reason) for node in client.nodes()] == [(0, True, "fan")]
    assert (client.resume_nodes("a-b"), client.limits()) == (["a-b"], [])


@pytest.mark.filterwarnings("ignore:the job will wait")
def test_a_wait_follows_a_takeover(tmp_path: Path) -> None:
    if not (server := os.environ.get("ALLOT_TEST_POSTGRES")):
        pytest.skip("ALLOT_TEST_POSTGRES names no server")
    schema = f"test_{uuid.uuid4().hex}"
    subprocess.run(["psql", server, "-qc", f"CREATE SCHEMA {schema}"], check=True)
    store = ["--store", f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}"]
    (tmp_path / "standby").mkdir()
    leader, standby = Cluster(tmp_path), Cluster(tmp_path / "standby")
    try:
        leader.start_master("127.0.0.1:0", *store)
        standby.spawn("master", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", *store)
        until((standby.state / "admin.access").exists)
        client = Client([standby.access()["http"], leader.access()["http"]], dir=leader.state)
        job = client.submit(sleeper("across", hold=True))
        leader.kill_master()
        assert job.wait(progress=lambda status: status.finished or job.cancel()).state == "cancelled"
    finally:
        leader.stop()
        standby.stop()
        subprocess.run(["psql", server, "-qc", f"DROP SCHEMA {schema} CASCADE"], check=True)


def test_an_access_file_leads_to_each_of_its_masters(tmp_path: Path) -> None:
    access = {"masters": ["a:5001", "b:5001"], "http": "https://b:8443", "token": "t", "certificate": "c"}
    (tmp_path / "file").write_text(json.dumps(access))
    urls = Location([], None, tmp_path / "file", None).access().urls
    assert [url.geturl() for url in urls] == ["https://b:8443", "https://a:8443"]

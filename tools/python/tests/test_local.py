"""A cluster that needs no set-up, and joblib."""

import json
import os
import subprocess
import sys

import joblib
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import allot.joblib  # noqa: F401
from allot import BadInput, Client, Executor, LocalCluster
from processes import ALLOT, until
from work import node


def test_a_local_cluster_leaves_only_results(monkeypatch):
    monkeypatch.setenv("ALLOT_PROGRAM", ALLOT)
    with LocalCluster(workers=2) as cluster, Executor(cluster) as pool:
        assert len(cluster.client.nodes()) == 2
        large = pool.submit(bytes, 1 << 20)
    assert large.result() == bytes(1 << 20) and not os.path.exists(cluster.dir)
    with pytest.raises(BadInput, match="--workers"):
        LocalCluster(workers=0)


def test_closing_cancels_every_job_before_it_downloads(cluster):
    def cancelled(folder, job):
        return Client(dir=folder).job(job).status().tasks.cancelled

    with LocalCluster(workers=1) as local:
        held, pool = Executor(local, hold=True), Executor(local)
        held.submit(int)
        until(lambda: held.job.status().tasks.total == 1)
        where = (local.dir, held.job.id)

        class Witness:
            def __reduce__(self):
                return cancelled, where

        large = pool.submit(lambda: (Witness(), bytes(1 << 20)))
        assert large.exception() is None
    assert large.result()[0] == 1


def test_a_grid_search_gives_the_same_scores(farm):
    def scores():
        search = GridSearchCV(SVC(), {"C": [0.1, 1, 10]}, cv=3).fit(*load_digits(return_X_y=True))
        return list(search.cv_results_["mean_test_score"])

    here = scores()
    with joblib.parallel_config(backend="allot"):
        assert scores() == here
    assert Client().job(1).status().state == "succeeded" and Client().job(1).status().tasks.succeeded > 1

    with joblib.parallel_config(backend="allot", where={"zone": "west"}):
        assert set(joblib.Parallel()(joblib.delayed(node)() for _ in range(20))) == {"b"}
        with pytest.raises(ZeroDivisionError):
            joblib.Parallel(n_jobs=2)(joblib.delayed(divmod)(1, n) for n in range(5))


def test_the_benchmark_times_calls(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    flags = ["--no-peers", "--runs=1", "--scale=0.002", f"--temp={tmp_path}", "--json"]
    results = json.loads(subprocess.check_output([ALLOT, "benchmark", "calls", "one-call", *flags]))["results"]
    assert [(it["workload"], it["runs"][0]["verified"]) for it in results] == [("calls", 200), ("one-call", 2)]

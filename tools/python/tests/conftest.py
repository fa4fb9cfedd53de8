"""A cluster for each test, which the environment leads to."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from processes import ALLOT, Cluster


@pytest.fixture
def cluster(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Cluster]:
    """A master with no workers."""
    for name in [name for name in os.environ if name.startswith("ALLOT_")]:
        monkeypatch.delenv(name)
    cluster = Cluster(tmp_path)
    monkeypatch.setenv("ALLOT_PROGRAM", ALLOT)
    monkeypatch.setenv("ALLOT_RUNTIMES", "none")
    monkeypatch.setenv("ALLOT_DIR", str(cluster.state))
    try:
        cluster.start_master()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def farm(cluster, monkeypatch):
    """A master and two workers of two cores, with the test's folder as the current one."""
    monkeypatch.chdir(cluster.folder)
    cluster.start_worker("a", "zone=east")
    cluster.start_worker("b", "zone=west")
    return cluster

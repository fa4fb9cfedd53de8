"""A cluster of two workers, with Slurm's commands first on PATH."""

import os
import sys
from pathlib import Path

import pytest

from processes import Cluster


@pytest.fixture(autouse=True)
def cluster(tmp_path, monkeypatch):
    cluster = Cluster(tmp_path)
    for name in [name for name in os.environ if name.startswith(("SLURM", "SBATCH", "ALLOT_ACCESS"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALLOT_DIR", str(cluster.state))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.chdir(tmp_path)
    try:
        cluster.start_master()
        cluster.start_worker("n1")
        cluster.start_worker("n2")
        assert cluster.ask("slurm", "install", "bin")
        yield cluster
    finally:
        cluster.stop()

"""dask-jobqueue, as it comes from PyPI."""

import os

from dask_jobqueue import SLURMCluster
from distributed import Client

from processes import PATIENCE_S, until


def test_scaling_up_computing_scaling_down_and_closing(cluster):
    def unfinished():
        return sum(job["finished_at"] is None for job in cluster.ask("jobs"))

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"cores": 1, "memory": "1GB", "log_directory": "logs", "scheduler_options": loopback}
    with SLURMCluster(**options) as workers, Client(workers) as client:
        workers.scale(jobs=2)
        client.wait_for_workers(2, PATIENCE_S)
        assert sorted(client.run(lambda: os.environ["SLURM_JOB_ID"]).values()) == ["1", "2"]
        assert client.submit(sum, client.map(abs, range(-10, 0))).result() == 55
        workers.scale(jobs=1)
        until(lambda: unfinished() == 1)
    until(lambda: unfinished() == 0)

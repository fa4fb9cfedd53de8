"""Pools, as the client shows them."""

import json
from datetime import datetime

from allot import Client
from processes import Cluster, until


def test_a_pool_shows_its_workers_and_its_last_error(cluster: Cluster) -> None:
    pool = {"cpus": 2, "min": 1, "max": 3, "start": ["true"], "stop": ["true"], "list": ["false"]}
    (cluster.folder / "config.json").write_text(json.dumps({"pools": {"burst": pool}}))
    cluster.ask("reload")
    client = Client()
    until(lambda: client.pools()[0].last_error)
    [pool] = client.pools()
    assert (pool.max, pool.last_error, type(pool.last_error_at)) == (3, "`list` exited with 1", datetime)
    assert [(worker.name, worker.state) for worker in pool.workers] == [("pool-burst-1", "starting")]

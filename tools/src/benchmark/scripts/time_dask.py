"""Dask's turn at one workload: time_dask.py WORKLOAD TASKS SLOTS.

Writes the seconds and the number of tasks that succeeded to result.json.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from distributed import Client, LocalCluster

WORKERS = 2


def step(done: int, spawn: bool) -> int:
    """Adds itself to the count of the steps that have succeeded."""
    if spawn:
        subprocess.run(["/bin/true"], check=True)
    return done + 1


def run(client: Client, workload: str, tasks: int) -> int:
    if workload == "one-call":
        return sum(client.submit(step, 0, False, pure=False).result() for _ in range(tasks))
    if workload != "chain":
        steps = client.map(step, [0] * tasks, spawn=workload == "spawn", pure=False)
        return int(sum(client.gather(steps)))
    last = client.submit(step, 0, True, pure=False)
    for _ in range(tasks - 1):
        last = client.submit(step, last, True, pure=False)
    return int(last.result())


def main(workload: str, tasks: int, slots: int) -> None:
    cluster = LocalCluster(
        host="127.0.0.1",
        n_workers=WORKERS,
        threads_per_worker=slots // WORKERS,
        dashboard_address=None,
        local_directory=os.getcwd(),
    )
    with cluster, Client(cluster) as client:
        # The first tasks load modules, and that is not to be timed.
        run(client, "spawn", 20 * slots)
        start = time.perf_counter()
        succeeded = run(client, workload, tasks)
        seconds = time.perf_counter() - start
    Path("result.json").write_text(json.dumps([seconds, succeeded]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))

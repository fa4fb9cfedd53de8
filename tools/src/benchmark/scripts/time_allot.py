"""The turn of Allot's Executor at one workload: time_allot.py WORKLOAD TASKS SLOTS.

Writes the seconds and the number of calls that succeeded in one attempt to result.json.
"""

import json
import sys
import time
from pathlib import Path

from allot import Executor, LocalCluster

WORKERS = 2


def step(done: int) -> int:
    return done + 1


def run(pool: Executor, workload: str, tasks: int) -> int:
    if workload == "one-call":
        return sum(pool.submit(step, 0).result() for _ in range(tasks))
    return sum(future.result() for future in [pool.submit(step, 0) for _ in range(tasks)])


def main(workload: str, tasks: int, slots: int) -> None:
    with LocalCluster(WORKERS, cpus=slots / WORKERS) as cluster, Executor(cluster) as pool:
        # Runners start on demand, and that is not to be timed.
        run(pool, "calls", 20 * slots)
        start = time.perf_counter()
        succeeded = run(pool, workload, tasks)
        seconds = time.perf_counter() - start
        repeated = sum(len(task.attempts) != 1 for task in pool.job.tasks())
    Path("result.json").write_text(json.dumps([seconds, succeeded - repeated]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))

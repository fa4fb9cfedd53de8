"""Ray's turn at one workload: time_ray.py WORKLOAD TASKS SLOTS.

Writes the seconds and the number of tasks that succeeded to result.json.
"""

import json
import os
import site
import subprocess
import sys
import time
from pathlib import Path

# Even with usage statistics off, Ray asks cloud metadata servers where it runs,
# unless the home folder holds a cluster file.
Path("ray_bootstrap_config.yaml").write_text("{}")
os.environ.update(
    PYTHONUSERBASE=site.getuserbase(),
    HOME=os.getcwd(),
    RAY_USAGE_STATS_ENABLED="0",
    # Despite its name, this keeps Ray on loopback on Linux too.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
)

import ray  # noqa: E402


@ray.remote
def step(done: int, spawn: bool) -> int:
    """Adds itself to the count of the steps that have succeeded."""
    if spawn:
        subprocess.run(["/bin/true"], check=True)
    return done + 1


def run(workload: str, tasks: int) -> int:
    if workload == "one-call":
        return sum(ray.get(step.remote(0, False)) for _ in range(tasks))
    if workload != "chain":
        return sum(ray.get([step.remote(0, workload == "spawn") for _ in range(tasks)]))
    last = step.remote(0, True)
    for _ in range(tasks - 1):
        last = step.remote(last, True)
    return int(ray.get(last))


def main(workload: str, tasks: int, slots: int) -> None:
    ray.init("local", num_cpus=slots, include_dashboard=False, _temp_dir=os.getcwd())
    # Ray starts its processes on demand, and that is not to be timed.
    run("spawn", 20 * slots)
    start = time.perf_counter()
    succeeded = run(workload, tasks)
    seconds = time.perf_counter() - start
    ray.shutdown()
    Path("result.json").write_text(json.dumps([seconds, succeeded]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))

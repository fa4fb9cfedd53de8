"""submitit, as it comes from PyPI."""

import os
import time
from pathlib import Path

import pytest
import submitit

from processes import until


@pytest.fixture
def executor():
    # Its watcher remembers the jobs of the last test's cluster, whose ids come again.
    submitit.SlurmJob.watcher.clear()
    executor = submitit.AutoExecutor(folder="logs/%j")
    assert executor.cluster == "slurm"
    executor.update_parameters(timeout_min=5, mem_gb=1)
    return executor


def test_an_array_and_a_function_that_raises(executor):
    executor.update_parameters(slurm_array_parallelism=2)
    jobs = executor.map_array(divmod, [7, 9, 1], [2, 4, 0])
    assert [job.result() for job in jobs[:2]] == [(3, 1), (2, 1)]
    with pytest.raises(submitit.core.utils.FailedJobError, match="ZeroDivisionError"):
        jobs[2].result()
    until(lambda: [job.get_info(mode="force")["State"] for job in jobs] == ["COMPLETED", "COMPLETED", "FAILED"])


def place():
    own = submitit.JobEnvironment()
    return own.global_rank, own.local_rank, own.node, own.hostnames[own.node] == os.environ["ALLOT_NODE"]


def test_several_nodes_and_tasks(executor):
    executor.update_parameters(nodes=2, tasks_per_node=2)
    assert executor.submit(place).results() == [(0, 0, 0, True), (1, 1, 0, True), (2, 0, 1, True), (3, 1, 1, True)]


class Training:
    def __call__(self, resumed=False):
        Path("started").touch()
        while not resumed:
            time.sleep(0.1)
        return os.environ["SLURM_RESTART_COUNT"]

    def checkpoint(self, resumed=False):
        return submitit.helpers.DelayedSubmission(self, resumed=True)


def test_a_checkpoint_and_a_requeue_before_the_time_limit(executor, cluster):
    executor.update_parameters(timeout_min=1, slurm_signal_delay_s=45)
    job = executor.submit(Training())
    assert job.result() == "1"
    assert "Exiting gracefully" in job.stdout()
    assert cluster.ask("tasks", job.job_id)[0]["attempts"][0]["outcome"] == "requeued"


def test_it_ignores_sigterm_and_checkpoints_when_it_is_interrupted(executor):
    job = executor.submit(Training())
    until(Path("started").exists)
    job._interrupt()
    assert job.result() == "1"
    assert "Bypassing signal SIGTERM" in job.stderr()

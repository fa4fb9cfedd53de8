"""Snakemake and its Slurm executor, as they come from PyPI."""

import signal
import subprocess
from pathlib import Path

from processes import PATIENCE_S, until

WORKFLOW = """
rule total:
    input: "part1", "part2"
    output: "total"
    shell: "cat {input} > {output}"

rule part:
    output: "part{n}"
    threads: 2
    resources: mem_mb=700, runtime=5, slurm_account="lighting"
    shell: "echo {wildcards.n} {threads} $SLURM_CPUS_PER_TASK > {output}"

rule broken:
    output: "never"
    shell: "exit 3"

rule slow:
    output: "late"
    shell: "touch started; sleep 600"
"""


def snakemake(target):
    Path("Snakefile").write_text(WORKFLOW)
    flags = "--executor slurm --jobs 2 --slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1"
    return subprocess.Popen(["snakemake", target, *flags.split()], stderr=subprocess.PIPE, text=True)


def test_a_workflow_with_threads_and_resources(cluster):
    run = snakemake("total")
    log = run.communicate(timeout=PATIENCE_S)[1]
    assert run.returncode == 0, log
    assert Path("total").read_text() == "1 2 2\n2 2 2\n"
    job = cluster.ask("job", "1")
    needs = job["groups"][0]["needs"]
    assert (job["account"], needs["mem"], needs["time_limit_ms"]) == ("lighting", 700 << 20, 300_000)


def test_a_failing_rule():
    run = snakemake("never")
    log = run.communicate(timeout=PATIENCE_S)[1]
    assert run.returncode == 1 and "SLURM status is: 'FAILED'" in log, log


def test_ctrl_c_cancels_its_jobs(cluster):
    run = snakemake("late")
    until(Path("started").exists)
    run.send_signal(signal.SIGINT)
    run.communicate(timeout=PATIENCE_S)
    until(lambda: cluster.ask("job", "1")["state"] == "cancelled")

"""Calls while the master, a worker or the client dies."""

import os
import subprocess
import sys
from concurrent.futures import wait

from allot import Client, Executor
from processes import PATIENCE_S, until
from work import at_gate, node, tally

CALLS = 100_000 if os.environ.get("FULL_SIZE") else 3000


def test_no_call_is_lost_or_repeated_when_the_master_is_killed(farm):
    ledger, gate = farm.folder / "ledger", farm.folder / "gate"
    with Executor() as pool:
        held = pool.submit(at_gate, gate, 1)
        waiting = pool.options(cpus=0.5).submit(sum, [held, pool.submit(int, 2)])
        futures = []
        for start in range(0, CALLS, CALLS // 3 + 1):
            futures += [pool.submit(tally, ledger, n) for n in range(start, min(CALLS, start + CALLS // 3 + 1))]
            futures[start + CALLS // 10].result()
            farm.kill_master()
            farm.start_master()
        gate.touch()
        assert [future.result() for future in futures] == list(range(CALLS))
        assert waiting.result() == 3
    assert sorted(map(int, ledger.read_text().split())) == list(range(CALLS))


def test_the_calls_of_a_killed_worker_run_elsewhere(farm):
    gate = farm.folder / "gate"
    with Executor(prefer={"zone": "west"}) as pool:
        future = pool.submit(lambda: node(at_gate(gate)))
        until(gate.with_suffix(".reached").exists)
        farm.processes[-1].kill()
        until(lambda: len(next(pool.job.tasks()).attempts) == 2)
        gate.touch()
        assert future.result() == "a"


def test_a_vanished_client_loses_its_job_unless_it_has_detached(farm):
    script = """
import os, sys, time, allot
def slow(n):
    while not os.path.exists("gate"):
        time.sleep(0.01)
    return 10 // n
pool = allot.Executor(detach=sys.argv[1] == "detach", abandon_after=5)
futures = [pool.submit(slow, n) for n in range(3)]
while not futures[0].running():
    time.sleep(0.01)
if sys.argv[1] == "vanish":
    os._exit(0)
"""
    for way in ("vanish", "detach"):
        subprocess.run([sys.executable, "-c", script, way], check=True, timeout=PATIENCE_S)
    assert Client().job(1).wait().state == "cancelled"
    (farm.folder / "gate").touch()
    assert Client().job(2).wait().tasks.succeeded == 2
    failed, *others = Client().job(2).futures()
    assert (type(failed.exception()), [future.result() for future in others]) == (ZeroDivisionError, [10, 5])
    assert all(future.cancelled() for future in wait(Client().job(1).futures()).done)


def test_a_program_ends_only_after_its_calls(farm):
    script = "import allot, os; allot.Executor().submit(os.mkdir, 'made')"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=PATIENCE_S)
    assert (farm.folder / "made").is_dir() and Client().job(1).status().state == "succeeded"

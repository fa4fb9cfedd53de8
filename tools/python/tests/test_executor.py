"""`Executor` behaves as the standard library says that one does."""

import asyncio
import ctypes
import os
import sys
import threading
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, as_completed, wait

import pytest

from allot import BadInput, Executor, RemoteTraceback
from processes import until
from work import at_gate


def test_lambdas_closures_and_local_classes(farm):
    class Point:
        def __init__(self, x):
            self.x = x

    offset = 5
    with Executor(cpus=1, mem="1G") as pool:
        assert list(pool.map(lambda n: n * n, range(2000))) == [n * n for n in range(2000)]
        assert list(pool.map(pow, range(10), [2] * 9, chunksize=4)) == [n * n for n in range(9)]
        future = pool.submit(lambda point, *, fn: Point(point.x + offset + fn), Point(1), fn=10)
        assert isinstance(future, Future) and isinstance(future.result(), Point) and future.result().x == 16
        assert next(pool.job.tasks(tasks=2000)).values == {"function": "pow"}
    assert pool.job.status().state == "succeeded"
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(int)


def test_each_call_gets_its_function_as_it_was_at_the_submit(farm):
    scope = {"__name__": "__main__", "number": 0, "items": [0]}
    functions = [eval(f"lambda: [{name} for _ in 'a'][0]", scope) for name in ("number", "items[0]")]
    with Executor() as pool:
        futures = []
        for scope["number"] in (1, 1, 2):
            scope["items"][0] += 1
            futures += map(pool.submit, functions)
        assert [future.result() for future in futures] == [1, 1, 1, 2, 2, 3]


def test_an_exception_comes_back_as_itself(farm):
    class Odd(Exception):
        def __init__(self, code, why):
            super().__init__(f"{code}: {why}")
            self.code = code

    def fail(error):
        print("o", end="")
        ctypes.CDLL(None).printf(b"ut")
        os.system("echo err >&2")
        raise error()

    with Executor() as pool:
        error = pool.submit(fail, lambda: Odd(7, "no")).exception()
        assert (type(error), str(error), error.code) == (Odd, "7: no", 7)
        assert isinstance(error.__cause__, RemoteTraceback) and "raise error()" in str(error.__cause__)
        assert type(pool.submit(sys.exit, 3).exception()) is SystemExit
        assert type(pool.submit(fail, lambda: ValueError(threading.Lock())).exception()) is ValueError
        assert len(pool.submit(fail, lambda: KeyError("x" * 100_000)).exception().args[0]) == 100_000
        assert "cannot pickle" in str(pool.submit(threading.Lock).exception())
        assert "cannot pickle" in str(pool.submit(id, threading.Lock()).exception())
        assert pool.submit(lambda: sys.stdin.read()).result() == ""
    assert pool.job.logs(tasks=0) == b"out"
    assert pool.job.logs(tasks=0, stderr=True).startswith(b"err\nTraceback")
    assert pool.job.logs(tasks=1) == b""


def test_waiting_callbacks_and_timeouts(farm):
    gate, called = farm.folder / "gate", []
    with Executor() as pool:
        slow, quick = pool.submit(at_gate, gate, 1), pool.submit(int, "2")
        slow.add_done_callback(called.append)
        assert wait([slow, quick], return_when=FIRST_COMPLETED) == ({quick}, {slow})
        with pytest.raises(TimeoutError):
            slow.result(0.01)
        with pytest.raises(TimeoutError):
            next(pool.map(at_gate, [gate], timeout=0.01))
        gate.touch()
        assert {future.result() for future in as_completed([slow, quick])} == {1, 2}

        async def both():
            loop = asyncio.get_running_loop()
            return await asyncio.gather(loop.run_in_executor(pool, abs, -1), loop.run_in_executor(pool, abs, -2))

        assert asyncio.run(both()) == [1, 2]
    assert called == [slow]


def test_only_a_call_that_has_not_started_is_cancelled(farm):
    gate = farm.folder / "gate"
    pool = Executor(max_parallel=1)
    running, waiting = pool.submit(at_gate, gate, 1), pool.submit(gate.touch)
    dependent, rest = pool.submit(str, waiting), [pool.submit(gate.touch) for _ in range(50)]
    until(gate.with_suffix(".reached").exists)
    assert (running.running(), waiting.running()) == (True, False)
    assert (running.cancel(), waiting.cancel(), waiting.cancel()) == (False, True, True)
    assert not wait([waiting, dependent]).not_done
    with pytest.raises(CancelledError):
        dependent.result()
    pool.shutdown(wait=False, cancel_futures=True)
    assert all(future.cancelled() for future in rest) and not gate.exists()
    gate.touch()
    assert running.result() == 1
    assert pool.job.wait().tasks.succeeded == 1


def test_cancelling_the_job_ends_its_futures(farm):
    with Executor() as pool:
        future = pool.submit(at_gate, farm.folder / "gate")
        until(future.running)
        assert farm.ask("cancel", "last")
        assert wait([future]).done and future.cancelled()


@pytest.mark.parametrize(
    ("options", "words"),
    [({"cpu": 1}, "no option 'cpu'"), ({"mem": 5}, "give a unit"), ({"stdout": "/tmp/out"}, "output in files")],
)
def test_bad_options_are_refused(farm, options, words):
    with pytest.raises(BadInput, match=words):
        Executor(**options)
    with Executor() as pool:
        with pytest.raises(BadInput, match=words):
            pool.options(**options)
        assert pool.options(cpus=2).submit(lambda: os.environ["ALLOT_CPUS"]).result() == "2"

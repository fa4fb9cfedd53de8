"""Futures as arguments, and large values."""

import asyncio
import os
from itertools import repeat
from types import ModuleType

import numpy as np
import pytest

from allot import Executor
from processes import PATIENCE_S
from work import at_gate, node


def test_a_future_is_a_dependency(farm):
    with Executor() as pool, Executor() as other:
        parts = [pool.submit(pow, n, 2) for n in range(300)]
        total = pool.options(cpus=0.5).submit(sum, parts)
        assert pool.submit(lambda x: x["total"] + 1, x={"total": total}).result() == sum(n * n for n in range(300)) + 1
        assert other.submit(str, parts[3]).result() == "9"

        failed = pool.submit(int, "x")
        second = pool.submit(abs, pool.options(cpus=0.5).submit(abs, failed))
        with pytest.raises(ValueError, match="invalid literal"):
            second.result()


def test_a_call_prefers_the_node_that_has_its_argument(farm):
    with Executor() as pool:
        for zone, name in [("west", "b"), ("east", "a")] * 3:
            assert pool.submit(node, pool.options(where={"zone": zone}).submit(int)).result() == name


def test_a_large_result_stays_on_the_cluster_until_it_is_asked_for(farm, monkeypatch):
    with Executor() as pool:
        with monkeypatch.context() as patch:
            patch.delattr("allot.files.Files.download")
            large = pool.options(where={"zone": "west"}).submit(np.arange, 2_000_000)
            assert pool.options(where={"zone": "east"}).submit(np.sum, large).result() == 1_999_999_000_000
        assert np.array_equal(large.result(), np.arange(2_000_000)) and large.result() is large.result()
        for size in (3000, 5000, (32 << 10) - 20, 32 << 10, 100_000):
            assert pool.submit(lambda data: data + b"!", data := os.urandom(size)).result() == data + b"!"


def test_what_many_calls_share_is_kept_once_and_each_gets_its_own_copy(farm):
    def change(array, blob, n):
        array[0] += n
        return array[0], len(blob)

    array, blob = np.asfortranarray(np.random.default_rng(1).random((1000, 500))).T.ravel(), os.urandom(1 << 20)
    with Executor() as pool:
        expected = [(array[0] + n, len(blob)) for n in range(20)]
        assert list(pool.map(change, repeat(array), repeat(blob), range(20))) == expected
        assert list(pool.map(change, repeat(pool.put(array)), repeat(pool.put(blob)), range(20))) == expected
        assert pool.submit(np.isfortran, np.asfortranarray(array.reshape(500, -1))).result()
    kept = sum(file.stat().st_size for file in (farm.state / "files").rglob("*") if file.is_file())
    assert kept < 2 * array.nbytes + 2 * len(blob)


def test_equal_arguments_stay_apart_and_a_small_value_can_be_put(farm):
    with Executor() as pool:
        same = []
        check = pool.submit(lambda _, a, b, c: (a is b, b is c), "x" * 40_000, [], same, same)
        assert (check.result(), pool.submit(len, pool.put("abc")).result()) == ((False, True), 3)


def test_a_module_that_is_pickled_by_value_is_taken_as_it_is(farm):
    settings = ModuleType("settings")
    read = eval("lambda: settings.number", {"__name__": "__main__", "settings": settings})
    with Executor() as pool:
        assert [pool.submit(read).result() for settings.number in (1, 2)] == [1, 2]


@pytest.mark.parametrize("ends_first", [False, True])
def test_a_large_result_that_cannot_be_unpickled_fails_its_await(farm, ends_first):
    class Broken:
        def __reduce__(self):
            return int, ("x" * 40_000,)

    async def call(pool):
        future = pool.submit(lambda: (at_gate(gate), Broken()))
        if ends_first:
            gate.touch()
            assert future.exception() is None
        awaited = asyncio.wrap_future(future)
        gate.touch()
        with pytest.raises(ValueError, match="invalid literal") as failure:
            await asyncio.wait_for(awaited, PATIENCE_S)
        assert future.exception(0) is failure.value

    gate = farm.folder / "gate"
    with Executor() as pool:
        asyncio.run(call(pool))

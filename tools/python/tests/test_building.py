"""Jobs and selectors as they become a job file."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import pytest

from allot import BadInput, DoesNotExist, Exists, Gt, In, Job, Lt, NotIn
from allot.selectors import Selector, selector_texts


@pytest.mark.parametrize(
    ("selector", "texts"),
    [
        ({"region": In("west"), "taint": DoesNotExist()}, ["region in (west), !taint"]),
        ({"a": "", "b": NotIn("x", "")}, ["a in (), b notin (x, )"]),
        ([{"a": Exists(), "b": "x"}, {"example.com/c": NotIn("x", 2)}], ["a, b in (x) || example.com/c notin (x, 2)"]),
        ({"cores": [Gt(-1), Lt(8)]}, ["cores>-1, cores<8"]),
        ("a=b", ["a=b"]),
        ([{"a": Exists()}, {}], []),
    ],
)
def test_selectors_read_naturally(selector: Selector, texts: list[str]) -> None:
    assert selector_texts(selector) == texts


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: In("a) || b in (c"),
        lambda: NotIn("a,b"),
        lambda: In("a\n"),
        lambda: In(["a", "b"]),
        lambda: In(),
        lambda: Gt("1 || a"),
        lambda: selector_texts({"a || b": Exists()}),
        lambda: selector_texts({"a": ["x", "y"]}),
        lambda: selector_texts([]),
        lambda: Job().group("a", "echo hi"),
        lambda: Job().group("7", ["true"]),
        lambda: Job().group("a", ["true"], lines="one\ntwo"),
        lambda: Job().group("a", ["true"], array=range(0)),
        lambda: Job().group("a", Path("/bin/true")),
        lambda: Job().group("a", ["true"], lines=Path("list.txt")),
        lambda: Job().group("a", ["true"], grid="a=1,2"),
        lambda: Job().group("a", ["true"], grid={"a": 1}),
        lambda: Job().group("a", ["true"], rows="/no/such.csv"),
        lambda: Job().group("a", ["true"], rows={"a": [1, 2]}),
        lambda: Job().group("a", ["true"], rows=[[1, 2]]),
        lambda: Job().group("a", ["true"], rows=[{"a": "1", "b": None}]),
        lambda: Job().group("a", ["true"], rows=[{"a": "1", None: ["2"]}]),
        lambda: Job().group("a", ["true"], after=Job().group("b", ["true"])),
    ],
)
def test_mistakes_are_refused_before_they_can_mean_something_else(mistake: Callable[[], object]) -> None:
    with pytest.raises(BadInput):
        mistake()


def test_python_values_become_a_job_file() -> None:
    job = Job("shot", priority=2)
    first = job.group("a", [Path("/bin/echo"), 1], frames=range(8, 0, -2), time_limit=timedelta(minutes=1))
    job.group("b", sleep=1, array=range(0, 10, 3), after=[first, 7], near=first)
    assert job.to_dict()["groups"] == [
        {"name": "a", "command": ["/bin/echo", 1], "frames": "8-2x-2", "time_limit": 60},
        {"name": "b", "command": [], "sleep": 1, "array": "0-9:3", "after": ["a", 7], "near": "a"},
    ]

"""Where calls run, and what becomes of one that goes wrong."""

import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from allot import CallFailed, Executor, runner
from processes import PATIENCE_S
from work import at_gate

IMAGES = {runtime: os.environ.get(f"ALLOT_TEST_{runtime.upper()}") for runtime in ("podman", "apptainer")}


def test_a_runner_stays_warm_and_belongs_to_one_job(farm):
    with Executor(where={"zone": "east"}) as pool, Executor(where={"zone": "east"}) as other:
        assert len({pool.submit(os.getpid).result() for _ in range(5)}) == 1
        assert other.submit(os.getpid).result() != pool.submit(os.getpid).result()
        assert pool.submit(lambda: (sys.executable, os.getcwd())).result() == (sys.executable, os.getcwd())
        with open(os.pidfd_open(pid := pool.submit(os.getpid).result())) as ended:
            os.kill(pid, signal.SIGKILL)
            assert select.select([ended], [], [], PATIENCE_S)[0]
        assert pool.submit(os.getpid).result() != pid


@pytest.mark.parametrize(
    ("options", "call", "words"),
    [
        ({}, os.abort, "SIGABRT"),
        ({}, lambda: os._exit(0), "exited with code 0"),
        ({"time_limit": 1}, lambda: time.sleep(600), "time limit"),
        ({"mem": "100M"}, lambda: (os.urandom(200 << 20), time.sleep(600)), "memory"),
    ],
)
def test_a_call_fails_alone(farm, options, call, words):
    gate = farm.folder / "gate"
    with Executor(where={"zone": "east"}) as pool:
        neighbour = pool.submit(at_gate, gate, 1)
        with pytest.raises(CallFailed, match=words):
            pool.options(**options).submit(call).result()
        gate.touch()
        assert (neighbour.result(), pool.submit(abs, -2).result()) == (1, 2)


def test_retries_and_setup(farm):
    with Executor(retries=1, provision={"tool": "1"}, setup="touch installed") as pool:
        assert pool.submit(lambda: 1 / (int(os.environ["ALLOT_ATTEMPT"]) - 1)).result() == 1
        assert pool.submit(os.path.exists, "installed").result()


def test_modules_are_sent_and_a_missing_one_is_named(farm, monkeypatch):
    (farm.folder / "lib").mkdir()
    (farm.folder / "lib/own_module.py").write_text("import os\ndef where(): return os.getcwd()\n")
    monkeypatch.syspath_prepend(farm.folder / "lib")
    from own_module import where

    with Executor(send="lib") as pool:
        assert pool.submit(where).result() != os.getcwd()
    with Executor(python=sys.executable) as pool, pytest.raises(ModuleNotFoundError, match=r"own_module.*send="):
        pool.submit(where).result()


def test_an_unfit_interpreter_is_named(farm, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    with Executor() as pool:
        assert "calls need cloudpickle" in str(pool.options(python="bare/bin/python").submit(int).exception())
        assert "no-such-python" in str(pool.options(python="no-such-python").submit(int).exception())
        with monkeypatch.context() as patch:
            patch.setattr(sys, "version_info", (3, 99))
            newer = pool.options(cpus=2)
        assert "cannot run the functions of Python 3.99" in str(newer.submit(int).exception())


@pytest.mark.parametrize("runtime", IMAGES)
def test_calls_run_in_an_image(cluster, monkeypatch, runtime):
    """The image has no Python of its own, so the runtime is set up to mount this one."""
    if not (image := IMAGES[runtime]):
        pytest.skip(f"`.ci/containers` names the image for {runtime}")
    folders = sorted({"/usr", "/lib", "/lib64", sys.prefix, sys.base_prefix} - {"/"})
    folders = [folder for folder in folders if os.path.exists(folder)]
    settings = Path(os.environ["CONTAINERS_CONF"]).read_text()
    volumes = [f"{folder}:{folder}:ro" for folder in folders]
    (cluster.folder / "containers.conf").write_text(settings)
    monkeypatch.setenv("CONTAINERS_CONF", str(cluster.folder / "containers.conf"))
    monkeypatch.setenv("APPTAINER_BIND", ",".join(volumes))
    monkeypatch.setenv("ALLOT_RUNTIMES", runtime)
    cluster.start_worker("a")
    # Only now, since the worker's own trial of Podman mounts some of these too.
    (cluster.folder / "containers.conf").write_text(f"{settings}[containers]\nvolumes = {volumes}\n")

    def look(data):
        print(len(data))
        return Path("/etc/image").read_text(), data

    with Executor(image=image, python=sys.executable, scratch=True) as pool:
        for data in (b"a", os.urandom(1 << 20), b"bb"):
            assert pool.submit(look, data).result() == ("inside\n", data)
        assert isinstance(pool.submit(os._exit, 1).exception(), CallFailed)
        assert pool.submit(abs, -1).result() == 1
    assert [pool.job.logs(tasks=task) for task in range(3)] == [b"1\n", b"1048576\n", b"2\n"]


@pytest.mark.parametrize("size", [1, 3, 7, 1000])
def test_a_runner_gets_whole_frames_however_they_are_cut(monkeypatch, size):
    frames = [b"folder", b"", bytes(range(256)), b"x"]
    stream = b"".join(len(frame).to_bytes(4, "little") + frame for frame in frames)
    pieces = (stream[at : at + size] for at in range(0, len(stream), size))
    monkeypatch.setattr(runner, "os", SimpleNamespace(read=lambda *_: next(pieces, b"")))
    assert list(runner._frames(0)) == frames

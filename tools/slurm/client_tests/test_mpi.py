"""Open MPI and MPICH in a batch script."""

import subprocess
from pathlib import Path

import pytest

RANKS = Path(__file__).resolve().parents[3] / "docs/examples/ranks.c"


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request, monkeypatch):
    subprocess.run([f"mpicc.{request.param}", "-o", "ranks", RANKS], check=True)
    for name in ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"]:
        monkeypatch.setenv(name, "1")
    # The two nodes are one machine, whose shared memory they must not take for their own.
    monkeypatch.setenv("OMPI_MCA_btl", "self,tcp")
    monkeypatch.setenv("OMPI_MCA_btl_tcp_if_include", "lo")
    monkeypatch.setenv("OMPI_MCA_oob_tcp_if_include", "lo")
    monkeypatch.setenv("HYDRA_IFACE", "lo")
    return request.param


def batch(options, script):
    ended = subprocess.run(["sbatch", "-W", "-t2", "-o", "out", *options.split(), "--wrap", script], check=False)
    return ended.returncode, Path("out").read_text()


@pytest.mark.parametrize(("options", "ranks"), [("-n2", 2), ("-n4", 4), ("-N2 -c2", 2)])
def test_mpirun_starts_a_rank_for_each_task(mpi, options, ranks):
    code, printed = batch(options, f"mpirun.{mpi} ./ranks")
    assert code == 0 and printed.count(f" of {ranks}") == ranks, printed


def test_srun_says_what_to_use_and_starts_no_separate_worlds(mpi):
    code, printed = batch("-n2", "srun sh -c ./ranks")
    assert code != 0 and "write `mpirun PROGRAM`" in printed and " of 1" not in printed, printed

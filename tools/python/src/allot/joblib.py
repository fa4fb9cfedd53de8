"""Importing this gives joblib the backend "allot", whose keywords are those of `Executor`."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from joblib import register_parallel_backend
from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from .client import Client
from .executor import Executor
from .local_cluster import LocalCluster


class AllotBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Each `Parallel` is one job."""

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(
        self, cluster: Client | LocalCluster | None = None, nesting_level: int | None = None, **options: Any
    ) -> None:
        super().__init__(nesting_level=nesting_level)
        self._cluster, self._options = cluster, options
        self._executor: Executor | None = None

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """-1 is the cluster's cores. With 1 joblib would run everything here, so there are at least 2."""
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs and n_jobs > 0:
            return n_jobs
        client = self._cluster.client if isinstance(self._cluster, LocalCluster) else self._cluster or Client()
        cores = sum(node.cpus for node in client.nodes() if node.state == "up")
        return max(2, int(cores) + 1 + (n_jobs or -1))

    def configure(self, n_jobs: int | None = None, parallel: Any = None, **_: Any) -> int:
        self.parallel = parallel
        self._cap: dict[str, Any] = {"max_parallel": n_jobs} if n_jobs and n_jobs > 0 else {}
        return self.effective_n_jobs(n_jobs)

    def submit(self, func: Callable[[], Any], callback: Callable[[Future[Any]], object] | None = None) -> Future[Any]:
        self._executor = self._executor or Executor(self._cluster, **{**self._cap, **self._options})
        future = self._executor.submit(func)
        if callback:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor._open.cancel()

    def terminate(self) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor.shutdown()
        self.reset_batch_stats()


register_parallel_backend("allot", AllotBackend)

"""Runs chunks on a local Dask cluster. Only plans and rows pass through the scheduler."""

import logging
import signal
from collections.abc import Generator, Sequence
from itertools import islice

from threadpoolctl import threadpool_limits

from o2search.errors import O2SearchError
from o2search.processes import WORKER_ENVIRONMENT, starting_workers
from o2search.records import ChunkRows
from o2search.search.chunks import Chunk
from o2search.search.task import run_chunk

Outcome = list[ChunkRows] | Exception

_SETTINGS = {
    "distributed.nanny.pre-spawn-environ": WORKER_ENVIRONMENT,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",  # a worker's event loop rightly waits for NumPy
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.preload": [__name__],
    "distributed.scheduler.allowed-failures": 2,
}


def dask_setup(_worker: object) -> None:
    """Dask calls this in each worker. Ctrl-C reaches them all, and only the parent should answer it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _attempt(chunk: Chunk) -> Outcome:
    try:
        return run_chunk(chunk)
    except O2SearchError as error:
        return error


def run_chunks(chunks: Sequence[Chunk], workers: int) -> Generator[tuple[Chunk, Outcome], None, None]:
    """Each chunk with its rows, or with the error that stopped it, in order of completion."""
    if len(chunks) > 1:
        yield from _on_cluster(chunks, min(workers, len(chunks)))
    elif chunks:  # a cluster would take longer to start than one chunk takes to search
        with threadpool_limits(1):
            outcome = _attempt(chunks[0])
        yield chunks[0], outcome


def _on_cluster(chunks: Sequence[Chunk], workers: int) -> Generator[tuple[Chunk, Outcome], None, None]:
    import dask
    from distributed import Client, LocalCluster, as_completed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # failures come back as results
    with (
        dask.config.set(_SETTINGS),
        starting_workers(),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # or any user of a shared machine could run code in the workers
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        waiting, running, finished = iter(chunks), {}, as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for chunk in islice(waiting, count):
                future = client.submit(_attempt, chunk, pure=False)
                running[future] = chunk
                finished.add(future)

        submit(2 * workers)
        for future in finished:
            submit(1)
            yield running.pop(future), future.exception() or future.result()

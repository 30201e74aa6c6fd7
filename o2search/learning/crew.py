"""Worker processes that make examples and scenes while the network trains."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from o2search.errors import O2SearchError
from o2search.learning.studio import Examples, Purpose, Studio
from o2search.models.base import Model
from o2search.models.registry import model_of
from o2search.models.stored import StoredModel
from o2search.processes import starting_workers
from o2search.simulation.scenes import Loudness, Scene

_studio: Studio
_untrained: Model


def _join(studio: Studio, untrained: StoredModel) -> None:
    global _studio, _untrained
    _studio, _untrained = studio, model_of(untrained)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports the interruption
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _shard(purpose: Purpose, number: int) -> Examples:
    return _studio.shard(_untrained, purpose, number)


def _over_scenes(
    function: Callable[[Any, Scene], Any],
    stored: StoredModel,
    purpose: Purpose,
    indices: list[int],
    signals: bool,
    loudness: Loudness | None,
) -> list[Any]:
    model = model_of(stored)
    return [function(model, _studio.scene(model, purpose, index, signals, loudness)) for index in indices]


class Crew:
    def __init__(self, studio: Studio, untrained: StoredModel, workers: int) -> None:
        self._workers = workers
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(workers, context, _join, (studio, untrained))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        if isinstance(error, BrokenExecutor):
            raise O2SearchError(
                "a worker died, perhaps short of memory; resume with fewer --workers"
            ) from error

    def _submit(self, *task: Any) -> Future[Any]:
        with starting_workers():  # the pool starts its processes as tasks arrive
            return self._pool.submit(*task)

    def shard(self, purpose: Purpose, number: int) -> Future[Examples]:
        return self._submit(_shard, purpose, number)

    def over_scenes(
        self,
        model: Model,
        purpose: Purpose,
        function: Callable[[Any, Scene], Any],
        count: int,
        signals: bool,
        loudness: Loudness | None = None,
    ) -> list[Any]:
        """``function(model, scene)`` for each of ``count`` scenes."""
        batches = np.array_split(np.arange(count), min(count, max(self._workers, count // 40)))
        futures = [
            self._submit(_over_scenes, function, model.stored, purpose, batch.tolist(), signals, loudness)
            for batch in batches
        ]
        waiting = tqdm(futures, desc=purpose.name.lower(), disable=None, leave=False)
        return [result for future in waiting for result in future.result()]

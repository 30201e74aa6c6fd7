"""Formats that cannot be read in part, so that a process decodes a file once and keeps it for a while."""

import threading
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from o2search.strain.files import FileSource

# Two detectors' 4096 s at 16384 Hz, or eight such files at 4096 Hz.
_KEPT_BYTES = 512 * 2**20

_kept: dict[tuple["DecodedSource", int, int], np.ndarray] = {}
_lock = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class DecodedSource(FileSource):
    @abstractmethod
    def _decode(self) -> np.ndarray:
        """The whole series times ``STRAIN_SCALE``, as float32."""

    def _read_samples(self, first: int, out: np.ndarray) -> None:
        status = Path(self.name).stat()
        key = self, status.st_size, status.st_mtime_ns
        with _lock:
            strain = _kept.pop(key, None)
            if strain is None:
                _make_room((self.end - self.start) * self.sample_rate * out.itemsize)
                strain = self._decode()
            _kept[key] = strain
        self._require_samples(len(strain), first + len(out))
        out[:] = strain[first : first + len(out)]


def _make_room(needed_bytes: int) -> None:
    """Drop the least recently read series; they come first in the dictionary."""
    while _kept and needed_bytes + sum(strain.nbytes for strain in _kept.values()) > _KEPT_BYTES:
        del _kept[next(iter(_kept))]

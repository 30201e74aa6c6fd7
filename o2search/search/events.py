"""Event lists in the format of the MLGWSC-1 mock data challenge."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from o2search.atomic import replacing
from o2search.errors import O2SearchError
from o2search.records import Search
from o2search.workdir import PathLike

if TYPE_CHECKING:
    from o2search.store.summary import Summary


@dataclass(frozen=True)
class Events:
    time: np.ndarray
    stat: np.ndarray
    var: np.ndarray  # seconds by which the time may be off

    @classmethod
    def of_scan(cls, search: Search, summary: "Summary") -> "Events":
        """The triggers that would be candidates, in order of time."""
        kept = (t for t in summary.triggers if not (t.vetoed or t.hardware_injection or t.forced))
        time, stat = np.array(sorted((t.gps, t.score) for t in kept)).reshape(-1, 2).T
        return cls(time, stat, np.full(len(time), search.time_window))

    @classmethod
    def read(cls, path: PathLike) -> "Events":
        try:
            with h5py.File(path, "r", locking=False) as file:
                columns = [np.asarray(file[field.name], float) for field in fields(cls)]
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise O2SearchError(f"{path} is not an HDF5 file with time, stat and var: {error}") from error
        if any(column.shape != (columns[0].size,) for column in columns) or np.isnan(columns).any():
            raise O2SearchError(f"{path}: time, stat and var must be lists of one length, without NaN")
        if not np.all((columns[2] >= 0) & (columns[2] <= 8)):
            raise O2SearchError(f"{path}: var must be from 0 to 8 s, or an event could match two injections")
        return cls(*columns)

    def write(self, path: PathLike) -> None:
        with replacing(Path(path)) as scratch, h5py.File(scratch, "w", locking=False) as file:
            file.update(asdict(self))

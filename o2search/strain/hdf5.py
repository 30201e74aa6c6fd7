"""HDF5 strain: GWOSC's layout, and that of the MLGWSC-1 mock data challenge."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from o2search.strain.files import FileSource
from o2search.strain.inflate import read_scaled
from o2search.strain.masks import DQ_BITS, INJECTION_BITS, Mask

STRAIN = "strain/Strain"
# Each of these is completed by "mask", "Shortnames" or "Descriptions".
QUALITY_PREFIX = "quality/simple/DQ"
INJECTION_PREFIX = "quality/injections/Inj"


@dataclass(frozen=True, kw_only=True)
class Hdf5Source(FileSource):
    read_speed_rank = 2

    dataset: str

    def _read_samples(self, first: int, out: np.ndarray) -> None:
        with _open(self.name) as file:
            dataset = file[self.dataset]
            self._require_samples(len(dataset), first + len(out))
            read_scaled(dataset, first, out)


def describe_hdf5(path: str) -> list[FileSource]:
    with _open(path) as file:
        if STRAIN in file:
            return [_gwosc_source(path, file)]
        sources: list[FileSource] = [
            _source(path, ifo, dataset, "start_time", "delta_t")
            for ifo in file
            if re.fullmatch(r"[A-Z]\d", ifo) and isinstance(file[ifo], h5py.Group)
            for dataset in file[ifo].values()
            if "start_time" in dataset.attrs
        ]
    if not sources:
        raise ValueError(f"it has neither GWOSC's {STRAIN} nor MLGWSC-1's strain datasets under H1 and L1")
    return sources


def _open(path: str) -> h5py.File:
    # HDF5's own messages do not tell a missing or forbidden file from a damaged one.
    Path(path).open("rb").close()
    # Network file systems may refuse locks. With its default driver, HDF5 would in turn refuse to
    # open a file unlocked that this process already has open with a lock.
    try:
        return h5py.File(path, "r", driver="stdio", locking=False)
    except OSError as error:
        raise ValueError("it is truncated or its HDF5 header is corrupt; download it again") from error


def _gwosc_source(path: str, file: h5py.File) -> Hdf5Source:
    if "meta/Detector" not in file:
        raise ValueError("it has no meta/Detector to name its detector")
    return _source(
        path,
        _strings(file["meta/Detector"])[0],
        file[STRAIN],
        "Xstart",
        "Xspacing",
        quality=_mask(file, QUALITY_PREFIX, DQ_BITS),
        injections=_mask(file, INJECTION_PREFIX, INJECTION_BITS),
        marked_bulk="meta/FrameType" in file,
    )


def _source(
    path: str, ifo: str, dataset: h5py.Dataset, start_key: str, spacing_key: str, **details: Any
) -> Hdf5Source:
    if dataset.ndim != 1 or dataset.dtype.kind != "f":
        raise ValueError(f"{dataset.name} is not a one-dimensional array of floats")
    first_time, spacing = _number(dataset, start_key), _number(dataset, spacing_key)
    return Hdf5Source.of_series(path, ifo, first_time, spacing, len(dataset), dataset=dataset.name, **details)


def _mask(file: h5py.File, prefix: str, usual_bits: Sequence[str]) -> Mask | None:
    if f"{prefix}mask" not in file:
        return None
    mask, names = file[f"{prefix}mask"], file.get(f"{prefix}Shortnames")
    start = _number(mask if "Xstart" in mask.attrs else file[STRAIN], "Xstart")
    return Mask(int(start), mask[()].astype(np.int64), usual_bits if names is None else _strings(names))


def _number(dataset: h5py.Dataset, key: str) -> float:
    if key not in dataset.attrs:
        raise ValueError(f"{dataset.name} has no attribute {key}")
    return float(np.asarray(dataset.attrs[key]).item())


def _strings(dataset: h5py.Dataset) -> list[str]:
    return [str(text).strip() for text in np.atleast_1d(dataset.asstr()[()])]

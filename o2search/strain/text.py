"""GWOSC's text files: a ``#`` header, then one sample a line, gzipped or not."""

import gzip
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from o2search.strain.decoded import DecodedSource
from o2search.strain.files import FileSource
from o2search.units import STRAIN_SCALE

_GZIP_SIGNATURE = b"\x1f\x8b"
_HEADER_CHARACTERS = 4096
_NUMBER = r"(\d+(?:\.\d*)?)"
_HEADER_LINES = {
    # O and S begin the names of runs, which may be given in the same words as the detector.
    "# Gravitational wave strain for EVENT for H1": r"strain\b.*\bfor ([A-NP-RT-Z]\d)\b",
    "# This file has 4096 samples per second": rf"{_NUMBER} samples per second",
    "# starting GPS 1126259447 duration 32": rf"starting GPS {_NUMBER},? duration {_NUMBER}",
}


@dataclass(frozen=True, kw_only=True)
class TextSource(DecodedSource):
    read_speed_rank = 0

    def _decode(self) -> np.ndarray:
        return _samples(self.name)


def describe_text(path: str) -> list[FileSource]:
    matches = _header(path)
    if not any(matches.values()):
        raise ValueError("it is not HDF5, GWF or text with GWOSC's three-line header")
    fields: list[str] = []
    for example, match in matches.items():
        if match is None:
            raise ValueError(f"its header lacks a line like {example!r}")
        fields += match.groups()
    ifo, (sample_rate, start, duration) = fields[0].upper(), map(float, fields[1:])
    if not sample_rate:
        raise ValueError("its header gives 0 samples per second")
    expected = round(sample_rate * duration)
    source = TextSource.of_series(path, ifo, start, 1 / sample_rate, expected)
    # One missing line would shift every later sample in time, so no part is trusted before all is counted.
    found = len(_samples(path))
    if found != expected:
        raise ValueError(
            f"it holds {found} samples, but its header promises {expected} "
            f"({duration:g} s at {sample_rate:g} Hz)"
        )
    return [source]


def has_strain_header(path: str) -> bool:
    """Whether the file begins with any line of GWOSC's header."""
    return any(_header(path).values())


def _open(path: str) -> TextIO:
    # Browsers often unpack a download and leave its name ending in .gz.
    with Path(path).open("rb") as file:
        opener = gzip.open if file.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE else open
    return opener(path, "rt", encoding="utf-8-sig", errors="replace")


def _header(path: str) -> dict[str, re.Match[str] | None]:
    with _open(path) as file:
        comments = re.match(r"(\s*#.*)*", file.read(_HEADER_CHARACTERS))
    header = re.sub(r"[^\S\n]+", " ", comments[0] if comments else "")
    return {example: re.search(pattern, header, re.IGNORECASE) for example, pattern in _HEADER_LINES.items()}


def _samples(path: str) -> np.ndarray:
    # NumPy warns of a file with no samples, which the count reports better.
    with _open(path) as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        table = np.loadtxt(file, np.float32, ndmin=2)
    if table.shape[1] != 1:
        raise ValueError(f"it has {table.shape[1]} columns where GWOSC's files have one, the strain")
    table *= STRAIN_SCALE
    return table[:, 0]

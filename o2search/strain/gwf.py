"""GWF frame files, read through LALFrame."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import deflate
import numpy as np

from o2search.strain.decoded import DecodedSource
from o2search.strain.files import GPS_TOLERANCE, FileSource
from o2search.strain.masks import DQ_BITS, INJECTION_BITS, Mask
from o2search.units import STRAIN_SCALE

GWF_SIGNATURE = b"IGWD\0"

# LAL's names for the frame format's vector types.
_FLOAT_TYPES = {2: "REAL8", 3: "REAL4"}
_SAMPLE_TYPES = _FLOAT_TYPES | {1: "INT2", 4: "INT4", 5: "INT8", 9: "UINT2", 10: "UINT4", 11: "UINT8"}
_STRAIN_CHANNEL = re.compile(r"STRAIN|Hrec_hoft|h_16384Hz", re.IGNORECASE)
_BIT_REVERSAL = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass(frozen=True, kw_only=True)
class GwfSource(DecodedSource):
    """One channel in consecutive frames of a file."""

    read_speed_rank = 1

    channel: str
    sample_type: str
    first_frame: int
    frame_count: int

    def _decode(self) -> np.ndarray:
        frames = range(self.first_frame, self.first_frame + self.frame_count)
        with _FrameFile.open(self.name) as file:
            strain = file.samples(self.channel, self.sample_type, frames, np.float32)
        strain *= STRAIN_SCALE
        return strain


def describe_gwf(path: str) -> list[FileSource]:
    with _FrameFile.open(path) as file:
        return [
            _source(path, file, channel, run)
            for channel in _strain_channels(file.channels)
            for run in _unbroken_runs([file.vector(channel, frame) for frame in range(file.frame_count)])
        ]


@dataclass(frozen=True)
class _Vector:
    """One channel in one frame, without its samples."""

    frame: int
    first_time: float
    spacing: float
    length: int
    type_code: int
    unit: str


class _FrameFile:
    def __init__(self, library: Any, path: str) -> None:
        self._library, self._path = library, path
        self._handle = library.FrameUFrFileOpen(path, "r")
        self._contents = library.FrameUFrTOCRead(self._handle)
        self.frame_count: int = self._query("NFrame")
        self.channels: list[str] = [
            self._query(f"{kind}Name", index)
            for kind in ("Proc", "Adc", "Sim")
            for index in range(self._query(f"{kind}N"))
        ]

    @classmethod
    @contextmanager
    def open(cls, path: str) -> Iterator["_FrameFile"]:
        import lal
        import lalframe

        _verify_checksum(path)
        # LAL would print each error as well as raise it.
        verbosity = lal.GetDebugLevel()
        lal.ClobberDebugLevel(0)
        try:
            yield cls(lalframe, path)
        except RuntimeError as error:
            raise ValueError(f"its frames are damaged or lack a channel (LALFrame says: {error})") from error
        finally:
            lal.ClobberDebugLevel(verbosity)

    def vector(self, channel: str, frame: int) -> _Vector:
        library = self._library
        data = library.FrameUFrChanRead(self._handle, channel, frame)
        offset = library.FrameUFrChanQueryTimeOffset(data) + library.FrameUFrChanVectorQueryStartX(data, 0)
        return _Vector(
            frame=frame,
            first_time=sum(self._query("GTimeModf", frame)) + offset,
            spacing=library.FrameUFrChanVectorQueryDx(data, 0),
            length=library.FrameUFrChanVectorQueryNData(data),
            type_code=library.FrameUFrChanVectorQueryType(data),
            unit=library.FrameUFrChanVectorQueryUnitY(data) or "",
        )

    def samples(self, channel: str, sample_type: str, frames: Sequence[int], dtype: type) -> np.ndarray:
        read = getattr(self._library, f"FrFileRead{sample_type}TimeSeries")
        file = self._library.FrFileOpenURL(self._path)
        return np.concatenate([read(file, channel, frame).data.data for frame in frames], dtype=dtype)

    def _query(self, item: str, *index: int) -> Any:
        return getattr(self._library, f"FrameUFrTOCQuery{item}")(self._contents, *index)


def _strain_channels(channels: list[str]) -> list[str]:
    """For each detector, its channel named as strain, or else its only channel that is not a mask."""
    chosen = []
    for ifo in sorted({name[:2] for name in channels if re.match(r"[A-Z]\d:", name)}):
        own = [name for name in channels if name.startswith(f"{ifo}:") and not name.endswith("MASK")]
        candidates = [name for name in own if _STRAIN_CHANNEL.search(name)] or own
        if len(candidates) > 1:
            raise ValueError(f"{ifo}'s strain could be any of {_some(candidates)}; save the one to search")
        chosen += candidates
    if not chosen:
        raise ValueError(f"it has no channel named like H1:GWOSC-4KHZ_R1_STRAIN, only {_some(channels)}")
    return chosen


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _unbroken_runs(vectors: list[_Vector]) -> list[list[_Vector]]:
    runs: list[list[_Vector]] = []
    for vector in vectors:
        if runs and _follows(vector, runs[-1][-1]):
            runs[-1].append(vector)
        else:
            runs.append([vector])
    return runs


def _follows(vector: _Vector, previous: _Vector) -> bool:
    gap = vector.first_time - previous.first_time - previous.length * previous.spacing
    return abs(gap) < GPS_TOLERANCE and vector.spacing == previous.spacing


def _source(path: str, file: _FrameFile, channel: str, run: list[_Vector]) -> GwfSource:
    ifo, first, frames = channel[:2], run[0], [vector.frame for vector in run]
    if first.type_code not in _FLOAT_TYPES:
        raise ValueError(f"its channel {channel} does not hold floats")
    return GwfSource.of_series(
        path,
        ifo,
        first.first_time,
        first.spacing,
        sum(vector.length for vector in run),
        quality=_mask(file, ifo, "DQMASK", frames, DQ_BITS),
        injections=_mask(file, ifo, "INJMASK", frames, INJECTION_BITS),
        channel=channel,
        sample_type=_FLOAT_TYPES[first.type_code],
        first_frame=first.frame,
        frame_count=len(run),
    )


def _mask(file: _FrameFile, ifo: str, suffix: str, frames: list[int], usual: Sequence[str]) -> Mask | None:
    channel = next((name for name in file.channels if name.startswith(ifo) and name.endswith(suffix)), None)
    if channel is None:
        return None
    vector = file.vector(channel, frames[0])
    if vector.spacing != 1:
        raise ValueError(f"its mask {channel} does not have one value a second")
    # GWOSC names the bits in the channel's unit: "0:DATA 1:CBC_CAT1 ...".
    named = {int(bit): name for bit, name in re.findall(r"(\d+):(\w+)", vector.unit)}
    bits = [named.get(bit, "") for bit in range(max(named) + 1)] if named else usual
    values = file.samples(channel, _SAMPLE_TYPES[vector.type_code], frames, np.float64)
    return Mask(round(vector.first_time), np.nan_to_num(values).astype(np.int64), bits)


def _verify_checksum(path: str) -> None:
    """Check the file's closing CRC before LALFrame sees it: it can hang on a damaged file."""
    with Path(path).open("rb") as file:
        header = file.read(40)
        if len(header) < 40:
            raise ValueError("it is truncated within its header")
        version, little_endian, has_checksum = header[5], header[12] == 0x34, header[39] == 1
        if version < 8 or not has_checksum:
            return
        length = file.seek(-4, 2)
        stored = int.from_bytes(file.read(), "little" if little_endian else "big")
        file.seek(0)
        # This is POSIX cksum: zlib's CRC with all bits in reverse order, over the data and then its length.
        crc = 0xFFFFFFFF
        for position in range(0, length, 2**22):
            crc = deflate.crc32(file.read(min(2**22, length - position)).translate(_BIT_REVERSAL), crc)
    length_bytes = length.to_bytes((length.bit_length() + 7) // 8, "little")
    crc = deflate.crc32(length_bytes.translate(_BIT_REVERSAL), crc)
    if int(f"{crc:032b}"[::-1], 2) != stored:
        raise ValueError("its checksum is wrong, so it is truncated or corrupt")

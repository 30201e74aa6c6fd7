"""GWOSC's once-a-second quality and injection masks, and the segments they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from igwn_segments import segment, segmentlist

DQ_BITS = ("DATA", "CBC_CAT1", "CBC_CAT2", "CBC_CAT3", "BURST_CAT1", "BURST_CAT2", "BURST_CAT3")
INJECTION_BITS = (
    "NO_CBC_HW_INJ",
    "NO_BURST_HW_INJ",
    "NO_DETCHAR_HW_INJ",
    "NO_CW_HW_INJ",
    "NO_STOCH_HW_INJ",
)

# S5 and S6 split the CBC flags by mass, and set a bit during an injection where later runs clear one.
_SET_WHEN_GOOD = {"DATA", "CBC_CAT1", "CBCHIGH_CAT1", "CBCLOW_CAT1"}
_CLEAR_WHEN_VETOED = {"CBC_CAT2", "CBCHIGH_CAT2", "CBCLOW_CAT2"}
_CLEAR_WHEN_INJECTED = {"NO_CBC_HW_INJ", "NO_BURST_HW_INJ", "NO_DETCHAR_HW_INJ"}
_SET_WHEN_INJECTED = {"HW_CBC", "HW_BURST"}


@dataclass(frozen=True)
class Mask:
    """One integer a second from GPS ``start``; ``bits`` holds the short name of each bit, lowest first."""

    start: int
    values: np.ndarray
    bits: Sequence[str]

    def all_set(self, names: set[str]) -> segmentlist:
        wanted = self._pattern(names)
        return segments_where(self.values & wanted == wanted, self.start)

    def any_set(self, names: set[str]) -> segmentlist:
        return segments_where(self.values & self._pattern(names) != 0, self.start)

    def any_clear(self, names: set[str]) -> segmentlist:
        return whole(self.start, self.start + len(self.values)) - self.all_set(names)

    def _pattern(self, names: set[str]) -> np.int64:
        return np.int64(sum(1 << bit for bit, name in enumerate(self.bits) if name in names))


def whole(start: int, end: int) -> segmentlist:
    return segmentlist([segment(start, end)] if start < end else [])


def segments_where(flags: np.ndarray, start: int) -> segmentlist:
    """The runs of true seconds, where ``flags[0]`` is the second that begins at ``start``."""
    edges = (start + np.flatnonzero(np.diff(flags, prepend=False, append=False))).tolist()
    return segmentlist(map(segment, edges[::2], edges[1::2]))


def seconds_touched(segments: segmentlist, start: int, end: int) -> np.ndarray:
    """For each second of ``[start, end)``, whether it overlaps one of the segments."""
    flags = np.zeros(end - start, bool)
    for first, last in segments:
        flags[max(int(np.floor(first)) - start, 0) : max(int(np.ceil(last)) - start, 0)] = True
    return flags


def quality_segments(
    start: int, end: int, quality: Mask | None, injections: Mask | None
) -> tuple[segmentlist, segmentlist, segmentlist]:
    """The good, vetoed and injected time of ``[start, end)``. An absent mask finds no fault."""
    good, vetoed, injected = whole(start, end), segmentlist(), segmentlist()
    if quality is not None:
        good &= quality.all_set(_SET_WHEN_GOOD)
        vetoed = quality.any_clear(_CLEAR_WHEN_VETOED)
    if injections is not None:
        injected = injections.any_clear(_CLEAR_WHEN_INJECTED) | injections.any_set(_SET_WHEN_INJECTED)
    # Every bit is clear where there is no data, which is neither a veto nor an injection.
    return good, vetoed & good, injected & good

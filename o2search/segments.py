"""The two operations on segment lists that igwn-segments lacks, or does slowly."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import itemgetter

from igwn_segments import segment, segmentlist


def overlap(segments: segmentlist, span: Sequence[float]) -> segmentlist:
    """``segments & [span]``, without walking a whole run's list."""
    start, end = span
    near = segments[
        bisect_right(segments, start, key=itemgetter(1)) : bisect_left(segments, end, key=itemgetter(0))
    ]
    return segmentlist(near) & segmentlist([segment(start, end)] if start < end else [])


def union(lists: Iterable[Iterable[Sequence[float]]]) -> segmentlist:
    """All the time in several lists of (start, end) pairs."""
    return segmentlist(segment(*span) for spans in lists for span in spans).coalesce()

"""False-alarm rates from time-slide background, and the blocks of time that pool it."""

import bisect
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from o2search.units import YEAR

Floats = NDArray[np.float64]

# O2 in 24 parts of 4.9 days of H1-L1 time, on the 2048 s grid. Moving an edge changes stored rates.
O2_BLOCK_EDGES = (
    1164556288, 1165930496, 1168850944, 1169795072, 1170589696, 1171220480, 1171777536,
    1172412416, 1173141504, 1173813248, 1174452224, 1175087104, 1175773184, 1176426496,
    1177012224, 1178122240, 1181536256, 1182349312, 1183006720, 1184512000, 1185277952,
    1185943552, 1186574336, 1187170304, 1187735552,
)  # fmt: skip
BLOCK_GRID = 2**20  # seconds; outside O2

CONFIDENT_FAR_PER_YEAR = 1.0
REMOVAL_WINDOW = 1.0  # seconds on either side of a confident event
LEAST_BACKGROUND_LEFT = 0.1  # removal never takes the background time below this share of it


class Background(NamedTuple):
    """Triggers of time slides, as parallel arrays."""

    gps_first: Floats
    gps_second: Floats
    score: Floats
    weight: Floats


class Rates(NamedTuple):
    """One value a trigger, under the names of the ``triggers`` table's columns."""

    far_per_year: Floats
    ifar_years: Floats
    far_inclusive_per_year: Floats
    louder_count: Floats
    background_time: Floats
    far_is_bound: NDArray[np.bool_]


def block_at(gps: float) -> tuple[int, int]:
    """The half-open block that holds a time."""
    first, last = O2_BLOCK_EDGES[0], O2_BLOCK_EDGES[-1]
    if first <= gps < last:
        index = bisect.bisect_right(O2_BLOCK_EDGES, gps)
        return O2_BLOCK_EDGES[index - 1], O2_BLOCK_EDGES[index]
    start = int(gps // BLOCK_GRID) * BLOCK_GRID
    end = start + BLOCK_GRID
    return (start, min(end, first)) if gps < first else (max(start, last), end)


def blocks_over(start: float, end: float) -> list[tuple[int, int]]:
    """The blocks that share time with a half-open span."""
    blocks = [block_at(start)]
    while blocks[-1][1] < end:
        blocks.append(block_at(blocks[-1][1]))
    return blocks


def false_alarm_rate(louder_count: Floats | float, background_time: Floats | float) -> Floats | float:
    """Per year, from the background at least as loud and the seconds that it was collected in."""
    return (louder_count + 1) * YEAR / background_time


def rate_triggers(
    gps: Floats,
    score: Floats,
    slides: Floats,
    removable: NDArray[np.bool_],
    background: Background,
    background_time: float,
) -> Rates:
    """Rate one block's triggers, loudest first, removing each confident one from the background.

    Parameters
    ----------
    gps, score : shape (triggers,)
    slides : shape (triggers,)
        How many slides each trigger's time took part in.
    removable : shape (triggers,)
        False for a trigger whose time is vetoed, and so is not in the background.
    background_time : float
        Seconds, above zero.
    """
    loudest_first = np.argsort(-background.score, kind="stable")
    rows = Background(*(column[loudest_first] for column in background))
    at_least_as_loud = np.searchsorted(-rows.score, -score, side="right")
    inclusive_count = np.concatenate([[0.0], np.cumsum(rows.weight)])[at_least_as_loud]

    times = np.concatenate([rows.gps_first, rows.gps_second])
    by_time = np.argsort(times)
    row_by_time = np.tile(np.arange(len(rows.score)), 2)[by_time]
    near_start = np.searchsorted(times[by_time], gps - REMOVAL_WINDOW, side="left")
    near_end = np.searchsorted(times[by_time], gps + REMOVAL_WINDOW, side="right")

    weight_left = rows.weight.astype(np.float64)
    time_left = background_time
    louder_count = np.empty(len(gps))
    time_used = np.empty(len(gps))
    for index in np.lexsort((gps, -score)):
        louder = weight_left[: at_least_as_loud[index]]
        louder_count[index], time_used[index] = louder.sum(), time_left
        if not removable[index]:
            continue
        own_rows = row_by_time[near_start[index] : near_end[index]]
        own_weight = weight_left[own_rows]
        weight_left[own_rows] = 0
        # A loud event can be outranked by its own slides alone; `louder` is a view, now without them.
        if not louder.any() or false_alarm_rate(louder_count[index], time_left) < CONFIDENT_FAR_PER_YEAR:
            removed_time = 2 * 2 * REMOVAL_WINDOW * slides[index]  # both sides, in both detectors
            time_left = max(time_left - removed_time, LEAST_BACKGROUND_LEFT * background_time)
        else:
            weight_left[own_rows] = own_weight

    far = np.asarray(false_alarm_rate(louder_count, time_used))
    inclusive_far = np.asarray(false_alarm_rate(inclusive_count, background_time))
    return Rates(far, 1 / far, inclusive_far, louder_count, time_used, louder_count == 0)

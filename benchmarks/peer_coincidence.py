"""Same-template coincidences between two detectors' triggers, unslid and in time slides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pycbc.events.coinc import cluster_coincs, time_coincidence

from benchmarks.peer_bank import SAMPLE_RATE
from benchmarks.peer_ranking import MAX_DELAY, Ranking
from benchmarks.peer_triggers import Triggers
from o2search.simulation.waveforms import Rows

EVENT_WINDOW = 1.0

_WINDOW = (MAX_DELAY + 0.5) / SAMPLE_RATE


@dataclass(frozen=True)
class Coincidences(Rows):
    time: np.ndarray  # in the first detector
    slide: np.ndarray
    stat: np.ndarray


@dataclass(frozen=True)
class TemplateTriggers:
    """Both detectors' triggers from one template in one segment."""

    ranking: Ranking
    first: Triggers
    second: Triggers

    def coincidences(self, floor: float, step: float) -> Iterator[Coincidences]:
        """All that rank above ``floor``, in slides by every multiple of ``step`` seconds."""
        # Nearly all pairs are of two quiet triggers, so each level meets only those that could lift it.
        level, partner = np.ceil(self.ranking.ceiling(0, self.first)), self.ranking.ceiling(1, self.second)
        level = np.minimum(level, np.ceil(floor - partner.min(initial=0)))
        for value in np.unique(level):
            first, second = self.first[level == value], self.second[partner >= floor - value]
            if len(second):
                rows, partners, slide = time_coincidence(first.time, second.time, _WINDOW, step)
                first, second = first[rows], second[partners]
                stat = self.ranking.coincident(first, second, first.time - second.time - slide * step)
                yield Coincidences(first.time, slide, stat)[stat > floor]


def events(templates: Sequence[TemplateTriggers], floor: float, step: float = 0.0) -> Coincidences:
    """The best coincidence of each second in each slide. With no ``step``, only the unslid ones."""
    none = Coincidences(np.empty(0), np.empty(0, int), np.empty(0))
    found = Coincidences.joining([none, *(c for one in templates for c in one.coincidences(floor, step))])
    if not len(found):
        return found
    return found[
        cluster_coincs(found.stat, found.time, found.time, found.slide, 0, EVENT_WINDOW, method="cython")
    ]


def slid_time(livetime: float, step: float) -> float:
    """Slides do not wrap around, so each overlaps for as much less time as it is shifted."""
    return float(2 * np.sum(livetime - np.arange(step, livetime, step)))

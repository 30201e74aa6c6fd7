"""Clustering of peaks in time."""

import numpy as np


def loudest_within(
    times: np.ndarray, scores: np.ndarray, window: float, groups: np.ndarray | None = None
) -> np.ndarray:
    """Indices, in order of group and time, of the peaks that none of their group within ``window`` beats.

    Of equal peaks the earlier wins. A peak's fate depends on its neighbours alone, so chunks that
    overlap by the window agree on it.
    """
    groups = np.zeros(len(times), int) if groups is None else groups
    order = np.lexsort((times, groups))
    times, scores, groups = times[order], scores[order], groups[order]
    keep = np.ones(len(order), bool)
    for step in range(1, len(order)):
        near = (times[step:] - times[:-step] <= window) & (groups[step:] == groups[:-step])
        if not near.any():
            break
        later_wins = scores[step:] > scores[:-step]
        keep[:-step] &= ~(near & later_wins)
        keep[step:] &= ~(near & ~later_wins)
    return order[keep]

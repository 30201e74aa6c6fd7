from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from igwn_segments import segment, segmentlist
from scipy import stats

from o2search.significance import O2_BLOCK_EDGES, Background, block_at, blocks_over, rate_triggers
from o2search.units import DAY, YEAR


def rate(triggers, rows, background_time=YEAR / 10, slides=100, removable=None):
    gps, score = np.array(triggers, dtype=float).reshape(-1, 2).T
    background = Background(*np.array(rows, dtype=float).reshape(-1, 4).T)
    removable = np.full(len(gps), True) if removable is None else np.array(removable)
    return rate_triggers(gps, score, np.full(len(gps), slides), removable, background, background_time)


def test_o2_blocks_share_the_coincident_time_equally(shared_data):
    def observing(ifo):
        rows = np.loadtxt(shared_data / "segments" / f"O2_{ifo}_DATA.txt", dtype=int)
        return segmentlist(segment(start, end) for start, end, _ in rows.tolist()).coalesce()

    starts, ends = np.array(observing("H1") & observing("L1")).T
    elapsed = np.cumsum(ends - starts)
    blocks = round(elapsed[-1] / (5 * DAY))
    targets = np.arange(1, blocks) * elapsed[-1] / blocks
    index = np.searchsorted(elapsed, targets)
    inner = np.round((ends[index] - (elapsed[index] - targets)) / 2048)
    edges = 2048 * np.array([np.floor(1164556817 / 2048), *inner, np.ceil(1187733618 / 2048)])
    assert edges.tolist() == list(O2_BLOCK_EDGES)


@given(st.floats(0, 2e9) | st.sampled_from(O2_BLOCK_EDGES))
def test_every_time_is_in_its_block(gps):
    start, end = block_at(gps)
    assert start <= gps < end
    assert block_at(start) == block_at(end - 1e-3) == (start, end)


def test_blocks_tile_time_on_the_chunk_grid():
    blocks = blocks_over(1160000000, 1190000000)
    assert all(before[1] == after[0] and after[0] % 2048 == 0 for before, after in pairwise(blocks))
    assert blocks_over(*blocks[3]) == [blocks[3]]


def test_rate_counts_weighted_background_at_least_as_loud():
    rates = rate([(0, 6), (50, 5)], [(10, 20, 6, 1), (30, 40, 5.5, 8), (30, 60, 4, 8)])
    assert rates.louder_count.tolist() == [1, 9]
    assert rates.far_per_year == pytest.approx([20, 100])
    assert rates.far_inclusive_per_year == pytest.approx([20, 100])
    assert rates.ifar_years == pytest.approx([0.05, 0.01])
    assert not rates.far_is_bound.any()


def test_no_background_gives_a_bound_and_no_triggers_give_nothing():
    assert rate([(0, 6)], []).far_is_bound.all()
    assert rate([], [(1, 2, 3, 4)]).far_per_year.size == 0


def test_event_outranked_only_by_its_own_slides_keeps_them_and_is_then_removed():
    rows = [(100.5, 300, 30, 1), (400, 99.1, 10, 1), (101.5, 500, 7, 1)]
    rates = rate([(200, 6), (100, 20)], rows, background_time=10_000)
    assert rates.louder_count.tolist() == [1, 1]
    assert rates.background_time.tolist() == [10_000 - 4 * 100, 10_000]
    assert rates.far_inclusive_per_year[0] == pytest.approx(4 * YEAR / 10_000)


@pytest.mark.parametrize(("years", "left"), [(3, 1), (1, 2)])
def test_rate_under_one_a_year_is_confident(years, left):
    rates = rate([(100, 20), (200, 6)], [(0, 50, 30, 1), (100, 300, 10, 1)], background_time=years * YEAR)
    assert rates.louder_count.tolist() == [1, left]


def test_removal_goes_on_past_a_trigger_that_is_not_confident():
    rates = rate([(0, 30), (100, 20), (200, 6)], [(100, 300, 40, 1), (100, 400, 10, 1)])
    assert rates.louder_count.tolist() == [1, 1, 0]


def test_vetoed_trigger_is_rated_and_removes_nothing():
    rates = rate([(100, 20), (200, 6)], [(100, 300, 10, 1)], removable=[False, True])
    assert rates.louder_count.tolist() == [0, 1]
    assert rates.background_time[0] == rates.background_time[1]


def test_removal_never_uses_up_the_background_time():
    assert rate([(3 * k, 50 - k) for k in range(20)], [], background_time=1000).background_time.min() == 100


def simulated_block(rng, loud_events):
    """Five days with exponential scores, 200 slides, and quiet background thinned tenfold."""
    livetime, slides, triggers = 5 * DAY, 200, 20
    gps = rng.uniform(0, livetime, rng.poisson(triggers))
    score = rng.exponential(size=len(gps))
    slid_score = rng.exponential(size=rng.poisson(triggers * slides))
    slid_score = slid_score[(slid_score > 2) | (rng.random(len(slid_score)) < 0.1)]
    rows = [*rng.uniform(0, livetime, (2, len(slid_score))), slid_score, np.where(slid_score > 2, 1.0, 10.0)]
    # A loud event also pairs with noise in most slides, in either detector.
    event_gps, event_score = rng.uniform(0, livetime, loud_events), rng.uniform(30, 60, loud_events)
    echoes = np.stack([np.repeat(event_gps, 100), rng.uniform(0, livetime, 100 * loud_events)])
    echoes = [*rng.permuted(echoes, axis=0), rng.uniform(3, 25, 100 * loud_events), np.ones(echoes.shape[1])]
    everything = np.column_stack([np.append(gps, event_gps), np.append(score, event_score)])
    rates = rate(everything, np.hstack([rows, echoes]).T, livetime * slides, slides)
    return rates.far_per_year[: len(gps)], rates.far_inclusive_per_year[: len(gps)]


@pytest.mark.parametrize("loud_events", [0, 5])
def test_counts_below_each_rate_are_poisson(loud_events):
    rng = np.random.default_rng(1)
    blocks = [simulated_block(rng, loud_events) for _ in range(400)]
    for per_block in (0.05, 0.2, 1, 3):
        limit = per_block * YEAR / (5 * DAY)
        counts = np.array([np.sum(far <= limit) for far, _ in blocks])
        low, high = stats.poisson.interval(0.999, per_block * len(blocks))
        assert low <= counts.sum() <= high
        assert counts.var() / counts.mean() == pytest.approx(1, abs=0.3)
    if loud_events:  # without removal, the events would hide the noise triggers
        assert sum(np.sum(inclusive <= limit) for _, inclusive in blocks) < low / 2

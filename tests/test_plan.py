import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from igwn_segments import segment, segmentlist

from o2search.detectors import parse_pair
from o2search.errors import O2SearchError
from o2search.models.base import Slides
from o2search.models.registry import MODELS
from o2search.search.plan import CHUNK, pieces, searchable_time
from o2search.search.slides import background_time
from o2search.simulation.mock import NoiseSource


def source(ifo, start, end, *, rate=4096, bulk=False, good=None):
    good = segmentlist([segment(start, end)]) if good is None else good
    masks = {"good": good, "vetoed": segmentlist(), "injected": segmentlist()}
    name = f"{ifo}-{start}-{end}-{rate}-{bulk}"
    return NoiseSource(
        name=name, ifo=ifo, start=start, end=end, sample_rate=rate, bulk=bulk, noise=None, **masks
    )


sources = st.builds(
    lambda ifo, start, length, rate, bulk: source(ifo, start, start + length, rate=rate, bulk=bulk),
    st.sampled_from(["L1", "H1"]),
    st.integers(0, 6000),
    st.integers(1, 5000),
    st.sampled_from([1024, 4096]),
    st.booleans(),
)


@given(st.lists(sources, max_size=10))
def test_each_second_is_planned_once_inside_one_chunk_and_away_from_edges(held):
    planned = list(pieces(held, "L1-H1"))
    assert sum(piece.end - piece.start for piece in planned) == abs(searchable_time(held, "L1-H1"))
    for piece in planned:
        assert piece.start // CHUNK == (piece.end - 1) // CHUNK
        assert [stretch.ifo for stretch in piece.stretches] == ["L1", "H1"]
        assert all(segment(piece.start - 4, piece.end + 4) in stretch.good for stretch in piece.stretches)


@given(st.lists(sources, max_size=10))
def test_no_more_than_four_seconds_are_lost_at_an_edge(held):
    def inside(ifo):
        spans = (segment(s.start + 4, s.end - 4) for s in held if s.ifo == ifo and s.end - s.start >= 10)
        return segmentlist(spans).coalesce()

    assert not (inside("L1") & inside("H1")) - searchable_time(held, "L1-H1")


def test_bulk_strain_is_preferred_and_then_the_higher_rate():
    held = [
        source("L1", 0, 100, bulk=True),
        source("L1", 50, 200, rate=16384),
        source("L1", 20, 300, rate=1024),
    ]
    chosen = [(piece.start, piece.end, piece.stretches[0].sample_rate) for piece in pieces(held, "L1")]
    assert chosen == [(4, 96, 4096), (96, 196, 16384), (196, 296, 1024)]


def test_all_of_o2_loses_only_its_edges(shared_data):
    held = []
    for ifo in ("L1", "H1"):
        good = segmentlist(
            segment(a, b) for a, b, _ in np.loadtxt(shared_data / f"segments/O2_{ifo}_DATA.txt", int).tolist()
        )
        held.append(source(ifo, *good.extent(), bulk=True, good=good))
    assert 10_217_876 - 8 * 1010 <= abs(searchable_time(held, "L1-H1")) < 10_217_876
    background = sum(
        len(MODELS["chirpnet"].slides(p.start, p.end, MODELS["chirpnet"].default_slides).shifts)
        * (p.end - p.start)
        for p in pieces(held, "L1-H1")
    )
    assert background > 100 * 365.25 * 86400


spans = st.lists(st.tuples(st.integers(0, 39), st.integers(1, 10)), max_size=4).map(
    lambda found: segmentlist(segment(100 + a, min(100 + a + length, 140)) for a, length in found).coalesce()
)


@given(spans, spans, st.lists(st.integers(1, 39), min_size=1, max_size=5))
def test_background_time_counts_the_seconds_that_really_meet(live, vetoed, shifts):
    expected = sum(
        second + 0.5 in live and 100 + (second - 100 + shift) % 40 + 0.5 not in vetoed
        for second in range(100, 140)
        for shift in shifts
    )
    assert background_time(live, vetoed, Slides(100, 140, np.array(shifts, float))) == pytest.approx(expected)


@given(st.sampled_from(list(MODELS.values())), st.integers(1, 2048), st.integers(0, 3000))
def test_slides_are_distinct_and_never_near_zero_lag(model, length, count):
    shifts = model.slides(0, length, count).shifts
    allowed = max(int((length - 2 * model.least_shift) / model.slide_step + 1e-6) + 1, 0)
    assert len(shifts) in (min(count, allowed), min(count, allowed - 1))
    assert np.all(np.diff(shifts) > 0.99 * model.slide_step)
    assert np.all(np.minimum(shifts, length - shifts) > model.least_shift - 1e-6)


@pytest.mark.parametrize("text", ["L1-H1", "H1-L1", "h1l1", "HL", "l1,h1", " L1 H1 "])
def test_spellings_of_a_pair(text):
    assert parse_pair(text) == "L1-H1"


@pytest.mark.parametrize("text", ["", "H1-H1", "H1-L1-V1", "K1", "H2-L1"])
def test_what_is_not_a_pair(text):
    with pytest.raises(O2SearchError, match="not a detector pair"):
        parse_pair(text)

"""Masks as segments, joining sources, reading across them, and finding dead data."""

import pickle
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from igwn_segments import segment, segmentlist

from o2search.strain.inventory import find_strain
from o2search.strain.masks import DQ_BITS, INJECTION_BITS, Mask, quality_segments
from o2search.strain.source import StrainSource
from o2search.strain.stretches import dead_seconds, stretches
from o2search.strain.write import write_gwosc_hdf5
from o2search.units import STRAIN_SCALE

BOUNDARY = 1186742272


@dataclass(frozen=True, kw_only=True)
class Counter(StrainSource):
    """Each sample is its own number, counted from GPS 0."""

    def read(self, start, end, out):
        assert self.start <= start < end <= self.end
        out[:] = np.arange(start * self.sample_rate, end * self.sample_rate)


def counter(start, end, rate=1024, bulk=False, ifo="H1", name=None):
    return Counter(
        name=name or f"{start}-{end}",
        ifo=ifo,
        start=start,
        end=end,
        sample_rate=rate,
        bulk=bulk,
        good=segmentlist([segment(start, end)]),
        vetoed=segmentlist([segment(start, start + 1)]),
        injected=segmentlist([segment(end - 1, end)]),
    )


def seconds(segments):
    assert segments == segmentlist(segments).coalesce()
    return {second for first, last in segments for second in range(first, last)}


@given(st.lists(st.tuples(st.integers(0, 127), st.integers(0, 31)), min_size=1, max_size=30))
def test_masks_become_segments(values):
    quality, injections = np.array(values).T
    good, vetoed, injected = quality_segments(
        100, 100 + len(values), Mask(100, quality, DQ_BITS), Mask(100, injections, INJECTION_BITS)
    )
    analysed = {100 + t: pair for t, pair in enumerate(values) if pair[0] & 3 == 3}
    assert seconds(good) == set(analysed)
    assert seconds(vetoed) == {t for t, (dq, _) in analysed.items() if not dq & 4}
    assert seconds(injected) == {t for t, (_, inj) in analysed.items() if inj & 7 != 7}


def test_time_that_the_mask_does_not_cover_is_not_good():
    assert quality_segments(0, 10, Mask(2, np.full(3, 127), DQ_BITS), None) == ([(2, 5)], [], [])


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.data())
def test_adjacent_sources_read_and_clip_as_one(lengths, data):
    edges = list(accumulate(lengths, initial=10))
    sources = [counter(*span) for span in pairwise(edges)]
    (stretch,) = stretches(data.draw(st.permutations([*sources, counter(0, 10, ifo="L1")])), "H1")
    assert stretch.good == [(10, edges[-1])]
    start, end = sorted(data.draw(st.integers(5, edges[-1] + 5)) for _ in range(2))
    inside = set(range(start, end)) & set(range(10, edges[-1]))

    clipped = pickle.loads(pickle.dumps(stretch.clip(start, end)))
    assert set(range(clipped.start, clipped.end)) == inside
    assert list(clipped.sources) == [source for source in sources if seconds(source.good) & inside]
    assert stretch.names(start, end) == tuple(source.name for source in clipped.sources)
    for flag in "good", "vetoed", "injected":
        assert seconds(getattr(clipped, flag)) == seconds(getattr(stretch, flag)) & inside
    strain = clipped.read(clipped.start, clipped.end)
    assert strain.dtype == np.float32
    np.testing.assert_array_equal(strain, np.arange(clipped.start * 1024, clipped.end * 1024))


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(1, 3), st.sampled_from([1024, 4096]), st.booleans()))
)
def test_each_distinct_source_is_in_one_stretch_of_its_own_kind(layouts):
    sources = [counter(t, t + n, rate, bulk, name=str(i)) for i, (t, n, rate, bulk) in enumerate(layouts)]
    found = stretches(sources, "H1")
    assert found == stretches(reversed(sources), "H1")
    used = [(source.start, source.end, source.sample_rate) for each in found for source in each.sources]
    assert sorted(used) == sorted({(source.start, source.end, source.sample_rate) for source in sources})
    for stretch in found:
        for a, b in pairwise(stretch.sources):
            assert (a.end, a.sample_rate, a.bulk) == (b.start, b.sample_rate, b.bulk)


def test_order_of_preference():
    sources = [
        counter(3, 9, 4096, bulk=True),
        counter(0, 4, 16384),
        counter(0, 30, 4096),
        counter(2, 6, 4096, name="a"),
        counter(1, 5, 4096, name="b"),
        counter(0, 100, 1024),
    ]
    assert [stretch.sources for stretch in stretches(sources[::-1], "H1")] == [(s,) for s in sources]


def test_the_bulk_file_is_preferred_to_an_event_file(tmp_path):
    write_gwosc_hdf5(tmp_path / "bulk.hdf5", "H1", BOUNDARY, 1024, np.ones(4096), bulk=True)
    write_gwosc_hdf5(tmp_path / "a-copy.hdf5", "H1", BOUNDARY, 1024, np.ones(4096))
    write_gwosc_hdf5(tmp_path / "event.hdf5", "H1", BOUNDARY - 1, 4096, np.ones(8 * 4096))
    found = stretches(find_strain([tmp_path], None).sources, "H1")
    names = [stretch.names(BOUNDARY, BOUNDARY + 4) for stretch in found]
    assert names == [(str(tmp_path / "bulk.hdf5"),), (str(tmp_path / "event.hdf5"),)]


@pytest.mark.parametrize("next_file", ["absent", "present", "lost after listing"])
def test_a_span_that_ends_on_a_file_boundary(tmp_path, next_file):
    expected = np.arange(8 * 1024, dtype=np.float32)
    write_gwosc_hdf5(tmp_path / "a.hdf5", "H1", BOUNDARY - 4, 1024, expected[:4096] / STRAIN_SCALE)
    if next_file != "absent":
        write_gwosc_hdf5(tmp_path / "b.hdf5", "H1", BOUNDARY, 1024, expected[4096:] / STRAIN_SCALE)
    (stretch,) = stretches(find_strain([tmp_path], None).sources, "H1")
    if next_file == "lost after listing":
        (tmp_path / "b.hdf5").unlink()

    np.testing.assert_array_equal(stretch.read(BOUNDARY - 3, BOUNDARY), expected[1024:4096])
    assert stretch.names(BOUNDARY - 3, BOUNDARY - 1 / 64) == stretch.names(BOUNDARY - 3, BOUNDARY)
    assert len(stretch.names(BOUNDARY - 3, BOUNDARY)) == 1
    assert len(stretch.names(BOUNDARY - 3, BOUNDARY + 1 / 64)) == len(stretch.sources)
    if next_file == "present":
        np.testing.assert_array_equal(stretch.read(BOUNDARY - 3, BOUNDARY + 1), expected[1024:5120])
    if next_file == "absent":
        with pytest.raises(ValueError, match="not within"):
            stretch.read(BOUNDARY - 3, BOUNDARY + 1)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 4095) | st.sampled_from([960, 961, 1000, 4032, 4033]),
            st.sampled_from([1, 33, 63, 64, 65, 1024]),
            st.sampled_from([0.0, 3.0, np.nan, np.inf]),
        ),
        max_size=3,
    )
)
def test_dead_seconds_agree_with_a_sample_by_sample_search(faults):
    strain = np.random.default_rng(0).normal(size=4096).astype(np.float32)
    for first, length, value in faults:
        strain[first : first + length] = value
    expected = set()
    for value, run in groupby(range(4096), strain.tolist().__getitem__):
        indices = list(run)
        if len(indices) >= 64 or not np.isfinite(value):
            expected |= {100 + index // 1024 for index in indices}
    assert seconds(dead_seconds(strain, 100, 1024)) == expected

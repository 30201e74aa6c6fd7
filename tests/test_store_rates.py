from dataclasses import replace

import pytest
from store_support import CHIRPNET, RESNET, T0, chunk, column, select, store

from o2search.records import Slid, Trigger
from o2search.store import rates
from o2search.store.rates import update_rates
from o2search.store.summary import summarise
from o2search.units import YEAR

pytest_plugins = ["store_fixtures"]

CHUNK_YEARS = 100 * 2048 / YEAR
VIRGO = replace(CHIRPNET, pair="L1-V1")


def fars(engine):
    return column(engine, "SELECT far_per_year FROM triggers ORDER BY gps")


def store_and_rate(engine, *rows):
    store(engine, *rows)
    for search in {one.search for one in rows}:
        update_rates(engine, search)


def test_background_is_pooled_within_a_block_and_a_search(engine):
    store_and_rate(
        engine,
        chunk(T0 - 2048, triggers=[(T0 - 1, 7)]),
        chunk(T0, triggers=[(T0, 7)]),
        chunk(T0 + 2048, background=[(T0 + 3000, T0 + 3100, 8, 3)]),
        chunk(T0, search=RESNET, background=[(T0 + 30, T0 + 90, 9, 1)]),
    )
    assert fars(engine) == pytest.approx([1 / CHUNK_YEARS, 4 / (2 * CHUNK_YEARS)])
    assert [trigger.far_is_bound for trigger in summarise(engine, CHIRPNET).triggers] == [True, False]


def test_forced_and_unslid_triggers_have_no_rate_and_vetoed_ones_do(engine):
    flagged = [Trigger(T0 + 1, 1, forced=True), Trigger(T0 + 5, 9, vetoed=True)]
    store_and_rate(
        engine,
        chunk(T0 - 2048, triggers=[(T0 - 9, 7)], slides=0),
        chunk(triggers=[*flagged, Trigger(T0 + 9, 8, hardware_injection=True), (T0 + 20, 7)]),
        chunk(T0 + 2048, triggers=[(T0 + 2048, 30)], slides=0),
    )
    assert fars(engine) == [None, None, *[pytest.approx(1 / CHUNK_YEARS)] * 3, None]


def test_span_across_a_block_edge_is_shared(engine):
    rows = chunk(T0 - 100, length=400, triggers=[(T0 - 5, 7), (T0 + 5, 7)])
    store_and_rate(engine, replace(rows, slid=[Slid(T0 - 100, T0 + 300, 10, 4000)]))
    assert column(engine, "SELECT background_time FROM triggers ORDER BY gps") == [1000, 3000]


def test_rerun_after_an_interruption_rates_only_what_changed(engine, monkeypatch):
    store_and_rate(engine, chunk(T0 - 2048, triggers=[(T0 - 1, 7)]), chunk(triggers=[(T0, 7)]))
    store(engine, chunk(T0 + 2048))

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rates, "rate_triggers", interrupt)
        update_rates(engine, CHIRPNET)

    rated, rate_triggers = [], rates.rate_triggers
    monkeypatch.setattr(rates, "rate_triggers", lambda *a: rated.append(a[0][0]) or rate_triggers(*a))
    for _ in range(2):
        store_and_rate(engine, chunk(T0 + 2048))
    assert rated == [T0]
    assert fars(engine) == pytest.approx([1 / CHUNK_YEARS, 0.5 / CHUNK_YEARS])


def test_candidate_is_the_rarest_trigger_times_the_searches_that_slid(engine):
    store_and_rate(
        engine,
        chunk(triggers=[(T0 + 10, 7)]),
        chunk(search=RESNET, triggers=[(T0 + 10.4, 6)], slides=200),
        chunk(search=VIRGO),
        chunk(T0 - 2048, search=replace(CHIRPNET, pair="H1-V1")),
        chunk(search=replace(CHIRPNET, mass="mid"), triggers=[(T0 + 9.9, 99), (T0 + 50, 6)], slides=0),
    )
    far = 3 / (2 * CHUNK_YEARS)
    columns = "gps, model, far_per_year, ifar_years, trials, searches_fired"
    assert select(engine, f"SELECT {columns} FROM candidates ORDER BY gps") == [
        (T0 + 10.4, "resnet50", pytest.approx(far), pytest.approx(1 / far), 3, 3),
        (T0 + 50, "chirpnet", None, None, 3, 1),
    ]


@pytest.mark.parametrize("searches", [(CHIRPNET, VIRGO, RESNET), (RESNET, VIRGO, CHIRPNET)])
@pytest.mark.parametrize("slides", [0, 100])
def test_ties_do_not_depend_on_the_order_of_scans(engine, searches, slides):
    store_and_rate(engine, *(chunk(search=one, triggers=[(T0, 7)], slides=slides) for one in searches))
    assert select(engine, "SELECT model, pair FROM candidates") == [("chirpnet", "L1-H1")]


def test_candidates_leave_out_vetoes_injections_and_forced_peaks(engine):
    flagged = [
        Trigger(T0 + 10, 9, vetoed=True),
        Trigger(T0 + 20, 9, hardware_injection=True),
        Trigger(T0 + 30, 1, forced=True),
        Trigger(T0 + 40, 9, vetoed=True),
    ]
    virgo = chunk(search=VIRGO, triggers=[(T0 + 20.1, 7), (T0 + 40, 7)])
    store_and_rate(engine, chunk(triggers=flagged), virgo)
    assert select(engine, "SELECT gps, pair, searches_fired FROM candidates") == [(T0 + 40, "L1-V1", 1)]

import csv
import subprocess
import sys

import pytest

from o2search.archive.catalogs import BUILTIN_CATALOGS, CatalogEvent, find_event, load_catalog
from o2search.errors import O2SearchError
from o2search.workdir import Workdir

pytest_plugins = ["gwosc_standin"]


@pytest.fixture
def workdir(tmp_path):
    return Workdir.at(tmp_path)


@pytest.fixture
def real_events(gwosc, shared_data):
    """The stand-in, holding GWOSC's real table of event versions."""
    with (shared_data / "api" / "v2_event-versions.csv").open() as file:
        for row in csv.DictReader(file):
            numbers = {key: float(value) if value else None for key, value in list(row.items())[7:]}
            version = int(row["version"])
            gwosc.add_event(
                row["name"], float(row["gps"]), version=version, catalog=row["catalog"], **numbers
            )
    return gwosc


def test_builtin_catalogs_need_no_network(gwosc, workdir):
    assert [len(load_catalog(name.lower(), workdir)) for name in BUILTIN_CATALOGS] == [11, 14, 7]
    assert (
        find_event("gw170814", workdir) == find_event("170814", workdir) == find_event("GW170814-v3", workdir)
    )
    assert find_event("151012.2", workdir).catalog == "GWTC-1-marginal"
    assert find_event("GW170817A", workdir).gps != find_event("GW170817", workdir).gps
    assert gwosc.requests == []


def test_builtin_catalogs_load_no_network_library():
    code = (
        "import sys; from o2search.archive.catalogs import *; find_event('GW170814', Workdir.at());"
        "assert not {'gwosc', 'requests', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_builtin_tables_agree_with_gwosc(real_events, workdir):
    def numbers_of(event):
        return {key: value for key, value in vars(event).items() if isinstance(value, int | float)}

    for event in real_events.events:
        event["catalog"] += "-served"
    for name in ("GWTC-1-confident", "GWTC-1-marginal"):
        for ours, theirs in zip(
            load_catalog(name, workdir), load_catalog(f"{name}-served", workdir), strict=True
        ):
            assert (ours.name, ours.catalog) == (theirs.name, name)
            assert numbers_of(ours) == pytest.approx(numbers_of(theirs), rel=1e-12)


def test_ias_times_agree_with_their_source(shared_data, workdir):
    with (shared_data / "catalogs" / "IAS_O2_new_events.csv").open() as file:
        expected = {row["name"]: float(row["gps"]) for row in csv.DictReader(file)}
    assert {event.name: event.gps for event in load_catalog("IAS-O2", workdir)} == expected


def test_masses_are_redshifted_or_absent(gwosc, workdir):
    masses = {"mass_1_source": 30, "mass_2_source": 20, "chirp_mass_source": 21}
    gwosc.add_event("GW190401", 1238200000.5, redshift=0.5, far=0.25, network_matched_filter_snr=9, **masses)
    gwosc.add_event("GW190402", 1238300000.5, chirp_mass=33, **masses)
    assert load_catalog("GWTC-2", workdir) == [
        CatalogEvent("GW190401", 1, "GWTC-2", 1238200000.5, 45, 30, 31.5, 9, 0.25),
        CatalogEvent("GW190402", 1, "GWTC-2", 1238300000.5, None, None, 33, None, None),
    ]


def test_another_catalog_is_paged_and_then_cached(real_events, workdir):
    events = load_catalog("gwtc-3-CONFIDENT", workdir)
    assert len(events) == 35
    real_events.down = True
    assert load_catalog("GWTC-3-confident", workdir) == events


def test_a_catalog_gives_each_event_once(real_events, workdir):
    events = load_catalog("O1_O2-Preliminary", workdir)
    assert [event.version for event in events if event.name == "GW170817"] == [2]


def test_a_wrong_catalog_name_lists_the_right_ones(real_events, workdir):
    with pytest.raises(O2SearchError, match=r"'GWTC-9'.*GWTC-2\.1-confident.*IAS-O2"):
        load_catalog("GWTC-9", workdir)
    real_events.down = True
    with pytest.raises(O2SearchError, match=r"'GWTC-9'.*IAS-O2.*connection failed"):
        load_catalog("GWTC-9", workdir)


def test_another_event_is_found_and_then_cached(real_events, workdir):
    event = find_event("gw190521", workdir)
    assert (event.name, event.catalog) == ("GW190521", "GWTC-2.1-confident")
    assert find_event("GW230529", workdir).name == "GW230529_181500"
    assert find_event("GW170817-v2", workdir).catalog == "O1_O2-Preliminary"
    real_events.down = True
    assert find_event("GW190521", workdir) == event


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("GW170815", "no event named 'GW170815'"),
        ("GW170814-v9", "no event named 'GW170814-v9'"),
        ("GW190828", "GW190828_063405, GW190828_065509"),
        ("", "not an event name"),
        ("GW170814 GW170817", "not an event name"),
    ],
)
def test_bad_event_names(real_events, workdir, name, message):
    with pytest.raises(O2SearchError, match=message):
        find_event(name, workdir)

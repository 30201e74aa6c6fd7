import csv
import io
import logging
from types import SimpleNamespace

import pytest
from gwosc_standin import strain_bytes

from o2search.archive import client, selection
from o2search.archive.fetch import fetch
from o2search.cli import main
from o2search.errors import O2SearchError
from o2search.workdir import Workdir

pytest_plugins = ["gwosc_standin"]

CONTENT = strain_bytes(64)
EDGE = 1186742272  # the end of the file that holds GW170814


@pytest.fixture(autouse=True)
def disk(monkeypatch):
    usage = SimpleNamespace(free=10e12)
    monkeypatch.setattr("shutil.disk_usage", lambda path: usage)
    return usage


@pytest.fixture
def cli(tmp_path, capsys, monkeypatch):
    """Runs the command, and gives its status, lines of output and messages."""
    for name in ("handlers", "propagate"):  # restored afterwards, since the command changes them
        monkeypatch.setattr(logging.getLogger("o2search"), name, getattr(logging.getLogger("o2search"), name))

    def run(*arguments):
        status = main(["fetch", "--workdir", str(tmp_path), *map(str, arguments)])
        out, err = capsys.readouterr()
        return status, out.splitlines(), err

    return run


@pytest.fixture
def o2(gwosc, shared_data):
    """The stand-in with O2's real segments, and a small file for each real bulk file."""
    gwosc.page_size = 500
    for ifo in ("H1", "L1", "V1"):
        lines = (shared_data / "segments" / f"O2_{ifo}_DATA.txt").read_text().splitlines()
        gwosc.add_bulk_release(ifo, [tuple(map(int, line.split()[:2])) for line in lines], CONTENT)
    for ifo in ("H-H1", "L-L1"):
        for name in ("4KHZ_R1-1180922479-32", "16KHZ_R1-1180920447-4096", "4KHZ_R1-1180920447-4096"):
            gwosc.add_event_file("GW170608", CONTENT, f"{ifo}_GWOSC_{name}.hdf5")
    return gwosc


@pytest.fixture
def august(gwosc):
    """The stand-in with four files each of H1 and L1, two on either side of EDGE."""
    for ifo in ("H1", "L1"):
        gwosc.add_bulk_release(ifo, [(EDGE - 8192, EDGE + 8192)], CONTENT)
    return gwosc


def tiles(paths):
    return sorted((path.parent.name, int(path.name.split("-")[2])) for path in paths)


def both(*starts):
    return [(ifo, start) for ifo in ("H1", "L1") for start in starts]


def test_bare_fetch_gets_the_eight_events_and_then_works_offline(o2, cli, tmp_path):
    status, out, err = cli()
    files = sorted(tmp_path.glob("strain/*/*"))
    assert status == 0 and sorted(out) == list(map(str, files))
    assert "about 2." in err.splitlines()[0] and "GB" in err.splitlines()[0]
    for gps in (1167559936, 1185389807, 1186302519, 1186741861, 1187008882, 1187058327, 1187529256):
        assert set(both(gps // 4096 * 4096)) <= set(tiles(files))
    assert [file.name for file in files if "_O2_" not in file.name] == [
        "H-H1_GWOSC_4KHZ_R1-1180920447-4096.hdf5"
    ]
    assert ("L1", 1180922494 // 4096 * 4096) in tiles(files)
    o2.down, o2.requests = True, []
    assert cli()[:2] == (0, out)
    assert o2.requests == []


def test_bare_fetch_skips_events_that_a_pair_did_not_observe(o2, cli):
    status, out, err = cli("--pair", "l1v1", "--dry-run")
    assert status == 0 and "no L1-V1 data at GW170104" in err
    assert sum("V-V1" in line for line in out) == sum("L-L1" in line for line in out) >= 4


def test_the_bulk_release_is_preferred_to_the_event_release(august, tmp_path):
    august.add_event_file("GW170814", CONTENT, "H-H1_GWOSC_4KHZ_R1-1186739814-4096.hdf5")
    assert tiles(fetch(events="GW170814", workdir=tmp_path).paths) == both(EDGE - 4096)


def test_an_event_near_a_file_edge_brings_the_neighbour(august, tmp_path):
    august.add_event("GW170814_103700", EDGE - 30.5)
    assert tiles(fetch(events=["GW170814_103700"], workdir=tmp_path).paths) == both(EDGE - 4096, EDGE)


def test_events_of_other_runs(gwosc, tmp_path):
    gwosc.add_event("GW190412", 1239082262.2)
    for ifo in ("H1", "L1"):
        gwosc.add_bulk_file(CONTENT, f"{ifo[0]}-{ifo}_LOSC_4_V1-1126256640-4096.hdf5", md5=False)
        gwosc.add_bulk_release(ifo, [(1239080960, 1239085056)], CONTENT)
    result = fetch(events=["GW150914", "GW190412"], workdir=tmp_path)
    assert tiles(result.paths) == both(1126256640, 1239080960)


def test_real_event_files_arrive_intact(gwosc, shared_data, tmp_path):
    originals = sorted((shared_data / "strain" / "events" / "GW170814").iterdir())
    for path in originals:
        gwosc.add_event_file("GW170814", path)
    paths = fetch(events=["GW170814"], pairs=["H1-L1", "L1-V1"], workdir=tmp_path).paths
    assert [path.read_bytes() for path in paths] == [path.read_bytes() for path in originals]


@pytest.mark.parametrize(
    ("end", "starts"),
    [(EDGE - 1 / 64, [EDGE - 4096]), (EDGE, [EDGE - 4096]), (EDGE + 1 / 64, [EDGE - 4096, EDGE])],
)
def test_a_span_ending_at_a_file_edge(august, tmp_path, end, starts):
    assert tiles(fetch(start=EDGE - 4096, end=end, workdir=tmp_path).paths) == both(*starts)


def test_a_span_takes_only_time_in_which_both_detectors_have_data(gwosc, tmp_path):
    gwosc.add_bulk_release("H1", [(EDGE - 8192, EDGE + 100)], CONTENT)
    gwosc.add_bulk_release("L1", [(EDGE - 50, EDGE), (EDGE + 100, EDGE + 8192)], CONTENT)
    span = {"start": "2017-08-14", "end": "2017-08-15", "workdir": tmp_path}
    assert tiles(fetch(**span).paths) == both(EDGE - 4096)
    assert len(fetch(pairs=["L1"], **span).paths) == 3


def test_all_covers_the_coincident_time_of_o2(o2, tmp_path):
    workdir = Workdir.at(tmp_path)
    wanted = fetch(everything=True, workdir=workdir, dry_run=True).missing
    together = client.segments("H1_DATA", *selection.O2, workdir)
    together &= client.segments("L1_DATA", *selection.O2, workdir)
    assert abs(together) == 10_217_876
    assert tiles(wanted) == both(*sorted({t for a, b in together for t in range(a // 4096 * 4096, b, 4096)}))
    assert not workdir.strain.exists() and not o2.requests_for(".hdf5")


def test_training_takes_the_first_days_of_each_detector(o2, tmp_path):
    workdir = Workdir.at(tmp_path)
    wanted = tiles(fetch(training=True, pairs=["H1-V1"], workdir=workdir, dry_run=True).missing)
    o2.down = True
    for ifo in ("H1", "V1"):
        chosen = selection.training_segments(ifo, workdir)
        assert abs(chosen) == 639_360
        assert chosen == client.segments(f"{ifo}_DATA", selection.O2[0], chosen[-1][1], workdir)
        starts = sorted({t for a, b in chosen for t in range(a // 4096 * 4096, b, 4096)})
        assert [start for its_ifo, start in wanted if its_ifo == ifo] == starts


def test_size_estimates_are_near_real_sizes(o2, shared_data, tmp_path):
    with (shared_data / "api" / "bulk_file_facts.csv").open() as table:
        real = {row["file"]: int(row["bytes"]) for row in csv.DictReader(table)}
    workdir = Workdir.at(tmp_path)
    files = [client.bulk_files(ifo, 1187008882, 1187008883, workdir)[0] for ifo in ("H1", "L1", "V1")]
    estimates = {file.name: size for file, size in selection.estimated_sizes(files, workdir).items()}
    assert estimates == pytest.approx(real, rel=0.01)


def test_published_md5s_are_checked_and_one_failure_spares_the_rest(gwosc, cli, tmp_path):
    bad = f"H-H1_GWOSC_O2_4KHZ_R1-{EDGE - 4096}-4096.hdf5"
    gwosc.add_bulk_file(CONTENT, bad, md5="0" * 32)
    gwosc.add_bulk_release("L1", [(EDGE - 4096, EDGE)], CONTENT)
    status, out, err = cli("--event", "GW170814")
    assert status == 1 and f"{bad}: its MD5" in err and "1 of 2 downloads failed" in err
    assert out == [str(path) for path in tmp_path.glob("strain/*/*.hdf5")] and len(out) == 1


def test_many_failures_in_a_row_end_the_fetch(gwosc, tmp_path, monkeypatch):
    monkeypatch.setattr("o2search.archive.fetch.FAILURES_IN_A_ROW", 2)
    gwosc.add_bulk_release("H1", [(EDGE, EDGE + 30 * 4096)], CONTENT)
    gwosc.fail(".hdf5", *[404] * 30)
    result = fetch(start=EDGE, end=EDGE + 30 * 4096, pairs=["H1"], workdir=tmp_path)
    assert result.paths == [] and len(result.failures) == 30
    assert sum("given up" in reason for reason in result.failures.values()) == 28


def test_only_a_damaged_file_is_fetched_again(august, tmp_path):
    damaged = fetch(events=["GW170814"], workdir=tmp_path).paths[0]
    damaged.write_bytes(CONTENT[:-100])
    assert list(fetch(events=["GW170814"], workdir=tmp_path).missing) == [damaged]
    assert damaged.read_bytes() == CONTENT


def test_a_download_too_large_for_the_disk_is_refused(august, cli, disk):
    disk.free = 200e6
    status, _, err = cli("--event", "GW170814", "--yes")
    assert status == 1 and "259 MB" in err and "200 MB free" in err
    assert not august.requests_for(".hdf5")


@pytest.mark.parametrize(
    ("terminal", "answer", "options", "proceeds"),
    [(False, "y\n", [], False), (False, "", ["--yes"], True), (True, "Y\n", [], True), (True, "", [], False)],
)
def test_a_large_download_needs_consent(august, cli, monkeypatch, terminal, answer, options, proceeds):
    monkeypatch.setattr("o2search.archive.fetch.ASK_ABOVE_BYTES", 200e6)
    stdin = SimpleNamespace(isatty=lambda: terminal, readline=io.StringIO(answer).readline)
    monkeypatch.setattr("sys.stdin", stdin)
    status, _, err = cli("--event", "GW170814", *options)
    assert (status == 0) == bool(august.requests_for(".hdf5")) == proceeds
    assert ("[y/N]" in err) == terminal


def test_twenty_gigabytes_is_large(o2, tmp_path):
    with pytest.raises(O2SearchError, match=r"about 4\d\.\d GB; add --yes"):
        fetch(training=True, workdir=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--event", "GW170814", "--all"], "only one of"),
        (["--start", EDGE], "both --start and --end"),
        (["--start", EDGE, "--end", EDGE], "must come after"),
        (["--start", "01/02/2017", "--end", "2017-03-01"], "ambiguous"),
        (["--start", "2016-06-01", "--end", "2016-06-02"], "no L1-H1 data from 2016-06-01 00:00:00"),
        (["--event", "GW170814", "--pair", "L1-V1"], "no L1-V1 data at GW170814"),
        (["--event", "GW179999"], "no event named"),
        (["--pair", "K1-H1"], "not a detector pair"),
    ],
)
def test_bad_requests_are_explained(august, cli, arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out) == (1, []) and message in err


def test_no_network_is_explained(gwosc, cli):
    gwosc.down = True
    status, _, err = cli()
    assert status == 1 and f"from {gwosc.url}: the connection failed" in err

import hashlib
import subprocess
import sys
import threading

import pytest
from gwosc_standin import strain_bytes

from o2search.archive import network
from o2search.archive.download import download_file, partial_path
from o2search.errors import O2SearchError

pytest_plugins = ["gwosc_standin"]

NAME = "H-H1_GWOSC_O2_4KHZ_R1-1186738176-4096.hdf5"
CONTENT = strain_bytes(2**18)
MD5 = hashlib.md5(CONTENT).hexdigest()


@pytest.fixture
def url(gwosc):
    gwosc.add_bulk_file(CONTENT, NAME)
    return gwosc.bulk_records[0][1]["hdf5_url"]


@pytest.fixture
def target(tmp_path):
    return tmp_path / NAME


def assert_only_the_whole_file(target):
    assert list(target.parent.iterdir()) == [target]
    assert target.read_bytes() == CONTENT


def test_a_stalled_download_resumes_and_is_named_only_when_whole(gwosc, url, target, monkeypatch):
    monkeypatch.setattr(network, "TIMEOUT", 0.5)
    gwosc.fail(NAME, "stall")
    named_early = []
    download_file(url, target, md5=MD5, on_progress=lambda size: named_early.append(target.exists()))
    assert named_early and not any(named_early)
    assert gwosc.requests[-1][1].startswith("bytes=")
    assert_only_the_whole_file(target)


@pytest.mark.parametrize("md5", [MD5, None])
@pytest.mark.parametrize("fault", ["html", "empty", "corrupt", "cut", 429, 503])
def test_a_passing_fault_is_retried(gwosc, url, target, fault, md5):
    gwosc.fail(NAME, fault)
    download_file(url, target, md5=md5)
    assert len(gwosc.requests) == 2
    assert_only_the_whole_file(target)


def test_html_is_never_kept(gwosc, url, target):
    gwosc.fail(NAME, *["html"] * 5)
    with pytest.raises(O2SearchError, match=f"{NAME}.*text/html.*not an HDF5"):
        download_file(url, target)
    assert not target.exists() and not partial_path(target).exists()
    download_file(url, target)
    assert_only_the_whole_file(target)


def test_html_does_not_replace_a_partial_download(gwosc, url, target):
    partial_path(target).write_bytes(CONTENT[:1000])
    gwosc.fail(NAME, "html")
    download_file(url, target, md5=MD5)
    assert [byte_range for _, byte_range in gwosc.requests] == ["bytes=1000-"] * 2


def test_a_wrong_md5_is_refused(url, target):
    with pytest.raises(O2SearchError, match=f"MD5 is {MD5}"):
        download_file(url, target, md5="0" * 32)
    assert not target.exists() and not partial_path(target).exists()


def test_a_missing_file_is_not_retried(gwosc, url, target):
    gwosc.fail(NAME, 404)
    with pytest.raises(O2SearchError, match="404"):
        download_file(url, target)
    assert len(gwosc.requests) == 1


def test_attempts_that_gain_ground_are_not_counted(gwosc, url, target, monkeypatch):
    monkeypatch.setattr("o2search.archive.download.FRUITLESS_ATTEMPTS", 1)
    gwosc.fail(NAME, "cut", "cut", "cut")
    download_file(url, target, md5=MD5)
    assert_only_the_whole_file(target)


@pytest.mark.parametrize("honours_range", [True, False])
@pytest.mark.parametrize(
    "leftover", [CONTENT[:5000], CONTENT, CONTENT + b"extra", b"junk"], ids=["part", "all", "more", "junk"]
)
def test_any_leftover_leads_to_the_right_file(gwosc, url, target, leftover, honours_range):
    gwosc.honours_range = honours_range
    partial_path(target).write_bytes(leftover)
    download_file(url, target, md5=MD5)
    assert_only_the_whole_file(target)


def test_the_server_s_retry_after_is_obeyed(gwosc, url, target):
    class RecordedWaits(threading.Event):
        def wait(self, timeout=None):
            waits.append(timeout)

    waits = []
    gwosc.fail(NAME, (429, 7))
    download_file(url, target, cancel=RecordedWaits())
    assert waits == [7]


def test_cancelling_keeps_what_has_come(url, target):
    cancel = threading.Event()
    with pytest.raises(O2SearchError, match="cancelled"):
        download_file(url, target, on_progress=lambda size: cancel.set(), cancel=cancel)
    assert 0 < partial_path(target).stat().st_size < len(CONTENT)


def test_four_processes_want_one_file_and_its_writer_is_killed(gwosc, url, target):
    code = (
        "import pathlib, sys; from o2search.archive.download import download_file; print(flush=True);"
        "download_file(sys.argv[1], pathlib.Path(sys.argv[2]), md5=sys.argv[3])"
    )

    def start():
        return subprocess.Popen([sys.executable, "-c", code, url, target, MD5], stdout=subprocess.PIPE)

    gwosc.fail(NAME, "stall")
    with start() as writer:
        assert gwosc.stalled.wait(120)
        with start() as second, start() as third, start() as fourth:
            for waiter in (second, third, fourth):
                waiter.stdout.readline()
            writer.kill()
            assert [waiter.wait(120) for waiter in (second, third, fourth)] == [0, 0, 0]
    assert len(gwosc.requests) == 2
    assert_only_the_whole_file(target)

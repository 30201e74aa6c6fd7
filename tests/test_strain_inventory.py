"""Finding strain among other files, and remembering what was found."""

import json
import os
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest
from igwn_segments import segment, segmentlist

from o2search.errors import O2SearchError
from o2search.strain import inventory
from o2search.strain.inventory import find_strain
from o2search.strain.stretches import stretches
from o2search.strain.write import write_gwosc_hdf5

START = 1187008000


def write(path, start=START):
    vetoed = segmentlist([segment(start + 1, start + 2)])
    write_gwosc_hdf5(path, "H1", start, 1024, np.full(4096, 1e-21), vetoed=vetoed)
    return path


def test_a_folder_is_walked_once_and_other_files_are_passed_over(tmp_path):
    folder = tmp_path / "data"
    misnamed = write(folder / "deep" / "é [1]" / "L-L1_GWOSC_4KHZ_R1-1000000000-32.HDF5")
    write(tmp_path / "elsewhere" / "b.h5")
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "deep" / "loop").symlink_to(folder)
    (folder / "self").symlink_to(folder / "self")
    (folder / "z-again.hdf5").symlink_to(misnamed)
    for name in "a.hdf5.part", "a.hdf5.lock", "._a.hdf5", ".hidden/a.hdf5":
        write(folder / name)
    (folder / "README.txt").write_text("# My data\nGravitational wave strain for H1\n")
    (folder / "strain-hdf.txt").write_text("d41d8cd98f00b204e9800998ecf8427e  H1/a.hdf5\n")
    (folder / "notes.txt").write_bytes(b"caf\xe9")

    found = find_strain([folder, misnamed], None)
    assert found.unreadable == []
    assert [source.name for source in found.sources] == [str(misnamed), str(folder / "linked" / "b.h5")]
    assert (found.sources[0].ifo, found.sources[0].start) == ("H1", START)
    assert "header" in find_strain([folder, folder / "README.txt"], None).unreadable[0].cause


def test_a_named_file_may_have_any_name_and_gets_an_absolute_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "download")
    assert [source.name for source in find_strain(["download"], None).sources] == [str(tmp_path / "download")]


def test_bad_files_are_named_and_the_rest_is_kept(tmp_path):
    content = write(tmp_path / "good.hdf5").read_bytes()
    page = b"\n<!DOCTYPE html><html>Service unavailable</html>"
    bad = {
        "cut.hdf5": (content[:-100], "truncated"),
        "empty.hdf5": (b"", "empty"),
        "empty.gwf": (b"", "empty"),
        "page.hdf5": (page, "web page"),
        "page.gwf": (page, "web page"),
        "H-H1_GWOSC_4KHZ_R1-1126259447-32.txt.gz": (page, "web page"),
        "junk.hdf5": (bytes(range(256)), "not HDF5"),
    }
    for name, (data, _) in bad.items():
        (tmp_path / name).write_bytes(data)
    h5py.File(tmp_path / "other.hdf", "w").close()
    (tmp_path / "dangling.hdf5").symlink_to(tmp_path / "gone")
    os.mkfifo(tmp_path / "pipe.hdf5")
    causes = {name: cause for name, (_, cause) in bad.items()}
    causes |= {"other.hdf": "strain/Strain", "dangling.hdf5": "No such file", "pipe.hdf5": "regular file"}

    found = find_strain([tmp_path], None)
    assert [source.name for source in found.sources] == [str(tmp_path / "good.hdf5")]
    assert [error.name for error in found.unreadable] == [str(tmp_path / name) for name in sorted(causes)]
    for error, name in zip(found.unreadable, sorted(causes), strict=True):
        assert causes[name] in error.cause
        assert error.name in str(error)


def test_a_missing_path_is_an_error(tmp_path):
    with pytest.raises(O2SearchError, match="typo: no such file or folder"):
        find_strain([tmp_path / "typo"], None)


def test_only_changed_files_are_opened_again(tmp_path, monkeypatch):
    paths = [write(tmp_path / "a.hdf5"), write(tmp_path / "b.hdf5")]
    first = [find_strain([path], tmp_path / "cache").sources[0] for path in paths]
    opened, describe = [], inventory.describe
    monkeypatch.setattr(inventory, "describe", lambda path: opened.append(path) or describe(path))
    assert find_strain(paths, tmp_path / "cache").sources == first
    assert opened == []

    os.utime(write(paths[1], START + 4), (1, 1))
    assert find_strain(paths, tmp_path / "cache").sources[1].start == START + 4
    assert opened == [str(paths[1])]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:50],
        lambda text: "[1]",
        lambda text: "null",
        lambda text: text.replace('"ifo"', '"other"'),
        lambda text: json.dumps(dict.fromkeys(json.loads(text), 3)),
    ],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, damage):
    path = write(tmp_path / "a.hdf5")
    expected = find_strain([path], tmp_path / "cache")
    (index,) = (tmp_path / "cache").iterdir()
    sound = index.read_text()
    index.write_text(damage(sound))
    assert find_strain([path], tmp_path / "cache") == expected
    assert index.read_text() == sound


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    path = write(tmp_path / "a.hdf5")
    assert len(find_strain([path], path / "cache").sources) == 1


def test_frames_are_listed_again_without_the_frame_library(shared_data, tmp_path):
    folder = shared_data / "strain" / "other-formats"
    sources = find_strain([folder], tmp_path).sources
    assert find_strain([folder], tmp_path).sources == pickle.loads(pickle.dumps(sources))
    script = (
        "import sys; from o2search.strain.inventory import find_strain;"
        "assert len(find_strain(sys.argv[1:2], sys.argv[2]).sources) == 2;"
        "assert not {'lal', 'lalframe', 'gwpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, folder, tmp_path], check=True)


def test_hdf5_is_preferred_to_the_same_data_as_frames(shared_data):
    folders = [shared_data / "strain" / "other-formats", shared_data / "strain" / "events" / "GW150914"]
    sources = find_strain(folders, None).sources
    assert all(source.has_masks for source in sources)
    (stretch,) = stretches(sources, "L1")
    (name,) = stretch.names(stretch.start, stretch.end)
    assert name.endswith(".hdf5")

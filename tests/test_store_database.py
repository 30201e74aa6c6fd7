import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from store_support import T0, chunk, column, select, store

from o2search.errors import O2SearchError
from o2search.store import database, schema
from o2search.store.database import MissingDatabase, open_database, writing
from o2search.store.migrate import alembic_config
from o2search.store.writer import ScanWriter

pytest_plugins = ["store_fixtures"]

REPOSITORY = Path(__file__).parents[1]


def test_migrations_build_exactly_the_metadata(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    assert ScriptDirectory.from_config(alembic_config()).get_current_head() == schema.REVISION


def test_alembic_command_makes_a_database_that_opens_without_alembic(workdir):
    environment = os.environ | {"O2SEARCH_WORKDIR": str(workdir.root)}
    command = [sys.executable, "-m", "alembic", "upgrade", "head"]
    subprocess.run(command, cwd=REPOSITORY, env=environment, check=True)
    script = (
        "import sys; from o2search.store.database import *; import o2search.store.writer\n"
        "open_database(Workdir.at(), create=False); assert 'alembic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_two_processes_create_the_database_at_once(workdir, url):
    script = (
        "import sys; from o2search.store.database import *; import o2search.store.migrate\n"
        "print(flush=True); input(); open_database(Workdir.at(), sys.argv[1])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children = [subprocess.Popen([sys.executable, "-c", script, url], **pipes) for _ in range(2)]
    for child in children:
        child.stdout.readline()
    with ThreadPoolExecutor() as pool:
        pool.map(lambda child: child.communicate(b"\n"), children)
    assert [child.returncode for child in children] == [0, 0]
    assert column(open_database(workdir, url), "SELECT * FROM alembic_version") == [schema.REVISION]


def test_newer_database_is_refused_untouched(workdir):
    with writing(open_database(workdir)) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    before = workdir.database.read_bytes()
    with pytest.raises(O2SearchError, match="9999, from a newer o2search"):
        open_database(workdir)
    assert workdir.database.read_bytes() == before


@pytest.mark.parametrize("content", [b"\n", b"notes", b"my notes\n" * 1000], ids=len)
def test_file_that_is_no_database_is_refused_untouched(workdir, content):
    workdir.root.mkdir()
    workdir.database.write_bytes(content)
    with pytest.raises(O2SearchError, match=r"o2search\.db: file is not a database"):
        open_database(workdir)
    assert workdir.database.read_bytes() == content


def test_failed_migration_leaves_nothing_behind(workdir):
    workdir.root.mkdir()
    with closing(sqlite3.connect(workdir.database)) as other:
        other.execute("CREATE TABLE triggers (theirs)")
    before = workdir.database.read_bytes()
    with pytest.raises(O2SearchError, match="triggers already exists"):
        open_database(workdir)
    assert workdir.database.read_bytes() == before


def test_missing_database_is_not_created_on_request(workdir, url):
    with pytest.raises(MissingDatabase, match="there is no database at"):
        open_database(workdir, url, create=False)
    assert not workdir.root.exists()


def test_folder_in_place_of_the_database_is_named(workdir):
    workdir.database.mkdir(parents=True)
    with pytest.raises(O2SearchError, match=r"o2search\.db: unable to open"):
        open_database(workdir)


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://me:hunter2@/o2?host={folder}",
        "postgresql://me@/o2?host={folder}&password=hunter2",
        "postgresql://me:a@hunter2@/o2?host={folder}",
        "postgresql:/me:hunter2@/o2",
        "mysql://me:hunter2@/o2",
        "sqlite://",
    ],
)
def test_bad_url_is_reported_without_its_password(workdir, tmp_path, template):
    with pytest.raises(O2SearchError) as caught:
        open_database(workdir, template.format(folder=tmp_path))
    assert "hunter2" not in str(caught.value)


def test_provenance_holds_no_password(engine):
    settings = {"db": "postgresql://me:hunter2@host/o2", "argv": ["x?password=hunter2"], "path": Path("a")}
    with ScanWriter(engine, settings | {"end": float("inf")}):
        pass
    with engine.connect() as connection:
        assert connection.execute(schema.scans.select()).one().settings == {
            "db": "postgresql://me:***@host/o2",
            "argv": ["x?password=***"],
            "path": "a",
            "end": "inf",
        }


@pytest.mark.parametrize(
    ("journal", "lock"),
    [("delete", "EXCLUSIVE"), ("delete", "IMMEDIATE"), ("delete", "DEFERRED"), ("wal", "IMMEDIATE")],
)
def test_writer_waits_out_another_connections_lock(workdir, monkeypatch, journal, lock):
    monkeypatch.setattr(database, "BUSY_TIMEOUT", 0.001)
    engine = open_database(workdir)
    assert column(engine, "PRAGMA journal_mode") == ["delete"]
    waiting = threading.Event()
    monkeypatch.setattr(database.log, "warning", lambda *message: waiting.set())
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(workdir.database)) as other:
        other.execute(f"PRAGMA journal_mode = {journal}").fetchall()
        other.execute(f"BEGIN {lock}")
        other.execute("SELECT * FROM triggers").fetchall()
        stored = pool.submit(store, engine, chunk(triggers=[(T0 + 9, 7.0)]))
        assert waiting.wait(60) and not stored.done()
        other.rollback()
        stored.result()
    assert select(engine, "SELECT gps, score FROM triggers") == [(T0 + 9, 7.0)]


def test_lock_that_is_never_released_is_reported(workdir, monkeypatch):
    monkeypatch.setattr(database, "BUSY_TIMEOUT", 0.001)
    engine = open_database(workdir)
    monkeypatch.setattr(database, "LOCK_PATIENCE", 0)
    with closing(sqlite3.connect(workdir.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(O2SearchError, match="database is locked"):
            store(engine, chunk())

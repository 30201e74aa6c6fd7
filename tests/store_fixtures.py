"""Empty databases.

With O2SEARCH_TEST_POSTGRES set to a server's URL, tests that take ``url`` or ``engine`` run there too.
"""

import os
import uuid

import pytest
from sqlalchemy import NullPool, create_engine

from o2search.store.database import open_database
from o2search.store.urls import database_url
from o2search.workdir import Workdir

POSTGRES = os.environ.get("O2SEARCH_TEST_POSTGRES")


@pytest.fixture
def workdir(tmp_path):
    return Workdir(tmp_path / "work")


@pytest.fixture(params=["sqlite", "postgresql"] if POSTGRES else ["sqlite"])
def url(request, workdir):
    if request.param == "sqlite":
        yield f"sqlite:///{workdir.database}"
        return
    location = database_url(workdir, POSTGRES)
    name = f"o2search_test_{uuid.uuid4().hex}"
    with create_engine(location, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as server:
        server.exec_driver_sql(f"CREATE DATABASE {name}")
        yield location.set(database=name).render_as_string(hide_password=False)
        server.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def engine(workdir, url):
    engine = open_database(workdir, url)
    yield engine
    engine.dispose()

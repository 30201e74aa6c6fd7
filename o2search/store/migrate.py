"""Running the migrations. Importing this module imports Alembic, which is slow."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from o2search.errors import O2SearchError
from o2search.store.urls import describe


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(files("o2search.db")).replace("%", "%%"))
    return config


def upgrade(connection: Connection, revision: str | None) -> None:
    """Bring a database at ``revision`` up to date, inside the connection's transaction."""
    config = alembic_config()
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if revision is not None and revision not in known:
        raise O2SearchError(
            f"database {describe(connection.engine.url)} has schema revision {revision}, from a newer "
            "o2search or another program; upgrade o2search, or use another database"
        )
    config.attributes["connection"] = connection
    command.upgrade(config, "head")

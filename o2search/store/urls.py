"""Database URLs, and keeping their passwords out of messages and provenance."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from o2search.errors import O2SearchError
from o2search.workdir import Workdir

URL_FORMS = "use sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME"


def database_url(workdir: Workdir, text: str | None) -> URL:
    """The URL that the user gave, else the working directory's SQLite file."""
    if not text:
        return URL.create("sqlite", database=str(workdir.database))
    # These messages do not quote the text: the password of a malformed URL cannot be found and hidden.
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise O2SearchError(f"the database URL is malformed; {URL_FORMS}") from None
    backend = url.get_backend_name()
    if backend == "sqlite":
        if url.database in (None, "", ":memory:") or url.host:
            raise O2SearchError("the SQLite URL names no file; use sqlite:///relative or sqlite:////absolute")
        return URL.create("sqlite", database=str(Path(str(url.database)).expanduser().absolute()))
    if backend not in ("postgresql", "postgres"):
        raise O2SearchError(f"{backend} databases are not supported; {URL_FORMS}")
    if text.count("@") > 1:
        raise O2SearchError("the database URL has more than one @; in a user name or password, write %40")
    # Read-only queries rely on this driver, which refuses a second statement in a cursor.
    return url.set(drivername="postgresql+psycopg")


def describe(url: URL) -> str:
    """How messages name a database."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    return url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)


def hide_passwords(value: Any) -> Any:
    """A copy of nested settings, fit for JSON, in which no URL has a password."""
    if isinstance(value, Mapping):
        return {str(key): hide_passwords(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [hide_passwords(item) for item in value]
    if hasattr(value, "tolist"):
        return hide_passwords(value.tolist())
    if value is None or isinstance(value, int) or (isinstance(value, float) and abs(value) < float("inf")):
        return value
    text = re.sub(r"(://[^:/]*:).*@", r"\1***@", str(value))
    return re.sub(r"(password=)[^&]*", r"\1***", text, flags=re.IGNORECASE)

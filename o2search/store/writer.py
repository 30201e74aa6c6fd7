"""The one way that a scan's results reach the database."""

from collections.abc import Iterable
from datetime import UTC, datetime
from types import TracebackType
from typing import Any, Self

from igwn_segments import segmentlist
from sqlalchemy import Engine, Table

from o2search import __version__
from o2search.errors import O2SearchError
from o2search.records import ChunkRows, Search
from o2search.store import schema
from o2search.store.chunks import ChunkInsert
from o2search.store.coverage import Source, settled_time
from o2search.store.database import add_row, writing
from o2search.store.searches import find_search


class ScanWriter:
    """Records a scan, its chunks, and how it ended. Use it as a context manager.

    ``sources`` are the strain that the scan may read. Time that an earlier scan skipped is offered
    again when one of them covers it and is not, by file name and size, among those which that scan had.
    """

    def __init__(self, engine: Engine, settings: dict[str, Any], sources: Iterable[Source] = ()) -> None:
        self._engine = engine
        self._settings = settings
        self._sources = list(sources)

    def __enter__(self) -> Self:
        scan = {"version": __version__, "settings": self._settings, "started": datetime.now(UTC)}
        with writing(self._engine) as connection:
            self.scan_id = add_row(connection, schema.scans, scan | {"status": "running"})
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        status = "finished" if error is None else "failed" if isinstance(error, Exception) else "interrupted"
        statement = schema.scans.update().filter_by(id=self.scan_id)
        try:
            with writing(self._engine) as connection:
                connection.execute(statement.values(finished=datetime.now(UTC), status=status))
        except O2SearchError:
            if error is None:  # otherwise the first error is the one that the user needs
                raise

    def searched(self, search: Search) -> segmentlist:
        """Time that needs no further scan: analysed or skipped."""
        return self._settled(schema.analysed, search)

    def slid(self, search: Search) -> segmentlist:
        """Time that needs no further slides: slid or skipped."""
        return self._settled(schema.slid, search)

    def write(self, rows: list[ChunkRows]) -> None:
        """Store a chunk's results in one transaction, leaving out whatever is stored already."""
        with writing(self._engine) as connection:
            for search_rows in rows:
                ChunkInsert(connection, self.scan_id, search_rows).run(self._sources)

    def _settled(self, table: Table, search: Search) -> segmentlist:
        with self._engine.connect() as connection:
            return settled_time(connection, table, find_search(connection, search), self._sources)

"""The one way that a scan's results reach the database."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Any, Protocol, Self

from igwn_segments import segment, segmentlist
from sqlalchemy import Engine, Table

from o2search import __version__
from o2search.errors import O2SearchError
from o2search.records import ChunkRows, Search
from o2search.store import schema
from o2search.store.chunks import ChunkInsert
from o2search.store.database import add_row, writing
from o2search.store.searches import find_search
from o2search.store.spans import ALL_TIME, overlapping, span_of, time_of


class Source(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...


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
        return self._done(schema.analysed, search)

    def slid(self, search: Search) -> segmentlist:
        """Time that needs no further slides: slid or skipped."""
        return self._done(schema.slid, search)

    def write(self, rows: list[ChunkRows]) -> None:
        """Store a chunk's results in one transaction, leaving out whatever is stored already."""
        with writing(self._engine) as connection:
            for search_rows in rows:
                ChunkInsert(connection, self.scan_id, search_rows).run(self._files_over)

    def _done(self, table: Table, search: Search) -> segmentlist:
        with self._engine.connect() as connection:
            search_id = find_search(connection, search)
            done = overlapping(connection, table, search_id, ALL_TIME)
            skipped = overlapping(connection, schema.skipped, search_id, ALL_TIME)
        still_skipped = [row for row in skipped if set(self._files_over(span_of(row))) <= set(row.sources)]
        return time_of([*done, *still_skipped])

    def _files_over(self, span: segment) -> list[str]:
        paths = {Path(one.name) for one in self._sources if one.start < span[1] and span[0] < one.end}
        return sorted(f"{p.name} ({p.stat().st_size} bytes)" if p.is_file() else p.name for p in paths)

"""Which time a search need not visit again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from igwn_segments import segment, segmentlist
from sqlalchemy import Connection, Table

from o2search.store import schema
from o2search.store.spans import ALL_TIME, overlapping, span_of, time_of


class Source(Protocol):
    """What the database needs to know of a `StrainSource`."""

    @property
    def name(self) -> str: ...
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...


def settled_time(
    connection: Connection, table: Table, search_id: int, sources: Sequence[Source]
) -> segmentlist:
    """The search's time in ``table``, and the skipped time for which ``sources`` hold no new file."""
    done = overlapping(connection, table, search_id, ALL_TIME)
    skipped = overlapping(connection, schema.skipped, search_id, ALL_TIME)
    still_skipped = [row for row in skipped if set(files_over(sources, span_of(row))) <= set(row.sources)]
    return time_of([*done, *still_skipped])


def files_over(sources: Sequence[Source], span: segment) -> list[str]:
    """Names with sizes, so that a replaced file counts as new and a moved one does not."""
    paths = {Path(source.name) for source in sources if source.start < span[1] and span[0] < source.end}
    return sorted(f"{p.name} ({p.stat().st_size} bytes)" if p.is_file() else p.name for p in paths)

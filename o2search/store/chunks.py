"""Adding one search's rows from a chunk, less whatever the database holds already."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from igwn_segments import segment, segmentlist
from sqlalchemy import Connection, Table, select

from o2search.records import Analysed, ChunkRows, Marked, Slid, Trigger
from o2search.significance import block_at, blocks_over
from o2search.store import schema
from o2search.store.coverage import Source, files_over
from o2search.store.searches import find_or_add_search
from o2search.store.spans import overlapping, span_of, time_of

SAME_TRIGGER_WINDOW = 0.25  # seconds

Span = TypeVar("Span", Analysed, Slid)


class ChunkInsert:
    """The connection must hold the write lock, or the checks for doubles prove nothing."""

    def __init__(self, connection: Connection, scan_id: int, rows: ChunkRows) -> None:
        self._connection = connection
        self._scan_id = scan_id
        self._rows = rows
        self._search_id = find_or_add_search(connection, rows.search)

    def run(self, sources: Sequence[Source]) -> None:
        rows = self._rows
        analysed = self._not_stored(schema.analysed, rows.analysed)
        slid = self._not_stored(schema.slid, rows.slid)
        analysed_time, slid_time = _time_of(analysed), _time_of(slid)
        repeated_time = _time_of(rows.analysed) - analysed_time

        self._insert(schema.analysed, [_values(span) | {"scan_id": self._scan_id} for span in analysed])
        self._insert(schema.slid, map(_values, slid))
        self._insert(schema.background, [vars(row) for row in rows.background if row.gps_first in slid_time])
        added = self._add_triggers([t for t in rows.triggers if t.forced or t.gps not in repeated_time])
        self._add_vetoes(rows.vetoes)
        self._unskip(analysed_time)
        for span in rows.skipped:
            self._add_skipped(span, sources)
        self._mark_stale(
            {block for span in slid for block in blocks_over(span.start, span.end)}
            | {block_at(trigger.gps) for trigger in added}
        )

    def _insert(self, table: Table, rows: Iterable[dict[str, Any]]) -> None:
        if values := [row | {"search_id": self._search_id} for row in rows]:
            self._connection.execute(table.insert(), values)

    def _overlapping(self, table: Table, time: segmentlist, *where: Any) -> Sequence[Any]:
        return overlapping(self._connection, table, self._search_id, time.extent(), *where) if time else []

    def _not_stored(self, table: Table, spans: list[Span]) -> list[Span]:
        taken = time_of(self._overlapping(table, _time_of(spans)))
        new = []
        for span in spans:
            if (time := _time_of([span])) and not taken.intersects(time):
                new.append(span)
                taken |= time
        return new

    def _add_triggers(self, triggers: list[Trigger]) -> list[Trigger]:
        if not triggers:
            return []
        table, search = schema.triggers, self._rows.search
        times = [trigger.gps for trigger in triggers]
        nearby = select(table.c.id, table.c.gps, table.c.forced).where(
            table.c.search_id == self._search_id,
            table.c.gps.between(min(times) - SAME_TRIGGER_WINDOW, max(times) + SAME_TRIGGER_WINDOW),
        )
        stored = self._connection.execute(nearby).all()
        added: list[Trigger] = []
        for trigger in sorted(triggers, key=lambda trigger: -trigger.score):
            twins = [row for row in stored if _same_time(row, trigger)]
            # A peak kept on request must not hide one that passes the threshold in other strain.
            replaces_twins = not trigger.forced and all(row.forced for row in twins)
            if (twins and not replaces_twins) or any(_same_time(other, trigger) for other in added):
                continue
            if twins:
                self._connection.execute(table.delete().where(table.c.id.in_([row.id for row in twins])))
            added.append(trigger)
        added.sort(key=lambda trigger: trigger.gps)
        shared = {"scan_id": self._scan_id, "pair": search.pair, "mass": search.mass, "model": search.model}
        self._insert(table, [vars(trigger) | shared for trigger in added])
        return added

    def _add_vetoes(self, vetoes: list[Marked]) -> None:
        for reason in sorted({veto.reason for veto in vetoes}):
            time = _time_of(veto for veto in vetoes if veto.reason == reason)
            time -= time_of(self._overlapping(schema.vetoes, time, schema.vetoes.c.reason == reason))
            self._insert(schema.vetoes, [_bounds(span) | {"reason": reason} for span in time])

    def _add_skipped(self, skipped: Marked, sources: Sequence[Source]) -> None:
        time = _time_of([skipped])
        self._unskip(time)
        time -= time_of(self._overlapping(schema.analysed, time))
        for span in time:
            cause = {"reason": skipped.reason, "sources": files_over(sources, span)}
            self._insert(schema.skipped, [_bounds(span) | cause])

    def _unskip(self, time: segmentlist) -> None:
        table = schema.skipped
        for row in self._overlapping(table, time):
            if time.intersects_segment(span_of(row)):
                self._connection.execute(
                    table.delete().filter_by(search_id=self._search_id, gps_start=row.gps_start)
                )
                self._insert(table, [row._asdict() | _bounds(rest) for rest in time_of([row]) - time])

    def _mark_stale(self, blocks: set[tuple[int, int]]) -> None:
        if blocks:
            marked = select(schema.stale_blocks).filter_by(search_id=self._search_id)
            blocks -= {(row.gps_start, row.gps_end) for row in self._connection.execute(marked)}
            self._insert(schema.stale_blocks, map(_bounds, sorted(blocks)))


def _same_time(one: Any, other: Trigger) -> bool:
    return abs(one.gps - other.gps) <= SAME_TRIGGER_WINDOW


def _time_of(spans: Iterable[Analysed | Slid | Marked]) -> segmentlist:
    return segmentlist(segment(float(span.start), float(span.end)) for span in spans).coalesce()


def _bounds(span: Sequence[float]) -> dict[str, Any]:
    return {"gps_start": span[0], "gps_end": span[1]}


def _values(span: Analysed | Slid) -> dict[str, Any]:
    values = dict(vars(span))
    return _bounds((values.pop("start"), values.pop("end"))) | values

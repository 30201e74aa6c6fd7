"""GWOSC's answers kept on disk, so that each question is asked once and later commands work offline."""

import json
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from igwn_segments import segment, segmentlist

from o2search.atomic import replacing
from o2search.errors import O2SearchError
from o2search.units import MONTH
from o2search.workdir import Workdir

log = logging.getLogger(__name__)

# A row starts with its GPS start and end.
Row = list[Any]


def cached(workdir: Workdir, key: str, ask: Callable[[], Any]) -> Any:
    """The stored answer, else ``ask()``. GWOSC grows, so an old answer is renewed if the network allows."""
    path = _path(workdir, key)
    stored = _read(path)
    if stored is not None and time.time() - path.stat().st_mtime < MONTH:
        return stored
    try:
        answer = ask()
    except O2SearchError as error:
        if stored is None:
            raise
        log.warning("Using an old cached answer: %s", error)
        return stored
    _write(path, answer)
    return answer


def cached_rows(
    workdir: Workdir, key: str, start: float, end: float, ask: Callable[[int, int], list[Row]]
) -> list[Row]:
    """The rows that overlap a span, calling ``ask`` only for the time that no earlier call covered."""
    path = _path(workdir, key)
    stored = _read(path) or {"known": [], "rows": []}
    known = segmentlist(segment(*span) for span in stored["known"])
    rows = {tuple(row) for row in stored["rows"]}
    for unknown in segmentlist([segment(math.floor(start), math.ceil(end))]) - known:
        rows.update(tuple(row) for row in ask(*unknown))
        known |= segmentlist([unknown])
        _write(path, {"known": [list(span) for span in known], "rows": sorted(rows)})
    return [list(row) for row in sorted(rows) if row[0] < end and row[1] > start]


def _path(workdir: Workdir, key: str) -> Path:
    return workdir.cache / "gwosc" / f"{quote(key, safe='')}.json"


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # a damaged entry is asked for again
        return None


def _write(path: Path, value: Any) -> None:
    """Replace the entry whole. Of two writers the last wins, which costs at worst a repeated question."""
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value))

"""Small tables of our own numbers, as CSV."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from o2search.atomic import replacing


def write_columns(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([list(columns), *zip(*columns.values(), strict=True)])


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    write_columns(path, {name: [row[name] for row in rows] for name in rows[0]})

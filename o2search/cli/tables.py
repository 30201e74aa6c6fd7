"""Printing rows for people and for other programs."""

import argparse
import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from o2search.errors import O2SearchError
from o2search.units import DAY, YEAR

Rows = Iterable[Sequence[Any]]

FORMATS = ("table", "csv", "json")
ROWS_THAT_SET_WIDTHS = 1000  # later rows are printed as they come
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NUMBER_TEXT = re.compile(r"[<>+-]? ?\d[\d.,]*(e[+-]?\d+)?( \w+)?")


def add_format(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--format", choices=FORMATS, default="table", help="output format (default: table)")
    for name in FORMATS[1:]:
        group.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help=f"same as --format {name}"
        )


def print_table(columns: Sequence[str], rows: Rows, format: str = "table") -> None:
    """Stream rows to standard output.

    CSV and JSON keep every digit. A table keeps every digit of large numbers, such as GPS times, and
    six of the others.
    """
    printers = {"table": _print_aligned, "csv": _print_csv, "json": _print_json}
    if format not in printers:
        raise O2SearchError(f"{format!r} is not an output format; use {', '.join(FORMATS)}")
    printers[format](columns, ([_plain(value) for value in row] for row in rows))


def format_duration(seconds: float) -> str:
    """A duration in a unit that suits it, such as ``24 s`` or ``118.3 d``."""
    for unit, length in (("yr", YEAR), ("d", DAY), ("h", 3600)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def format_rate(rate: float | None, is_bound: bool | None) -> str | None:
    return None if rate is None else f"{'<' if is_bound else ''}{float(f'{rate:.3g}'):g}"


def _plain(value: Any) -> Any:
    """The value as a type that JSON has."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float | list | dict):
        return value
    if isinstance(value, Decimal):
        return float(value)
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)


def _print_aligned(columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    lines = ([_table_text(value) for value in row] for row in rows)
    header = [_table_text(name) for name in columns]
    first = list(islice(lines, ROWS_THAT_SET_WIDTHS))
    cells = list(zip(header, *first, strict=True))
    widths = [max(map(len, column)) for column in cells]
    numeric = [all(text in ("-", "") or NUMBER_TEXT.fullmatch(text) for text in col[1:]) for col in cells]
    for line in chain([header, ["-" * width for width in widths]], first, lines):
        padded = (
            text.rjust(width) if right else text.ljust(width)
            for text, width, right in zip(line, widths, numeric, strict=True)
        )
        print("  ".join(padded).rstrip())


def _table_text(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return repr(value).removesuffix(".0") if abs(value) >= 1e5 else f"{value:.6g}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def _print_csv(columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([_csv_cell(value) for value in row] for row in chain([list(columns)], rows))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        # An apostrophe keeps a spreadsheet from running text as a formula.
        text = f"'{value}" if value.startswith(FORMULA_STARTS) else value
        return re.sub(r"\r\n?", "\n", text)  # the writer would leave a bare carriage return unquoted
    if isinstance(value, list | dict):
        return json.dumps(value)
    return int(value) if isinstance(value, bool) else value


def _print_json(columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    keys: list[str] = []
    for name in columns:
        while name in keys:  # a join can repeat a name
            name += "_"
        keys.append(name)
    separator = "\n"
    print("[", end="")
    for row in rows:
        values = [None if isinstance(value, float) and not math.isfinite(value) else value for value in row]
        print(separator + json.dumps(dict(zip(keys, values, strict=True))), end="")
        separator = ",\n"
    print("\n]")

"""Options that several commands take."""

import argparse


def add_database(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--db", metavar="URL", help="database (default: SQLite at DIR/o2search.db)")


def add_span(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", metavar="T", help="GPS or UTC time")
    parser.add_argument("--end", metavar="T", help="GPS or UTC time, not included")


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="worker processes (default: one a core)")

"""Show what is fetched, scanned and left."""

import argparse
import logging
from typing import TYPE_CHECKING

from o2search.cli.options import add_database
from o2search.cli.tables import format_duration, print_table

if TYPE_CHECKING:
    from o2search.status import Status

log = logging.getLogger(__name__)

SEARCH_COLUMNS = (
    "pair", "mass", "model", "analysed", "livetime", "background",
    "images", "flagged", "triggers", "skipped", "left",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_database(parser)


def run(args: argparse.Namespace) -> int:
    from o2search.status import status
    from o2search.workdir import Workdir

    state = status(args.workdir, args.db)
    for error in state.unreadable:
        log.warning("%s", error)
    if state.strain:
        _print_strain(state)
    else:
        print(f"No strain in {Workdir.at(args.workdir).strain}; `o2search fetch` downloads some.")
    print()
    if state.searches:
        _print_searches(state)
    else:
        print("Nothing has been scanned.")
    for pair, seconds in state.unsearched_pairs.items():
        print(f"{pair} has {format_duration(seconds)} to search: o2search scan --pair {pair} --mass high")
    return 0


def _print_strain(state: "Status") -> None:
    from tqdm import tqdm

    rows = [
        (held.ifo, held.files, tqdm.format_sizeof(held.size, "B"), format_duration(held.good_time))
        for held in state.strain
    ]
    print_table(("detector", "files", "size", "good_time"), rows)


def _print_searches(state: "Status") -> None:
    from o2search.store.searches import model_label

    searches = [entry.search for entry in state.searches]
    rows = [
        (
            *(entry.search.pair, entry.search.mass, model_label(entry.search, searches)),
            *map(format_duration, (entry.analysed, entry.livetime, entry.background_time)),
            *(entry.images, entry.flagged_images, entry.triggers),
            *map(format_duration, (entry.skipped, entry.left)),
        )
        for entry in state.searches
    ]
    print_table(SEARCH_COLUMNS, rows)

"""Table 4 of arXiv:2012.10702 in one command: each model's score for the eleven O1 and O2 events.

python jobs/table4.py            fetch the events from GWOSC, then score them
python jobs/table4.py PATH...    score those that the given files hold, with no network
"""

import argparse
import logging
import sys

from o2search.api import O2SearchError, fetch, scan
from o2search.archive.catalogs import CatalogEvent, load_catalog
from o2search.cli.tables import add_format, print_table
from o2search.records import Search
from o2search.store.summary import Summary
from o2search.workdir import Workdir

COLUMNS = (("resnet50", "low"), ("resnet50", "high"), ("chirpnet", "high"))


def cells(event: CatalogEvent, search: Search, summary: Summary) -> tuple[float | None, str]:
    """The paper's 0-1 output, or else the score, and whether it passes the threshold."""
    for trigger in summary.triggers:
        if abs(trigger.gps - event.gps) <= search.time_window + 0.15:
            value = trigger.score if trigger.probability is None else trigger.probability
            return round(value, 3), "N" if trigger.forced else "Y"
    return None, "not run"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="*", metavar="PATH")
    parser.add_argument("--workdir", metavar="DIR")
    add_format(parser)
    args = parser.parse_args()
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    events = sorted(load_catalog("GWTC-1-confident", Workdir.at(args.workdir)), key=lambda event: event.gps)
    names = [event.name for event in events]
    if not args.paths:
        fetch(events=names, workdir=args.workdir)
    result = scan(args.paths, events=names, masses=["high", "low"], workdir=args.workdir)

    found = {(search.model, search.mass): (search, summary) for search, summary in result.summaries.items()}
    rows = [
        [event.name]
        + [
            cell
            for key in COLUMNS
            for cell in (cells(event, *found[key]) if key in found else (None, "not run"))
        ]
        for event in events
    ]
    header = [f"{model}_{mass}{suffix}" for model, mass in COLUMNS for suffix in ("", "_detected")]
    print_table(["event", *header], rows, args.format)
    return 1 if result.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except O2SearchError as error:
        sys.exit(f"table4: error: {error}")

"""Download strain from GWOSC; by default, the files around O2's eight confident events."""

import argparse

from o2search.cli import options
from o2search.errors import O2SearchError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--event", action="append", default=[], metavar="NAME", help="an event, such as GW170814; repeats"
    )
    options.add_span(parser)
    parser.add_argument("--training", action="store_true", help="each detector's first 7.4 days of O2")
    parser.add_argument("--all", action="store_true", help="all of O2 (hundreds of gigabytes)")
    parser.add_argument(
        "--pair", action="append", default=[], metavar="P", help="detector pair (default: L1-H1); repeats"
    )
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask before more than 20 GB")
    parser.add_argument("--dry-run", action="store_true", help="only list the URLs still to download")


def run(args: argparse.Namespace) -> int:
    from o2search.archive.fetch import fetch

    result = fetch(
        events=args.event,
        start=args.start,
        end=args.end,
        training=args.training,
        everything=args.all,
        pairs=args.pair,
        workdir=args.workdir,
        yes=args.yes,
        dry_run=args.dry_run,
    )
    for line in result.missing.values() if args.dry_run else result.paths:
        print(line)
    if result.failures:
        raise O2SearchError(
            f"{len(result.failures)} of {len(result.missing)} downloads failed; "
            "run the same command again to retry them"
        )
    return 0

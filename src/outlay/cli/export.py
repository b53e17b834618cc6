"""Write the ledger's requests to a file for `outlay merge` or a warehouse. It
holds counts, models, branches and projects' names, and no text or path.

example:
  outlay export -o laptop.jsonl --label laptop
"""

import argparse

from outlay.cli.ledger_flags import add_filter_flags, filters, scan_progress
from outlay.cli.output import add_force_flag, render, write


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="a .jsonl, .csv or .parquet file")
    parser.add_argument(
        "--label", "--source", help="the name of this machine or person (default: merge's --as, or the host)"
    )
    parser.add_argument("--json", action="store_true", help="say what was written as JSON")
    add_force_flag(parser)
    add_filter_flags(parser)


def run(args: argparse.Namespace) -> int:
    from outlay.journal.index import note_created
    from outlay.spending.export import export

    with scan_progress() as progress:
        report = export(args.output, label=args.label, **filters(args), force=args.force, progress=progress)
    note_created(args.output)
    write(render(report, "json" if args.json else "text"))
    return 0

"""Split spend by cause: the context that sessions start with, each tool, replies,
prompts, cache misses, compaction and output. The parts add up to the total of
`outlay usage`. It ends with the savings that the logs show.

examples:
  outlay why --since 7d
  outlay why --session 3f2a
"""

import argparse

from outlay.cli.ledger_flags import add_filter_flags, add_titles_flag, filters, scan_progress
from outlay.cli.output import add_output_flags, emit


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="SESSION", help="short for --session")
    parser.add_argument("--top", type=int, default=5, metavar="N", help="how many sessions to list (default: 5)")
    add_titles_flag(parser, "titles, file names, commands and prompts")
    add_filter_flags(parser, narrow=True)
    add_output_flags(parser, "text", "json", "csv", "markdown")


def run(args: argparse.Namespace) -> int:
    from outlay.spending.why import why

    if args.id is not None:
        args.session = [*(args.session or ()), args.id]
    with scan_progress() as progress:
        report = why(**filters(args), top=args.top, titles=args.titles, progress=progress)
    emit(args, report)
    return 0

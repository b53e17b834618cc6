"""Show what coding agents have spent on this machine, at list price. New logs are
first saved to the ledger, where the spend stays after the agent deletes them.

examples:
  outlay --since 7d --by project,model
  outlay --by session --top 10
  outlay --open
"""

import argparse

from outlay.cli.ledger_flags import (
    add_budget_flag,
    add_filter_flags,
    add_titles_flag,
    budget_status,
    check_budget_flag,
    filters,
    scan_progress,
)
from outlay.cli.output import add_output_flags, chosen_format, emit, wants_page


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        metavar="KEY",
        nargs="+",
        action="extend",
        help="one or more of hour, day (the default), week, month, session, project, branch, model, agent, source "
        "and subagent",
    )
    parser.add_argument("--top", type=int, metavar="N", help="only the N dearest rows, in each group of the last key")
    parser.add_argument("--sort", metavar="KEY", help="cost, requests, tokens, output, name or date")
    add_titles_flag(parser, "the titles of sessions and commits")
    add_budget_flag(parser)
    add_filter_flags(parser, narrow=True)
    add_output_flags(parser, "text", "json", "csv", "markdown", "html")


def run(args: argparse.Namespace) -> int:
    from outlay.spending.usage import usage

    format = chosen_format(args)
    check_budget_flag(args)
    asked = args.by or args.top is not None or args.sort or any(filters(args).values()) or args.output
    with scan_progress() as progress:
        report = usage(
            args.by,
            **filters(args),
            top=args.top,
            sort=args.sort,
            titles=args.titles and format != "csv",
            overview=format == "text" and not asked and not wants_page(args),
            timelines=wants_page(args),
            progress=progress,
        )
    emit(args, report)
    return budget_status(args, report.spending)

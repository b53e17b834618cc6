"""What an accepted task cost under each configuration, failures and retries
included. Give the two CSV files (`outlay init attempts` writes templates), or
a round, which is reported at list price unless a gateway gave its bills.

examples:
  outlay summarize --tasks tasks.csv --attempts attempts.csv --format text
  outlay summarize runs.jsonl --export accounts
"""

import argparse
import os

from outlay.accounting.report import Summary
from outlay.cli.output import add_output_flags, chosen_format, emit, say, warn
from outlay.core.errors import OutlayError


def configure(parser: argparse.ArgumentParser) -> None:
    rounds_help = "a round folder, a runs file, a harness's results, or a suite (default: suite.yaml's latest round)"
    parser.add_argument("round", nargs="?", metavar="ROUND", help=rounds_help)
    parser.add_argument("--tasks", metavar="CSV", help="the manifest: every planned task")
    parser.add_argument("--attempts", metavar="CSV", help="a row for each attempt")
    parser.add_argument(
        "--configurations",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="the planned ones, so that one with no rows shows as missing",
    )
    parser.add_argument(
        "--cost",
        choices=("billed", "list", "reported"),
        help="report billed_cost (the default), or the extra column list_cost or reported_cost; for a round, its basis",
    )
    parser.add_argument("--encoding", metavar="NAME", help="of the CSV files, such as big5 or gbk (default: UTF-8)")
    rounds = parser.add_argument_group("for a round")
    rounds.add_argument("--export", metavar="DIR", help="also write it to DIR as tasks and attempts files")
    rounds.add_argument("--cases", metavar="PATH", help="the planned cases, if the round holds no plan")
    rounds.add_argument("--repeats", type=int, metavar="K", help="the planned repeats, if the round holds no plan")
    add_output_flags(parser, "json", "text", "markdown", "html")


def run(args: argparse.Namespace) -> int:
    if not (args.round or args.tasks or args.attempts) and os.path.isfile("suite.yaml"):
        args.round = "suite.yaml"
    summary = _of_files(args) if args.round is None else _of_round(args)
    emit(args, summary)
    if chosen_format(args) == "json" or args.output:
        for warning in summary.warnings:
            warn(warning)
    return 0


def _of_files(args: argparse.Namespace) -> Summary:
    from outlay.accounting.summary import summarize

    if missing := [f"--{flag}" for flag in ("tasks", "attempts") if getattr(args, flag) is None]:
        raise OutlayError(f"{' and '.join(missing)} must be given, or else a round", "see `outlay summarize --help`")
    _refuse(args, ("export", "cases", "repeats"), "applies only to a round", "leave it out")
    return summarize(
        args.tasks,
        args.attempts,
        configurations=args.configurations,
        cost=args.cost or "billed",
        encoding=args.encoding,
    )


def _of_round(args: argparse.Namespace) -> Summary:
    _refuse(args, ("tasks", "attempts"), "cannot be given with a round", "give --tasks and --attempts, or a round")
    from outlay.cli.gate import named_round
    from outlay.journal.index import note_created
    from outlay.rounds.accounts import summarize_round

    summary = summarize_round(
        named_round(args.round),
        cases=args.cases,
        repeats=args.repeats,
        configurations=args.configurations,
        cost=args.cost,
        encoding=args.encoding,
        export=args.export,
        force=args.force,
    )
    for path in summary.exported:
        note_created(path)
        say(f"wrote {path}")
    return summary


def _refuse(args: argparse.Namespace, flags: tuple[str, ...], why: str, remedy: str) -> None:
    for flag in flags:
        if getattr(args, flag) is not None:
            raise OutlayError(f"--{flag} {why}", remedy)

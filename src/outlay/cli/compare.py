"""Is B better or cheaper than A, beyond noise? Pairs two rounds case by case, or,
given one round, sets its configurations against its first.

examples:
  outlay compare before.jsonl after.jsonl --fail-on-regression
  outlay compare runs.csv --baseline mini
"""

import argparse

from outlay.cli.gate import named_round
from outlay.cli.output import add_output_flags, emit
from outlay.cli.parser import add_plan_flags


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "a",
        metavar="A",
        nargs="?",
        default="suite.yaml",
        help="the baseline: whatever `outlay gate` reads (default: the latest round of suite.yaml)",
    )
    parser.add_argument("b", metavar="B", nargs="?", help="the candidate (default: A's other configurations)")
    parser.add_argument("--baseline", metavar="NAME", help="the configuration of A to compare with")
    parser.add_argument("--candidate", metavar="NAME", help="compare only this configuration of B")
    parser.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit 1 if cases fell, or quality or cost is worse, beyond noise, and 3 if the rounds cannot show it",
    )
    add_plan_flags(parser, "the rounds'")
    add_output_flags(parser, "text", "json", "markdown", "html")


def run(args: argparse.Namespace) -> int:
    from outlay.rounds.compare.compare import compare

    report = compare(
        named_round(args.a),
        args.b and named_round(args.b),
        baseline=args.baseline,
        candidate=args.candidate,
        cases=args.cases,
        repeats=args.repeats,
        encoding=args.encoding,
    )
    emit(args, report)
    return report.exit_status if args.fail_on_regression else 0

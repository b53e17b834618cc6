"""Judge a recorded round. It is released only if every planned case passed every
one of its runs, or as many as its policy asks: exit 0. Exit 1 is a failure, and
3 is missing or unjudged runs.

examples:
  outlay gate round
  outlay gate runs.jsonl --cases cases/ --repeats 5
  outlay gate results.json --min-pass-rate 98%
"""

import argparse
import re
from decimal import Decimal
from typing import Any

from outlay.cli.output import add_output_flags, emit_verdict, say
from outlay.cli.parser import add_plan_flags


def configure(parser: argparse.ArgumentParser) -> None:
    what = "a round folder (or its shards), a runs file, or a harness's results"
    parser.add_argument("round", nargs="*", default=["suite.yaml"], metavar="ROUND", help=what)
    add_plan_flags(parser)
    parser.add_argument("--configuration", metavar="NAME", help="judge only this configuration")
    parser.add_argument("--recall-floor", metavar="SHARE", type=_share, help="warn if recall is below this, say 70%%")
    add_output_flags(parser, "text", "json", "markdown", "junit", "html")
    add_policy_flags(parser, "policy, for results that Outlay did not run")


def named_round(path: str) -> str:
    """The round that an argument names. For a suite that is its latest round, and the user is told which."""
    from outlay.rounds.load import latest_round

    if (round := str(latest_round(path))) != path:
        say(f"The suite's latest round is {round}")
    return round


def add_policy_flags(parser: argparse.ArgumentParser, title: str) -> None:
    add = parser.add_argument_group(title).add_argument
    add("--min-pass-rate", metavar="SHARE", type=_share, help="of all gated runs, such as 98%%")
    add("--min-passes", metavar="N", type=int, help="for each case (default: more than half of its runs)")
    add("--critical", metavar="TAG", action="append", help="a case with this tag must pass every run; repeatable")
    add("--known-failure", metavar=("CASE", "WHY"), nargs=2, action="append", help="show it, but do not gate on it")


def policy_options(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "min_pass_rate": args.min_pass_rate,
        "min_passes": args.min_passes,
        "critical": args.critical or (),
        "known_failures": dict(args.known_failure or ()),
    }


def run(args: argparse.Namespace) -> int:
    from outlay.rounds.gate import gate

    report = gate(
        args.round,
        cases=args.cases,
        repeats=args.repeats,
        configuration=args.configuration,
        recall_floor=args.recall_floor,
        encoding=args.encoding,
        **policy_options(args),
    )
    emit_verdict(args, report)
    return report.exit_status


def _share(text: str) -> float:
    """`0.7` or `70%`."""
    if re.fullmatch(r"\d*\.?\d+%?", text):
        value = float(Decimal(text.removesuffix("%")).scaleb(-2 if text.endswith("%") else 0))
        if value <= 1:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a share such as 0.7 or 70%")

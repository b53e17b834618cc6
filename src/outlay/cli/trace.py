"""Show what each run did: its model calls in order, and the tools that they asked
for. --format otlp writes them as OpenTelemetry spans.

examples:
  outlay trace round --case refund --run 2
  outlay trace --diff
"""

import argparse

from outlay.cli.gate import named_round
from outlay.cli.output import add_output_flags, emit
from outlay.cli.parser import add_plan_flags


def configure(parser: argparse.ArgumentParser) -> None:
    what = "whatever `outlay gate` reads, or a suite for its latest round (default: suite.yaml)"
    parser.add_argument("round", nargs="*", default=["suite.yaml"], metavar="ROUND", help=what)
    parser.add_argument("--case", metavar="ID", help="only this case, or those that match a glob")
    parser.add_argument("--run", dest="repeat", metavar="N", type=int, help="only this run of each case, from 1")
    parser.add_argument("--configuration", metavar="NAME", help="only this configuration")
    parser.add_argument("--failed", action="store_true", help="only the runs that did not pass")
    parser.add_argument(
        "--diff", action="store_true", help="set each of those beside a passing run of its case, from where they part"
    )
    add_plan_flags(parser)
    add_output_flags(parser, "text", "json", "markdown", "otlp")


def run(args: argparse.Namespace) -> int:
    from outlay.rounds.trace import trace

    report = trace(
        [named_round(path) for path in args.round],
        case=args.case,
        run=args.repeat,
        configuration=args.configuration,
        failed=args.failed,
        diff=args.diff,
        cases=args.cases,
        repeats=args.repeats,
        encoding=args.encoding,
    )
    emit(args, report)
    return 0

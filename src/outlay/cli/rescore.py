"""Score a round's stored outputs again after its goal states were corrected. No
agent runs, though a judge does. The result is a new round that names its parent
and does not count as a release, so it exits 1 if a run fails and otherwise 3.

example:
  outlay rescore .outlay/rounds/20260916-093000-4f2a1c
"""

import argparse

from outlay.cli.output import add_output_flags, emit_verdict


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("round", metavar="ROUND", help="a folder that `outlay run` wrote")
    parser.add_argument("--suite", metavar="FILE", help="default: the suite that the round came from, as it is now")
    parser.add_argument("--cases", metavar="PATH", help="corrected cases, in place of the suite's")
    parser.add_argument("--out", metavar="DIR", help="the new round's folder (default: under .outlay/rounds)")
    add_output_flags(parser, "text", "json", "markdown", "junit", "html")


def run(args: argparse.Namespace) -> int:
    from outlay.cli.progress import watching
    from outlay.runner.rescore import rescore

    with watching(quiet=True):
        report = rescore(args.round, suite=args.suite, cases=args.cases, out=args.out)
    emit_verdict(args, report)
    return report.exit_status

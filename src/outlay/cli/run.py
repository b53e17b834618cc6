"""Run every case of a suite against its agent, metering each model call, and
judge the round: exit 0 if released, 1 if failed, 3 if incomplete. Verdicts and
spend are saved as they happen, so an interrupted round can be resumed.

examples:
  outlay run suite.yaml --max-cost 2
  outlay run --case 'refund-*' --repeats 1
  outlay run --resume .outlay/rounds/20260916-093000-4f2a1c
"""

import argparse
import re
from typing import Any

from outlay.cli.output import add_output_flags, emit_verdict, say


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", metavar="SUITE", nargs="?", help="the suite's file (default: suite.yaml, or the resumed round's)")
    add("--out", metavar="DIR", help="the round's folder (default: a new one under .outlay/rounds beside the suite)")
    add("--resume", metavar="DIR", help="finish this round, under its last cap: run what never started or was cut off")
    add("--max-cost", metavar="USD", help="refuse model calls once the round has cost this much (default: max_cost)")
    part = parser.add_argument_group("part of a suite, which is never released").add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    part("--case", metavar="GLOB", **many, help="only the cases with this id or pattern; may be repeated")
    part("--tag", metavar="TAG", **many, help="only the cases with this tag; may be repeated")
    part("--configuration", metavar="NAME", **many, help="only this configuration; may be repeated")
    part("--repeats", metavar="K", type=int, help="run each case K times")
    part("--failed", action="store_true", help="only the cases that did not pass when they last ran")
    add("--fail-fast", action="store_true", help="stop at the first failure, trying the likeliest first")
    add("--explain", metavar="TEXT", help="why an earlier round of this same version went wrong; kept and shown")
    add("--shard", metavar="I/N", type=_shard, help="run only the I-th of N parts; `outlay gate` judges them together")
    add("--ray", metavar="ADDRESS", help="run the agents on this Ray cluster; `local` starts one on this machine")
    add("-q", "--quiet", action="store_true", help="show no projection or progress")
    add_output_flags(parser, "text", "json", "markdown", "junit", "html")


def run(args: argparse.Namespace) -> int:
    from outlay.cli.progress import watching
    from outlay.runner.run import run as run_suite
    from outlay.runner.run import shard_is_clean

    with watching(args.quiet) as watch:
        report = run_suite(
            args.suite,
            out=args.out,
            resume=args.resume,
            max_cost=args.max_cost,
            fail_fast=args.fail_fast,
            explain=args.explain,
            shard=args.shard,
            ray=args.ray,
            watch=watch,
            cases=args.case,
            tags=args.tag,
            configurations=args.configuration,
            repeats=args.repeats,
            failed=args.failed,
        )
    emit_verdict(args, report)
    if report.exit_status == 3 and shard_is_clean(report.round):
        say("This shard has done its part. Only `outlay gate` over all the shards can release the round.")
        return 0
    return report.exit_status


def _shard(text: str) -> tuple[int, int]:
    if found := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text):
        return int(found[1]), int(found[2])
    raise argparse.ArgumentTypeError(f"{text!r} is not I/N, such as 2/4")

"""Correct the cycles that the original estimator captured, where their
transcripts survive. Each record keeps its old values under "original".

example:
  outlay recount --dry-run
"""

import argparse

from outlay.cli.estimator import add_project_flag, emit_with_warnings
from outlay.cli.output import add_output_flags


def configure(parser: argparse.ArgumentParser) -> None:
    add_project_flag(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the corrections, and change nothing")
    add_output_flags(parser, "text", "json", "markdown")


def run(args: argparse.Namespace) -> int:
    from outlay.estimate.recount import recount

    return emit_with_warnings(args, recount(dry_run=args.dry_run, project_root=args.project_root))

"""List the latest cycles, newest first. Text and Markdown go by the dates of the
work, and add its trend. JSON and CSV go by when each was captured.

example:
  outlay velocity --window 20
"""

import argparse

from outlay.cli.estimator import add_project_flag, emit_with_warnings
from outlay.cli.output import add_output_flags


def configure(parser: argparse.ArgumentParser) -> None:
    add_project_flag(parser)
    parser.add_argument("--window", type=int, metavar="N", help="how many cycles (default: as configured, or 10)")
    add_output_flags(parser, "json", "text", "markdown", "csv")


def run(args: argparse.Namespace) -> int:
    from outlay.estimate.history import velocity

    return emit_with_warnings(args, velocity(args.window, project_root=args.project_root))

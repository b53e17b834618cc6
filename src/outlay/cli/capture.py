"""Record the work that a finished spec took: the project's requests that no
cycle has yet, from every session and agent. It is safe to repeat, and exits 0
even when it can capture nothing.

example:
  outlay capture --spec-slug cart-totals --spec-level 2 --n-tasks 8
  outlay capture --spec-slug login --spec-level 1 --branch fix/login
  outlay capture --set-aside --session 3f2a
"""

import argparse

from outlay.cli.estimator import add_project_flag, add_scope_flags, emit_with_warnings, scope_of, show_warnings
from outlay.cli.output import add_output_flags, chosen_format, emit_text
from outlay.core.errors import OutlayError


def configure(parser: argparse.ArgumentParser) -> None:
    add_project_flag(parser)
    parser.add_argument("--spec-slug", metavar="NAME", help="the spec's name (required, except with --set-aside)")
    parser.add_argument("--spec-level", type=int, metavar="N", help="its level, such as 1, 2 or 3")
    parser.add_argument("--n-tasks", type=int, metavar="N", help="its number of tasks")
    add_scope_flags(parser)
    add_output_flags(parser, "json", "text")


def run(args: argparse.Namespace) -> int:
    if args.set_aside == (args.spec_slug is not None):
        raise OutlayError("give either --spec-slug or --set-aside", "see `outlay capture --help`")
    from outlay.estimate.capture import capture, set_aside

    if args.set_aside:
        return emit_with_warnings(args, set_aside("cycles", **scope_of(args)))
    report = capture(args.spec_slug, args.spec_level, args.n_tasks, **scope_of(args))
    if report.record or chosen_format(args) != "json":
        return emit_with_warnings(args, report)
    show_warnings(args, report.warnings)
    emit_text(args, '{"skipped": true}\n')  # on one line, as the original prints it
    return 0

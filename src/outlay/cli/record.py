"""Append an attempt to the attempts file, with its tokens, time and list price
from the project's requests that no attempt has yet. The verdict, the minutes
and any bill are yours to give.

example:
  outlay record --tasks tasks.csv --attempts attempts.csv \\
    --configuration sonnet --task task001 --accepted true \\
    --review-minutes 4 --fix-minutes 0
"""

import argparse

from outlay.cli.estimator import add_project_flag, add_scope_flags, emit_with_warnings, scope_of
from outlay.cli.output import add_output_flags
from outlay.core.errors import OutlayError

_REQUIRED = ("tasks", "attempts", "configuration", "task", "accepted", "review_minutes", "fix_minutes")


def configure(parser: argparse.ArgumentParser) -> None:
    add_project_flag(parser)
    needed = parser.add_argument_group("required, except with --set-aside")
    needed.add_argument("--tasks", metavar="CSV", help="the manifest of planned tasks")
    needed.add_argument("--attempts", metavar="CSV", help="the file to append to; it is made if missing")
    needed.add_argument("--configuration", metavar="NAME", help="the model and set-up that made the attempt")
    needed.add_argument("--task", metavar="ID", help="a task_id from the manifest")
    needed.add_argument("--accepted", choices=("true", "false"), type=str.lower, help="the acceptance check's verdict")
    needed.add_argument("--review-minutes", metavar="N", help="a person's time reviewing; 0 only if there was none")
    needed.add_argument("--fix-minutes", metavar="N", help="a person's time fixing; 0 only if there was none")
    parser.add_argument("--billed-cost", metavar="AMOUNT", help="from the bill (default: blank, which is unknown)")
    parser.add_argument("--currency", default="", metavar="CODE", help="the bill's (default: as before, or USD)")
    parser.add_argument("--wall-seconds", metavar="N", help="default: from the first prompt to the last response")
    parser.add_argument("--stop-reason", default="", metavar="TEXT", help="why it ended, such as timeout")
    parser.add_argument("--notes", default="", metavar="TEXT", help="evidence for the verdict or the bill")
    parser.add_argument("--encoding", metavar="NAME", help="both files' encoding, if not UTF-8")
    add_scope_flags(parser)
    add_output_flags(parser, "text", "json")


def run(args: argparse.Namespace) -> int:
    missing = [f"--{name.replace('_', '-')}" for name in _REQUIRED if getattr(args, name) is None]
    if args.set_aside:
        if args.task is not None:
            raise OutlayError("give either --task or --set-aside", "see `outlay record --help`")
        from outlay.estimate.capture import set_aside

        return emit_with_warnings(args, set_aside("attempts", **scope_of(args)))
    if missing:
        raise OutlayError(f"the following arguments are required: {', '.join(missing)}", "see `outlay record --help`")
    from outlay.estimate.record import record

    report = record(
        args.tasks,
        args.attempts,
        configuration=args.configuration,
        task_id=args.task,
        accepted=args.accepted == "true",
        review_minutes=args.review_minutes,
        fix_minutes=args.fix_minutes,
        billed_cost=args.billed_cost,
        currency=args.currency,
        wall_seconds=args.wall_seconds,
        stop_reason=args.stop_reason,
        notes=args.notes,
        encoding=args.encoding,
        **scope_of(args),
    )
    return emit_with_warnings(args, report)

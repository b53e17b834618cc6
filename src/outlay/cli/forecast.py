"""Forecast the work that a spec will take, from this project's own cycles:
the median at its level, and 80% ranges for work and for list price. Until
three are captured, the ranges come from the changes merged in git.

example:
  outlay forecast
  outlay forecast --spec-level 2 --n-tasks 8
  outlay forecast --backlog backlog.csv
  outlay forecast --backtest
"""

import argparse

from outlay.cli.estimator import add_backlog_flags, add_project_flag, emit_with_warnings
from outlay.cli.output import add_output_flags
from outlay.core.errors import OutlayError


def configure(parser: argparse.ArgumentParser) -> None:
    add_project_flag(parser)
    parser.add_argument(
        "--spec-level", type=int, metavar="N", help="the spec's level; with --backlog, that of rows which give none"
    )
    parser.add_argument("--n-tasks", type=int, metavar="N", help="the spec's number of tasks, to refine the ranges")
    add_backlog_flags(parser, "forecast their total")
    parser.add_argument("--backtest", action="store_true", help="how well the ranges would have done so far")
    add_output_flags(parser, "json", "text", "markdown")


def run(args: argparse.Namespace) -> int:
    if args.backtest:
        if (args.backlog, args.spec_level, args.n_tasks) != (None, None, None):
            raise OutlayError("--backtest replays the whole history", "leave out --backlog, --spec-level and --n-tasks")
        from outlay.estimate.forecast import backtest

        return emit_with_warnings(args, backtest(project_root=args.project_root))
    if args.backlog is not None:
        if args.n_tasks is not None:
            raise OutlayError("--n-tasks is for one spec", "give the backlog a column n_tasks")
        from outlay.estimate.backlog import forecast_backlog

        options = {name: getattr(args, name) for name in ("spec_level", "encoding", "project_root")}
        return emit_with_warnings(args, forecast_backlog(args.backlog, **options))
    from outlay.estimate.forecast import forecast

    return emit_with_warnings(args, forecast(args.spec_level, n_tasks=args.n_tasks, project_root=args.project_root))

"""Flags and warnings that the estimator's commands share. This is not a command."""

import argparse
from collections.abc import Iterable
from typing import Any

from outlay.cli.output import chosen_format, emit, say, warn


def add_project_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--project-root",
        default=".",
        metavar="DIR",
        help="the project's folder (default: the one that holds this folder)",
    )


def add_backlog_flags(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--backlog", metavar="FILE", help=f"a CSV file of spec, spec_level and n_tasks: {purpose}")
    parser.add_argument("--encoding", metavar="NAME", help="the backlog's encoding, if not UTF-8")


def add_scope_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which requests", "By default, all of the project's that are not yet taken.")
    group.add_argument(
        "--session",
        action="append",
        default=[],
        metavar="ID",
        help="only this session, or the start of its id; repeatable",
    )
    group.add_argument("--branch", metavar="NAME", help="only those made on this git branch")
    group.add_argument("--since", metavar="WHEN", help="only those from this time on: 2026-09-01, 14:30, 2h, 7d")
    group.add_argument("--transcript", metavar="PATH", help="only this log file's session, with its subagents")
    group.add_argument("--set-aside", action="store_true", help="mark them as unrelated work, and record nothing")


def scope_of(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("session", "branch", "since", "transcript", "project_root")}


def show_warnings(args: argparse.Namespace, warnings: Iterable[str]) -> None:
    """Beside the JSON of a command of the original estimator they have its prefix, which its callers may look for."""
    is_original = args.formats[0] == chosen_format(args) == "json"
    for warning in warnings:
        if is_original:
            say(f"[estimator] WARN: {warning}")
        else:
            warn(warning)


def emit_with_warnings(args: argparse.Namespace, report: Any) -> int:
    show_warnings(args, report.warnings)
    emit(args, report)
    return 0

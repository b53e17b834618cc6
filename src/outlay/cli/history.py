"""List every captured cycle. JSON and CSV give the records as they are on file.
The other formats show each spec beside the range that was forecast for it.

example:
  outlay history
  outlay history --backlog backlog.csv -o cycles.html
"""

import argparse

from outlay.cli.estimator import add_backlog_flags, add_project_flag, emit_with_warnings, show_warnings
from outlay.cli.output import add_output_flags, chosen_format, emit_text
from outlay.core.errors import OutlayError
from outlay.reports.formats import json_list_in_pieces


def configure(parser: argparse.ArgumentParser) -> None:
    add_project_flag(parser)
    add_backlog_flags(parser, "show their burndown")
    add_output_flags(parser, "json", "text", "markdown", "csv", "html")


def run(args: argparse.Namespace) -> int:
    if args.backlog is not None and chosen_format(args) in ("json", "csv"):
        remedy = "add --format text, markdown or html; `outlay forecast --backlog` gives it as JSON"
        raise OutlayError("a list of records has no place for a burndown", remedy)
    if chosen_format(args) == "json" and not args.open:
        from outlay.estimate.cycles import stream_records

        warnings: list[str] = []
        emit_text(args, json_list_in_pieces(stream_records(args.project_root, warnings)))
        show_warnings(args, warnings)
        return 0
    from outlay.estimate.history import history

    report = history(backlog=args.backlog, encoding=args.encoding, project_root=args.project_root)
    return emit_with_warnings(args, report)

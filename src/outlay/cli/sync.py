"""Save new agent logs to the ledger. Claude Code and Gemini CLI delete theirs
after 30 days, so run this, or any report, more often than that.

example:
  outlay sync
"""

import argparse

from outlay.cli.ledger_flags import scan_progress
from outlay.cli.output import add_output_flags, emit


def configure(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser, "text", "json")


def run(args: argparse.Namespace) -> int:
    from outlay.spending.sync import sync

    with scan_progress() as progress:
        report = sync(progress=progress)
    emit(args, report)
    return 0

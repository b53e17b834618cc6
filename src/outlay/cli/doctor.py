"""Show where logs were sought, what was found, what the totals lack, and the
remedy for each. Also check the ledger for damage.

example:
  outlay doctor
"""

import argparse

from outlay.cli.ledger_flags import scan_progress
from outlay.cli.output import add_output_flags, emit


def configure(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser, "text", "json", "markdown")


def run(args: argparse.Namespace) -> int:
    from outlay.spending.doctor import doctor

    with scan_progress() as progress:
        report = doctor(progress=progress)
    emit(args, report)
    return 0

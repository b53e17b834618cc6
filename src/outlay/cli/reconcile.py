"""Put a vendor's bill beside the ledger's list price, by day and by model, and
say what can explain a difference. A bill is a saved reply of Anthropic's or
OpenAI's cost API, or a CSV file of day and amount. Outlay takes no admin key.

examples:
  outlay reconcile anthropic.json openai.json
  outlay reconcile team.json --account research.json
  outlay reconcile invoice.csv --vendor google --rounds my-suite
"""

import argparse

from outlay.cli.ledger_flags import scan_progress
from outlay.cli.output import add_output_flags, emit


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="a bill, or each of its pages")
    add(
        "--account",
        dest="accounts",
        action="append",
        nargs="+",
        default=[],
        metavar="FILE",
        help="another account's bill, to add; may be repeated",
    )
    add("--rounds", action="append", default=[], metavar="DIR", help="add a round's calls, or all of a suite's rounds'")
    add("--vendor", help="whose bill a CSV file is, such as anthropic, aws or openrouter")
    add("--timezone", metavar="ZONE", help="the zone of a CSV file's days (default: UTC)")
    add("--agent", action="append", help="only this agent's requests; may be repeated")
    add("--source", action="append", help="only a merged export's requests, or local; may be repeated")
    add_output_flags(parser, "text", "json", "csv", "markdown")


def run(args: argparse.Namespace) -> int:
    from outlay.spending.reconcile import reconcile

    options = {name: getattr(args, name) for name in ("vendor", "timezone", "rounds", "accounts", "agent", "source")}
    with scan_progress() as progress:
        report = reconcile(args.files, **options, progress=progress)
    emit(args, report)
    return 0

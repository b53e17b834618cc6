"""Add other machines' exports to the ledger. A request counts once, however many
files hold it. If any file is bad, nothing is added.

example:
  outlay merge laptop.jsonl ci.parquet
  outlay --by source
"""

import argparse

from outlay.cli.output import add_output_flags, emit


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="a file that `outlay export` wrote")
    add_output_flags(parser, "text", "json")


def run(args: argparse.Namespace) -> int:
    from outlay.spending.merge import merge

    emit(args, merge(args.files))
    return 0

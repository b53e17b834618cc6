"""Add other machines' exports, or Cursor's usage CSV, to the ledger. A request
counts once, however many files hold it. If any file is bad, nothing changes.

examples:
  outlay merge exports/ --as desktop
  outlay merge usage-events.csv --label laptop
  outlay merge --remove laptop
  outlay --by source
"""

import argparse

from outlay.cli.output import add_output_flags, emit
from outlay.core.errors import OutlayError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="*", help="an export, Cursor's usage CSV, or a folder of them")
    parser.add_argument("--label", help="whose Cursor rows these are, if the file has no User column (default: cursor)")
    parser.add_argument("--as", dest="local_name", metavar="LABEL", help="what reports call this machine, from now on")
    parser.add_argument("--remove", action="append", default=[], metavar="SOURCE", help="a merged source to take out")
    add_output_flags(parser, "text", "json")


def run(args: argparse.Namespace) -> int:
    from outlay.spending.merge import merge

    if not (args.files or args.remove or args.local_name):
        raise OutlayError("there is nothing to merge", "name a file or a folder, or give --remove")
    emit(args, merge(args.files, label=args.label, remove=args.remove, local_name=args.local_name))
    return 0

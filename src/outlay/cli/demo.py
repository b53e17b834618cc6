"""Run the whole product on bundled, illustrative examples. It needs no key and no
network, reads none of your logs, and leaves its files in a new folder.

examples:
  outlay demo
  outlay demo --open
"""

import argparse
import sys
from itertools import count

from outlay.cli.output import as_text, open_in_browser, write
from outlay.reports.document import Part, Span, Table

_OPENING = (
    "The commands are real, and their output is cut short. Every figure is illustrative: the logs are made up, and the"
    " model is a script."
)
_NEXT = [
    ["outlay --open", "explore what your own coding agents spent"],
    ["outlay changes", "in a repository: the cost per merged change"],
    ["outlay init agent", "gate an agent of your own"],
    ["outlay init coding", "compare coding agents by cost per accepted task"],
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help="a new folder for its files (default: outlay-demo)")
    parser.add_argument("--open", action="store_true", help="open its usage page in the browser")


def run(args: argparse.Namespace) -> int:
    from outlay.tour.demo import Step, demo

    numbers = count(1)

    def narrate(step: Step) -> None:
        number = next(numbers)
        if number == 1:
            _show(Span("Outlay demo", "strong"), Span(_OPENING))
        _show_section(f"{number}. {step.title}", Span(f"$ {step.command}", "dim"))
        write("".join(f"{line}\n" for line in step.lines))

    done = demo(args.folder, narrate)
    pages = f"{done.pages[0]} and {len(done.pages) - 1} more pages show this in a browser."
    _show_section("Now try it on your own data", Table([], _NEXT))
    _show(Span(pages))
    if args.open:
        open_in_browser(str(done.pages[0]))
    return 0


def _show_section(title: str, part: Part) -> None:
    write("\n")
    _show(Span(f"━━ {title}", "strong"), part)


def _show(*parts: Part) -> None:
    """With no blank line between them."""
    write("".join(as_text([part], sys.stdout.isatty()) for part in parts))

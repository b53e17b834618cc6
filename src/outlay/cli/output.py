"""The output flags that commands share, and the writing of a report in the chosen format."""

import argparse
import os
import sys
from importlib import import_module
from typing import Any, Protocol

from outlay.render.document import Document
from outlay.render.terminal import inert, to_text


class Report(Protocol):
    def to_json(self) -> Any: ...


def add_output_flags(parser: argparse.ArgumentParser, *formats: str) -> None:
    """Add `--format`, `--json` and `-o`. The first of `formats` is the default."""
    group = parser.add_argument_group("output")
    group.add_argument(
        "--format", choices=formats, type=str.lower, help=f"default: the extension of -o, or else {formats[0]}"
    )
    group.add_argument("--json", dest="format", action="store_const", const="json", help="short for --format json")
    group.add_argument("-o", "--output", metavar="FILE", help="write to FILE, not to stdout")
    parser.set_defaults(formats=formats)


def chosen_format(args: argparse.Namespace) -> str:
    extension = os.path.splitext(args.output or "")[1][1:].lower()
    implied = {"md": "markdown", "xml": "junit", "txt": "text", "htm": "html"}.get(extension, extension)
    return str(args.format or (implied if implied in args.formats else args.formats[0]))


def emit(args: argparse.Namespace, report: Report, view: str) -> None:
    """Write `report` as the flags ask. `view` names its module in `render.documents` and `render.html`."""
    format = chosen_format(args)
    write(args.output, render(report, view, format, terminal=not args.output and sys.stdout.isatty()))


def render(report: Any, view: str, format: str, terminal: bool = False) -> str:
    if format == "json":
        import json

        return json.dumps(report.to_json(), indent=2, ensure_ascii=False) + "\n"
    if format == "html":
        return str(import_module(f"outlay.render.html.{view}").page(report))
    if format == "junit":
        from outlay.render.junit import to_junit

        return to_junit(report)
    if format == "csv":
        from outlay.files.spreadsheet import to_csv

        return to_csv(report.to_rows())
    document = import_module(f"outlay.render.documents.{view}").document(report)
    if format == "markdown":
        from outlay.render.markdown import to_markdown

        return to_markdown(document)
    return as_text(document, terminal)


def as_text(document: Document, terminal: bool) -> str:
    """Fitted and coloured for stdout if that is a `terminal`, and otherwise plain in 80 columns."""
    if not terminal:
        return to_text(document)
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return to_text(document, min(os.get_terminal_size().columns or 80, 120), colour)


def write(path: str | None, text: str) -> None:
    """Results are UTF-8 with `\\n` line ends, whatever the locale or platform."""
    content = text.encode(errors="backslashreplace")
    if path:
        from outlay.files.text import write_whole
        from outlay.journal.index import note_created

        write_whole(path, content)
        note_created(path)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()


def say(line: str) -> None:
    """One line of progress, warning or error, on stderr."""
    print(inert(line), file=sys.stderr, flush=True)


def warn(text: object) -> None:
    say(f"warning: {text}")

"""The output flags that commands share, and the writing of a report in the chosen format."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from outlay.core.errors import OutlayError
from outlay.files.redirection import redirected_among
from outlay.reports.formats import FORMATS, document_of, format_report

if TYPE_CHECKING:
    from outlay.reports.document import Document
    from outlay.rounds.report import GateReport

_EXTENSIONS = {"md": "markdown", "xml": "junit", "txt": "text", "htm": "html"}
_MISLEADING = (*FORMATS, "jsonl", "parquet", "pdf", "png", "svg", "tsv", "xls", "xlsx", "yaml", "yml")
"""A file named so would be expected to hold that format."""


def add_output_flags(parser: argparse.ArgumentParser, *formats: str) -> None:
    """Add `--format`, `--json`, `-o` and, if there is a page, `--open`.

    The first of `formats` is the default, except that a terminal gets text.
    """
    group = parser.add_argument_group("output")
    default = "text" if formats[0] == "text" else f"text at a terminal and {formats[0]} elsewhere"
    group.add_argument(
        "--format", choices=formats, type=str.lower, help=f"default: the extension of -o, or else {default}"
    )
    group.add_argument("--json", dest="format", action="store_const", const="json", help="short for --format json")
    group.add_argument("-o", "--output", metavar="FILE", help="write to FILE, not to stdout")
    if "html" in formats:
        group.add_argument("--open", action="store_true", help="open the HTML page in the browser")
    add_force_flag(group)
    parser.set_defaults(formats=formats, open=False)


def add_force_flag(parser: argparse._ActionsContainer, what: str = "a file that this command did not write") -> None:
    parser.add_argument("--force", action="store_true", help=f"replace {what}")


def check_output_flags(args: argparse.Namespace) -> None:
    """Refuse an `-o` that promises another format, has nowhere to go, or would replace a file that must be kept."""
    from pathlib import Path

    from outlay.files.output import check_folder_of, check_output
    from outlay.files.stores import ROUND_FILES

    def is_earlier_report(path: Path) -> bool:
        from outlay.reports.recognize import is_report_of

        return is_report_of(args.command, path)

    implied = _implied_format(args)
    if not args.format and implied in _MISLEADING and implied not in args.formats:
        remedy = f"its formats are {', '.join(args.formats)}"
        raise OutlayError(f"this command does not write {implied} files", remedy, args.output)
    if os.path.isfile(args.output) and any(os.path.samefile(each, args.output) for each in _named_files(args)):
        raise OutlayError("the report would replace its own input", "give -o another name", args.output)
    check_output(args.output, is_earlier_report, args.force)
    # `--out` and `--export` name a folder that the command is about to make. The report may go in it or above it.
    new_folder = getattr(args, "out", None) or getattr(args, "export", None)
    if new_folder:
        target, folder = Path(os.path.realpath(args.output)), Path(os.path.realpath(new_folder))
        if target == folder or (target.parent == folder and target.name in ROUND_FILES):
            raise OutlayError("the command needs this name for its own files", "give -o another name", args.output)
        if not folder.exists() and folder.is_relative_to(target.parent):
            return
    check_folder_of(args.output)


def _named_files(args: argparse.Namespace) -> list[str]:
    """The existing files that the other arguments name."""
    values = [value for name, value in vars(args).items() if name not in ("command", "output", "format")]
    return list(filter(os.path.isfile, _words_in(values)))


def _words_in(value: object) -> list[str]:
    if isinstance(value, list):
        return [word for each in value for word in _words_in(each)]
    return [value] if isinstance(value, str) else []


def chosen_format(args: argparse.Namespace) -> str:
    if args.format:
        return str(args.format)
    if (implied := _implied_format(args)) in args.formats:
        return implied
    if args.open:
        return "html"
    return "text" if _is_for_terminal(args) else str(args.formats[0])


def _is_for_terminal(args: argparse.Namespace) -> bool:
    return not args.output and sys.stdout.isatty()


def wants_page(args: argparse.Namespace) -> bool:
    """Whether a page will be made: as the output, or for `--open` beside output in another format."""
    return bool(args.open) or chosen_format(args) == "html"


def _implied_format(args: argparse.Namespace) -> str:
    extension: str = os.path.splitext(args.output or "")[1][1:].lower()
    return _EXTENSIONS.get(extension, extension)


def emit(args: argparse.Namespace, report: object) -> None:
    """Write `report` as the flags ask."""
    format = chosen_format(args)
    if args.output or not (args.open and format == "html"):
        emit_text(args, render(report, format, _is_for_terminal(args)))
    for caveat in getattr(report, "caveats", ()) if format == "csv" else ():  # the other formats have room for them
        warn(caveat)
    if args.open:
        is_saved = format == "html" and args.output and os.path.isfile(args.output)
        open_in_browser(args.output if is_saved else _temporary_page(report))


def _temporary_page(report: object) -> str:
    """A file that only this user can read. It is left in place, since the browser reads it after the command ends."""
    from tempfile import NamedTemporaryFile

    with NamedTemporaryFile(prefix="outlay-", suffix=".html", delete=False) as file:
        file.write(_encoded(format_report(report, "html")))
    return file.name


def open_in_browser(page: str) -> None:
    import webbrowser
    from pathlib import Path

    opened = webbrowser.open(Path(page).resolve().as_uri())
    say(f"opened {page}" if opened else f"warning: no browser could be started; the page is in {page}")


def emit_verdict(args: argparse.Namespace, report: "GateReport") -> None:
    """Write a round's report. If that goes to a file, the verdict is still seen in the terminal or the CI log."""
    emit(args, report)
    if args.output or args.open:
        from outlay.reports.gate import headline_of_round

        say(headline_of_round(report) + (f"; the report is in {args.output}" if args.output else ""))


def emit_text(args: argparse.Namespace, text: str | Iterable[str]) -> None:
    """Write `text`, which may come in pieces, to the file of `-o`, or else to stdout."""
    pieces = [text] if isinstance(text, str) else text
    if not args.output:
        for piece in pieces:
            write(piece)
        _note_redirection()
        return
    from outlay.files.output import is_stream, open_output
    from outlay.journal.index import note_created
    from outlay.reports.recognize import with_checksum

    check_output_flags(args)  # again, since the work may have taken hours, or made this very file
    content: Iterable[bytes] = map(_encoded, pieces)
    if (format := chosen_format(args)) in ("text", "markdown", "html", "junit") and not is_stream(args.output):
        content = [with_checksum(b"".join(content), args.command, format)]
    with open_output(args.output) as file:
        file.writelines(content)
    note_created(args.output)


def _note_redirection() -> None:
    """Keep `outlay gate ROUND > result.txt` from making a new version of the agent, as `-o` is kept from it."""

    def candidates() -> Iterator[str]:
        """Only Linux says which file stdout is. Elsewhere it is found if it is in this folder."""
        yield os.path.realpath("/dev/fd/1")
        yield from os.listdir()

    with suppress(OSError):
        for path in redirected_among(candidates()):
            from outlay.journal.index import note_created

            note_created(path)


def render(report: object, format: str, terminal: bool = False) -> str:
    return as_text(document_of(report), terminal) if format == "text" else format_report(report, format)


def as_text(document: "Document", terminal: bool) -> str:
    """Fitted and coloured for stdout if that is a `terminal`, and otherwise plain in 80 columns."""
    from outlay.reports.terminal import to_text

    if not terminal:
        return to_text(document)
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return to_text(document, min(os.get_terminal_size().columns or 80, 120), colour)


def write(text: str) -> None:
    sys.stdout.buffer.write(_encoded(text))
    sys.stdout.flush()


def _encoded(text: str) -> bytes:
    """Results are UTF-8 with `\\n` line ends, whatever the locale or platform."""
    return text.encode(errors="backslashreplace")


def say(line: str) -> None:
    """One line of progress, warning or error, on stderr. That nobody is reading it must not change the outcome."""
    from outlay.reports.terminal import inert

    with suppress(OSError):
        print(inert(line), file=sys.stderr, flush=True)


def warn(text: object) -> None:
    say(f"warning: {text}")

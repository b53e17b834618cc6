"""Adds other machines' exports and Cursor's usage to the ledger, and removes them again."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.core.memory import uncollected
from outlay.core.money import EXACT
from outlay.core.words import choose_from
from outlay.ledger.charges import add_charges, refresh_charge_sums
from outlay.ledger.merged_subagents import ExportedSubagents
from outlay.ledger.queries import CURSOR, LOCAL, request_count
from outlay.ledger.requests import stored_id
from outlay.ledger.rows import Contexts
from outlay.ledger.sources import keep_shared, merged_sources, note_sources, remove_sources, removed_sources
from outlay.ledger.store import Ledger, open_ledger, writing
from outlay.ledger.writer import Writer
from outlay.logs.findings import LAST_INSTANT_MS, REQUEST, LoggedRequest, RequestContext
from outlay.logs.records import milliseconds
from outlay.pricing.book import load_prices
from outlay.spending.cursor import is_cursor_file, read_cursor_rows
from outlay.spending.exchange import EXTENSIONS, Exported, batches, context_key, context_of, format_of, read_rows
from outlay.spending.export import checked_label
from outlay.spending.filters import Paths, flattened

_CACHE_KIB = 256 << 10
"""Ids are random, so a merge writes all over their index, and slows sharply once that outgrows SQLite's cache."""


class _SourceRows(NamedTuple):
    groups: list[tuple[RequestContext, list[LoggedRequest]]]
    charges: list[tuple[int, int]]
    """Each is a request's id and picodollars."""


class Merged(NamedTuple):
    files: int
    sources: tuple[str, ...]
    requests_read: int
    new_requests: int
    """The rest were in the ledger already, or in two of the files."""
    requests: int
    """In the whole ledger."""
    removed: tuple[str, ...] = ()
    removed_requests: int = 0
    """Those that no other source holds."""
    skipped: tuple[str, ...] = ()
    """Removed sources that a folder still holds."""

    def to_json(self) -> dict[str, Any]:
        return self._asdict()


@uncollected()
def merge(
    *paths: Paths, label: str | None = None, remove: str | Iterable[str] = (), local_name: str | None = None
) -> Merged:
    """Add the requests in exports and in Cursor's usage CSVs, or in folders of them. If any is bad, nothing changes.

    A request counts once, however many files hold it and in whatever order they come. `label` is the source of
    Cursor's rows that name no user. The sources in `remove` are taken out of the ledger first. From then on they are
    skipped in a folder, until a file that holds them is merged by name. `local_name` is what reports will call this
    machine.
    """
    named, removed = flattened(*paths), tuple(sorted(set(flattened(remove))))
    files = [file for path in named for file in _files_in(path)]
    label = None if label is None else checked_label(label)
    local_name = local_name if local_name is None or local_name == LOCAL else checked_label(local_name)
    with open_ledger() as ledger, writing(ledger):
        ledger.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        removed_requests = _remove(ledger, removed) if removed else 0
        merger, unwanted = _Merger(ledger), {*removed_sources(ledger), *removed}
        for file in files:
            merger.add_file(file, label, skip=() if file in named else unwanted)
        merger.problems.check()
        merger.writer.update_derived()
        if removed or merger.has_charges:
            refresh_charge_sums(ledger)
        note_sources(ledger, merger.sources, removed, local_name)
        return Merged(
            files=len(files),
            sources=tuple(sorted(merger.sources)),
            requests_read=merger.requests_read,
            new_requests=merger.writer.new_requests,
            requests=request_count(ledger),
            removed=removed,
            removed_requests=removed_requests,
            skipped=tuple(sorted(merger.skipped - merger.sources)),
        )


class _Merger:
    """Writes files' rows to the ledger until one is bad, and after that only looks for more problems."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._contexts = ledger, Contexts(ledger)
        self.writer, self.problems = Writer(ledger, load_prices()), Problems()
        self.sources, self.skipped = set[str](), set[str]()
        self.requests_read, self.has_charges = 0, False

    def add_file(self, file: str, label: str | None, skip: Collection[str]) -> None:
        is_cursor = format_of(file) == "csv" and is_cursor_file(file)
        rows = read_cursor_rows(file, label, self.problems) if is_cursor else read_rows(file, self.problems)
        subagents = ExportedSubagents(self._ledger)
        for batch in batches(rows):
            for source, (groups, charges) in _by_source(batch, file, self.problems).items():
                if source in skip:
                    self.skipped.add(source)
                elif not self.problems.found:
                    self.sources.add(source)
                    add_charges(self._ledger, charges)
                    keep_shared(self._ledger, self._contexts, source, groups)
                    for context, logged in groups:
                        self.has_charges |= bool(charges) or context.agent == CURSOR
                        self.requests_read += len(logged) * (context.kind == REQUEST)
                        self.writer.add(context, logged)
                        subagents.add(context, logged)
        self.writer.revisit(map(self._contexts.id_of, subagents.save()))


def _files_in(path: str) -> list[str]:
    """A file, or all that a folder holds with one of the `EXTENSIONS`, but for hidden and lock files."""
    if not os.path.isdir(path):
        os.stat(path)
        format_of(path)
        return [path]
    found = []
    for folder, folders, names in os.walk(path, onerror=_raise):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if os.path.splitext(name)[1].lower() in EXTENSIONS and not name.startswith((".", "~$")):
                format_of(file := os.path.join(folder, name))
                found.append(file)
    if not found:
        raise OutlayError("the folder holds no .jsonl, .csv or .parquet file", "check the path", path)
    return found


def _raise(error: OSError) -> None:
    raise error


def _remove(ledger: Ledger, sources: Collection[str]) -> int:
    """Returns how many requests went with them."""
    known, before = merged_sources(ledger), request_count(ledger)
    for source in sources:
        if source not in known:
            remedy = choose_from(source, known) if known else "nothing has been merged"
            raise OutlayError(f"no merged source {quoted(source)}", remedy)
    writer = Writer(ledger, load_prices())
    remove_sources(ledger, writer, sources)
    writer.update_derived()
    return before - request_count(ledger)


def _by_source(rows: Iterable[tuple[int, Exported]], file: str, problems: Problems) -> dict[str, _SourceRows]:
    groups: dict[tuple[object, ...], list[LoggedRequest]] = {}
    by_source = defaultdict[str, _SourceRows](lambda: _SourceRows([], []))
    for number, row in rows:
        at_ms = milliseconds(row.at)
        try:
            id = stored_id(row.id)
        except ValueError:
            problems.add(Problem(f"{quoted(row.id)} is not a request's id", "export it again", file, number))
            continue
        if not 0 < at_ms < LAST_INSTANT_MS:
            problems.add(Problem(f"no request was made in the year {row.at.year}", "export it again", file, number))
            continue
        if (logged := groups.get(key := context_key(row))) is None:
            logged = groups[key] = []
            by_source[row.source].groups.append((context_of(row), logged))
        counts = row.input, row.cache_read, row.cache_write_5m, row.cache_write_1h, row.output, row.searches
        logged.append((id, at_ms, *counts, +row.incomplete, "", ""))
        if row.billed_usd is not None:
            by_source[row.source].charges.append((id, round(row.billed_usd.scaleb(12, EXACT))))
    return by_source

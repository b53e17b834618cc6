"""What `sync`, `export`, `merge` and `doctor` say about the ledger."""

from __future__ import annotations

from typing import TYPE_CHECKING

from outlay.core.words import count, some
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table
from outlay.reports.figures import from_home

if TYPE_CHECKING:
    from outlay.spending.doctor import Checkup
    from outlay.spending.export import Export
    from outlay.spending.merge import Merged
    from outlay.spending.sync import Synced

_MOST_PROBLEMS = 30


def sync_document(report: Synced) -> Document:
    read = f"{report.files_read:,} of {count(report.files, 'log')}"
    parts = [Span(f"Read {read}: {count(report.new_requests, 'new request')}, {report.requests:,} in the ledger.")]
    if report.unreadable_lines or report.unreadable_files:
        parts.append(Span("Some of the logs cannot be read; see `outlay doctor`.", "warn"))
    elif not report.files:
        parts.append(Span("`outlay doctor` shows where logs were sought.", "dim"))
    return parts


def export_document(report: Export) -> Document:
    return [Span(f"Wrote {count(report.requests, 'request')} to {report.file}, with the label {report.label}.")]


def merge_document(report: Merged) -> Document:
    sources = f" from {some(report.sources)}" if report.sources else ""
    read = f"Read {count(report.requests_read, 'request')}{sources}"
    steps = [f"Removed {count(report.removed_requests, 'request')} of {some(report.removed)}"] * bool(report.removed)
    steps += [f"{read}: {report.new_requests:,} new"] * bool(report.files or not report.removed)
    skipped = f"Skipped {some(report.skipped)}, which you removed. To bring a source back, merge its file by name."
    return [Span(f"{'. '.join(steps)}, {report.requests:,} in the ledger."), *[Span(skipped)] * bool(report.skipped)]


def doctor_document(report: Checkup) -> Document:
    found = [[agent.title, f"{agent.files:,}", f"{agent.requests:,}", agent.override] for agent in report.agents]
    parts: list[Part] = [
        Table((), [["Ledger", from_home(report.ledger)], ["Prices", report.prices]]),
        Table(["Agent", "Logs", "Requests", "If they are elsewhere, set"], found, "lrrl"),
        Heading("Looked in"),
        Bullets([from_home(path) for agent in report.agents for path in agent.looked_in]),
        Heading("What the totals lack"),
    ]
    if report.gaps:
        parts.append(Bullets(list(map(str, report.gaps)), "warn"))
    elif not report.problems:
        parts.append(Span("Nothing that was logged: every line was read, and every request has a price.", "good"))
    if report.problems:
        shown = [str(each._replace(file=from_home(str(each.file)))) for each in report.problems[:_MOST_PROBLEMS]]
        parts.append(Bullets(shown, "warn"))
        if len(report.problems) > len(shown):
            parts.append(Span("`outlay doctor --json` lists more.", "dim"))
    unlogged = [f"{agent.title}: {agent.unlogged}." for agent in report.agents if agent.requests and agent.unlogged]
    if unlogged:
        parts += [Heading("Billed but never logged, so in no total"), Bullets(unlogged)]
    if report.derived:
        entries = count(report.derived, "entry", "entries")
        parts += [
            Heading("Counted, though not logged as requests"),
            Span(f"Compaction, titles, searches and other side calls: {entries} derived from the agents' own records."),
        ]
    return parts

"""The registry of reports, and `format_report`, which writes any of them in any format that it has."""

from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any

from outlay.core.errors import OutlayError, quoted

if TYPE_CHECKING:
    from outlay.reports.document import Document

FORMATS = ("text", "json", "markdown", "csv", "junit", "html", "otlp")
REPORTS = {
    "accounting.Summary": {"text": "summary.document", "html": "summary.page"},
    "accounting.TidyReport": {"text": "tidy.document"},
    "estimate.SetAside": {"text": "capture.set_aside_document"},
    "estimate.Backlog": {"text": "forecast.backlog_document"},
    "estimate.Backtest": {"text": "forecast.backtest_document"},
    "estimate.Capture": {"text": "capture.capture_document"},
    "estimate.Changes": {"text": "changes.document"},
    "estimate.Forecast": {"text": "forecast.forecast_document"},
    "estimate.History": {"text": "history.history_document", "html": "history.history_page"},
    "estimate.Recorded": {"text": "capture.record_document"},
    "estimate.Recount": {"text": "capture.recount_document"},
    "estimate.Velocity": {"text": "history.velocity_document"},
    "pricing.Quote": {"text": "prices.quote_document"},
    "pricing.PriceUpdate": {"text": "prices.update_document"},
    "rounds.Budget": {"text": "budget.document"},
    "rounds.CompareReport": {"text": "compare.document", "html": "compare_page.page"},
    "rounds.GateReport": {"text": "gate.document", "html": "gate_page.page", "junit": "junit.to_junit"},
    "rounds.Trace": {"text": "trace.document", "otlp": "otlp.to_otlp"},
    "runner.GitTasks": {"text": "git_tasks.document"},
    "spending.Checkup": {"text": "ledger.doctor_document"},
    "spending.Export": {"text": "ledger.export_document"},
    "spending.Limits": {"text": "limits.document"},
    "spending.Merged": {"text": "ledger.merge_document"},
    "spending.Reconciliation": {"text": "reconcile.document"},
    "spending.Usage": {"text": "usage.document", "html": "usage_page.page"},
    "spending.Status": {"text": "statusline.document"},
    "spending.Synced": {"text": "ledger.sync_document"},
    "spending.Why": {"text": "why.document"},
    "starters.Started": {},
}
"""Each report's package and class, and the functions in this package that lay it out.

Both are given by name so that a command imports only its own. `text` returns a `Document`, which serves Markdown too,
and `html` a `Page`. JSON comes from the report's `to_json()`, and CSV from its `to_rows()`, if it has one.
"""


def format_report(report: object, format: str = "text") -> str:
    """What a command writes for this report with `--format`: text, json, markdown, csv, junit, html or otlp.

    A `Round` from `load_round` is judged first, and gives the report of `gate`.
    """
    found: Any = report
    if _kind_of(report) == "core.Round":
        from outlay.rounds.gate import judge_round

        found = judge_round(found)
    if format not in (formats := _formats_of(found)):
        raise OutlayError(f"a {type(report).__name__} has no format {quoted(format)}", f"use {', '.join(formats)}")
    if format == "json":
        return _indented_json(found.to_json()) + "\n"
    if format == "csv":
        from outlay.files.spreadsheet import to_csv

        return to_csv(found.to_rows())
    if format == "text":
        from outlay.reports.terminal import to_text

        return to_text(document_of(found))
    if format == "markdown":
        from outlay.reports.markdown import to_markdown

        return to_markdown(document_of(found))
    if format == "html":
        from outlay.reports.html.render import to_html

        return to_html(_lay_out(found, "html"))
    return str(_lay_out(found, format))


def json_list_in_pieces(items: Iterator[Any]) -> Iterator[str]:
    """The JSON that `format_report` gives for a list, a few items at a time, so that a long one is never held whole."""
    opening = "["
    while batch := list(islice(items, 2000)):
        yield opening + _indented_json(batch)[1:-2]
        opening = ","
    yield "[]\n" if opening == "[" else "\n]\n"


def document_of(report: object) -> "Document":
    document: Document = _lay_out(report, "text")
    return document


def _indented_json(value: Any) -> str:
    import json

    return json.dumps(value, indent=2, ensure_ascii=False)


def _formats_of(report: object) -> list[str]:
    layouts = _layouts_of(report)
    others = {"json": True, "markdown": "text" in layouts, "csv": hasattr(report, "to_rows")}
    return [format for format in FORMATS if format in layouts or others.get(format)]


def _lay_out(report: object, format: str) -> Any:
    module, _, function = _layouts_of(report)[format].rpartition(".")
    return getattr(import_module(f"outlay.reports.{module}"), function)(report)


def _layouts_of(report: object) -> dict[str, str]:
    if (kind := _kind_of(report)) not in REPORTS:
        remedy = "pass what a function such as `outlay.gate` or `outlay.usage` returned"
        raise OutlayError(f"{type(report).__name__} is not a kind of report", remedy)
    return REPORTS[kind]


def _kind_of(report: object) -> str:
    """`rounds.Budget` for an `outlay.rounds.budget.Budget`."""
    package = type(report).__module__.removeprefix("outlay.").partition(".")[0]
    return f"{package}.{type(report).__name__}"

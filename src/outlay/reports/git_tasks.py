"""The report of `init coding --from-git`."""

import os
import shlex
from typing import TYPE_CHECKING

from outlay.core.words import count, some
from outlay.reports.document import Document, Heading, Part, Span, Table

if TYPE_CHECKING:
    from outlay.runner.coding.from_git.report import GitTasks, ProvenTask

_WHY_SHORT = {
    "commits": "To look further back, raise --commits.",
    "faults": "The commands failed for older changes: give others with --setup or --test.",
}


def document(report: "GitTasks") -> Document:
    tasks, tried = report.tasks, len(report.tasks) + len(report.rejected)
    headings = ("Commit", "Task", "Note") if any(_note(task).text for task in tasks) else ("Commit", "Task")
    listed = [(task.commit[:8], task.prompt.split("\n")[0], _note(task))[: len(headings)] for task in tasks]
    parts: list[Part] = [
        Span(f"Wrote {report.suite}: {count(len(tasks), 'proven task')} from {count(tried, 'candidate')}.", "strong"),
        Table(headings, listed),
    ]
    if report.rejected:
        rows = [(each.commit[:8], each.subject, each.reason) for each in report.rejected]
        parts += [Heading("Rejected"), Table(("Commit", "Change", "Why"), rows)]
    parts.append(Heading("Next"))
    if why := _WHY_SHORT.get(report.ended_by):
        parts.append(Span(f"The search ended short of {report.wanted:,} tasks. {why}"))
    thin = sum(task.thin_prompt for task in tasks)
    flagged = f" {count(thin, 'prompt')} tagged thin-prompt may say too little to work from." if thin else ""
    parts.append(Span(f"Read the prompts, and edit any that ask for less than their tests need.{flagged}"))
    if report.agents:
        parts.append(
            Span(f"The configurations are the agents on your PATH: {some(report.agents)}. Check their models.")
        )
    else:
        parts.append(Span("No coding agent is on your PATH. Install one, and keep its configuration.", "warn"))
    parts.append(
        Span(
            "The first two of these commands call the models, and so cost money, each up to the suite's max_cost."
            " After a pilot, `outlay run --resume PILOT` in place of the second keeps the runs that you paid for."
        )
    )
    return parts


def next_commands(report: "GitTasks") -> list[str]:
    """A pilot, a capped round and its summary. They are kept out of the document, which would wrap them."""
    suite, out = (
        f'"{path}"' if os.name == "nt" else shlex.quote(str(path))
        for path in (report.suite, report.suite.with_name("round"))
    )
    return [
        f"outlay budget {suite} --pilot",
        f"outlay run {suite} --out {out} --max-cost 20",
        f"outlay summarize {out} --format text",
    ]


def _note(task: "ProvenTask") -> Span:
    notes = {"thin prompt": task.thin_prompt, "some tests left out": task.tests_left_out}
    return Span(", ".join(note for note, applies in notes.items() if applies), "warn")

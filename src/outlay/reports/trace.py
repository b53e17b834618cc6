"""A round's traces as text, and the wording of a step, which the round's page shares."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from outlay.core.round import Attempt, Outcome
from outlay.core.usage import ModelCall, ToolCall
from outlay.core.words import count, some
from outlay.reports import figures
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table, Tone
from outlay.reports.round_words import basis_lines, blocked_calls, cost_fact, error_line, wrong_items
from outlay.rounds.trace import Difference, Trace, tokens_of, was_refused

MOST_CHARACTERS = 240
"""Of one message, reply or tool call."""
MOST_CHARACTERS_OF_ONE_RUN = 4_000

_encode = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str).encode
_TONES: dict[str, Tone] = {"message": "dim", "reply": "plain", "tool": "plain"}
_NO_CALLS = "No model call is on record for this run."


class Line(NamedTuple):
    """One thing that was sent or received in a step."""

    kind: Literal["message", "reply", "tool"]
    label: str
    """Who sent the message, or the tool's name."""
    text: str


def as_json(value: Any) -> str:
    try:
        return _encode(value)
    except RecursionError:
        return "(nested too deeply to show)"


def arguments_text(tool: ToolCall) -> str | None:
    """Arguments are text already where they were not JSON, or were cut at a trace's limit."""
    return tool.arguments if isinstance(tool.arguments, str | None) else as_json(tool.arguments)


def step_facts(call: ModelCall) -> list[str]:
    """What a call used, and anything that went wrong with it."""
    facts = [call.model] if call.model else []
    if was_refused(call):
        facts.append(f"refused with HTTP {call.status}" if call.status else "no reply")
    if tokens := tokens_of(call):
        facts.append(f"{tokens.prompt:,} in, {tokens.output:,} out")
    if call.cost.known or call.cost.unknown:
        facts.append(cost_fact(call.cost))
    if call.seconds is not None:
        facts.append(figures.duration(call.seconds))
    if call.unknown:
        facts.append(call.unknown)
    if call.not_understood:
        facts.append(f"not understood: {some(call.not_understood)}")
    return facts


def lines_by_step(calls: Sequence[ModelCall]) -> list[list[Line]]:
    """For each call: what it added to the conversation, its reply, and the tools that the reply asked for."""
    tool_names: dict[str, str] = {}
    replies: set[str | None] = {""}
    steps = []
    for call in calls:
        lines = []
        for message in call.messages:
            tool = tool_names.get(message.tool_call_id)
            if message.role != "assistant" or message.text not in replies:  # an earlier reply, sent back
                lines.append(Line("message", f"result of {tool}" if tool else message.role, message.text))
        if call.reply:
            lines.append(Line("reply", "reply", call.reply))
            replies.add(call.reply)
        for asked in call.tools:
            lines.append(Line("tool", asked.name, arguments_text(asked) or ""))
            if asked.id:
                tool_names[asked.id] = asked.name
        steps.append(lines)
    return steps


def unmatched(kind: str, lines: Sequence[Line], others: Sequence[Line]) -> list[int]:
    """The places of the lines that make a difference of this `kind`: those that the other run's step lacks."""
    left, places = list(others), []
    for at, line in enumerate(lines):
        if line in left:
            left.remove(line)
        elif line.kind == "tool" or kind == "text":
            places.append(at)
    return places


def where_they_part(attempt: Attempt, difference: Difference) -> str:
    step = f"step {difference.step + 1:,}"
    if difference.kind == "none":
        if any(map(_has_text, attempt.calls)):
            return "Their steps are alike, so the cause is outside the model's calls."
        return "They asked for the same tools. `trace: full` would keep the arguments and text too."
    if difference.kind == "text":
        return f"They part at {step}, in what was said. No tool call differs."
    if difference.step == len(attempt.calls):
        return f"They part after {count(difference.alike, 'step')}, where this run ended and the other went on."
    if difference.passing_step == len(difference.passing.calls):
        return f"They part at {step}, where this run went on and the other had ended."
    return f"They part at {step}, in the tools that they asked for."


def run_name(attempt: Attempt, beside: Attempt | None = None) -> str:
    """`✓ run 2`, with its attempt if it is a later one, and its configuration if `beside` has another."""
    whose = f" of {attempt.configuration}" if beside and beside.configuration != attempt.configuration else ""
    again = f", attempt {attempt.number}" if attempt.number > 1 else ""
    return f"{figures.MARKS[attempt.outcome]} run {attempt.repeat}{whose}{again}"


def document(report: Trace) -> Document:
    calls = [call for run in report.runs for call in run.attempt.calls]
    most = MOST_CHARACTERS_OF_ONE_RUN if len(report.runs) == 1 and not report.diff else MOST_CHARACTERS
    parts: list[Part] = [Span(f"Trace of {count(len(report.runs), 'run')}: {count(len(calls), 'call')}", "strong")]
    for attempt, difference in report.runs if calls else ():
        whose = f"{attempt.configuration}, " if len(report.round.plan.configurations) > 1 else ""
        parts += [Heading(f"{whose}{attempt.case}: {run_name(attempt)}, {_totals(attempt)}"), *_faults(attempt)]
        if difference:
            parts += [Span(where_they_part(attempt, difference), "warn"), *_side_by_side(attempt, difference, most)]
        elif attempt.calls:
            alone = [Span("No passing run of this case has steps to set beside it.", "dim")] if report.diff else []
            parts += [*alone, _steps(attempt.calls, most)]
        else:
            parts.append(Span(_NO_CALLS, "dim"))
    return [*parts, Bullets([*_notes(report, calls), "`--json` has every call whole."], "dim")]


def _notes(report: Trace, calls: Sequence[ModelCall]) -> Iterator[str]:
    if not report.runs:
        yield "No recorded run matches."
    elif not calls:
        yield "These runs made no metered call." if report.round.journalled else "These results list no model calls."
    elif report.round.journalled and not any(map(_has_text, calls)):
        yield "With `trace: full`, a suite also keeps messages, and tools' arguments and results."
    if any(run.difference for run in report.runs):
        yield "≠ marks where the runs part. Messages that both sent are left out."
    yield from basis_lines(call.cost for call in calls)


def _has_text(call: ModelCall) -> bool:
    return bool(call.messages or call.reply) or any(tool.arguments is not None for tool in call.tools)


def _totals(attempt: Attempt) -> str:
    facts = [attempt.outcome.value, cost_fact(attempt.spend.cost)]
    return ", ".join(facts if attempt.seconds is None else [*facts, figures.duration(attempt.seconds)])


def _faults(attempt: Attempt) -> list[Part]:
    faults = blocked_calls(attempt)
    if attempt.outcome is not Outcome.PASSED and (attempt.stop_reason or attempt.error):
        faults.append(": ".join(filter(None, [attempt.stop_reason, error_line(attempt.error)])))
    faults += [start + some(items) for start, items in wrong_items(attempt.scores)]
    return [Bullets([_cut(fault, MOST_CHARACTERS) for fault in faults], "bad")] if faults else []


def _steps(calls: Sequence[ModelCall], most: int) -> Table:
    rows: list[list[str | Span]] = []
    for number, (call, lines) in enumerate(zip(calls, lines_by_step(calls), strict=True), 1):
        first, *rest = _cells(call, lines, most)
        rows.append([f"{number:,}", first])
        rows += [["", cell] for cell in rest]
    return Table([], rows, "rl")


def _side_by_side(attempt: Attempt, difference: Difference, most: int) -> list[Part]:
    sides = [(attempt.calls, difference.step), (difference.passing.calls, difference.passing_step)]
    ours, theirs = (list(zip(calls, lines_by_step(calls), strict=True))[start:] for calls, start in sides)
    rows: list[list[str | Span]] = []
    for offset, pair in enumerate(zip_longest(ours, theirs)):
        shared = set(pair[0][1]) & set(pair[1][1]) if all(pair) else set()
        # The messages that both runs sent would bury the difference.
        left, right = (
            [line for line in step[1] if line.kind != "message" or line not in shared] if step else [] for step in pair
        )
        columns = [
            _cells(step[0], lines, most, () if offset else unmatched(difference.kind, lines, others)) if step else []
            for step, lines, others in zip(pair, (left, right), (right, left), strict=True)
        ]
        for at, cells in enumerate(zip_longest(*columns, fillvalue=Span(""))):
            rows.append(["" if at else f"{difference.step + offset + 1:,}", *cells])
    header = ["Step", run_name(attempt), run_name(difference.passing, attempt)]
    return [Table(header, rows, "rll")] if rows else []


def _cells(call: ModelCall, lines: Sequence[Line], most: int, marked: Collection[int] = ()) -> list[Span]:
    cells = [Span(" · ".join(step_facts(call)) or "a call", "bad" if was_refused(call) else "strong")]
    for at, (kind, label, text) in enumerate(lines):
        shown = _cut(text, MOST_CHARACTERS_OF_ONE_RUN if at in marked else most)
        said = f"→ {label} {shown}".rstrip() if kind == "tool" else f"{label}: {shown}"
        cells.append(Span(f"≠ {said}", "warn") if at in marked else Span(said, _TONES[kind]))
    return cells


def _cut(text: str, most: int) -> str:
    """On one line."""
    shown = " ".join(text[:most].split())
    return shown if len(text) <= most else f"{shown}… (+{len(text) - most:,})"

"""Where spend went: by cause, session and step, and what could be saved."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from outlay.core.words import count
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table
from outlay.reports.figures import bar, compact, cost, duration, from_home, money, percent
from outlay.reports.selection import caveat_parts, headline, no_match, shortened
from outlay.reports.terminal import columns_of
from outlay.spending import causes
from outlay.spending.why_report import ContextGrowth, Saving, Step, Why

CAUSE_LABELS = {
    causes.START: "Starting context",
    causes.REPLIES: "Earlier replies, sent again",
    causes.PROMPTS: "Prompts",
    causes.TOOLS_AND_PROMPTS: "Tools and prompts, not named in the log",
    causes.CACHE_MISS: "Cache misses",
    causes.COMPACTION: "Kept after compacting or clearing",
    causes.OUTPUT: "Output, reasoning included",
    causes.SEARCHES: "Web search fees",
    causes.UNATTRIBUTED: "Unattributed: no log to read",
}
_MISSES = {
    causes.IDLE: ("after idle time", "Compact before a break, or start a new session after one."),
    causes.MODEL_CHANGE: ("after a change of model", "Change model when a session starts, not within it."),
    causes.UNEXPLAINED: ("with no reason in the logs", "Look for a gateway that drops caching, or tools that change."),
}
_MOST_CAUSES, _MOST_SUBAGENTS, _MOST_STEPS_OF_MANY = 12, 8, 5
_WIDTH, _BAR, _GROWTH_WIDTH = 80, 12, 72


class _Row(NamedTuple):
    cause: str
    tokens: int
    amount: Decimal
    floor: bool = False


def document(report: Why) -> Document:
    if not report.session_count:
        return [Span(no_match(report)), *caveat_parts(report.caveats)]
    parts: list[Part] = [Span(headline(report.cost, report), "strong")]
    if report.session_count == 1:
        about = report.sessions[0].session
        facts = about.short_id, str(about.day), about.project, about.title
        parts.append(Span(shortened(" · ".join(filter(None, facts)), _WIDTH)))
    if report.causes:
        rows = [_Row(each.cause, each.tokens, each.cost, each.floor) for each in report.causes]
        parts.append(_causes(rows, "Cost", money, cost(report.cost), _MOST_CAUSES))
    if report.unpriced:
        rows = [_Row(each.cause, each.tokens, Decimal(each.carried)) for each in report.unpriced]
        carried, most = sum(each.carried for each in report.unpriced), _MOST_CAUSES // (2 if report.causes else 1)
        table = _causes(rows, "Carried", lambda tokens: compact(int(tokens)), compact(carried), most)
        parts += [Heading("Requests with no price: each token, times the requests that carried it"), table]
    parts += caveat_parts(report.caveats)
    if report.context:
        parts += [Heading("Context"), *_growth(report.context)]
    if report.subagents:
        parts += [Heading("Subagents"), _subagents(report)]
    if report.session_count > 1:
        parts += [Heading(f"Dearest of {count(report.session_count, 'session')}"), _sessions(report)]
    if report.steps:
        rank = "Largest" if report.steps[0].cost is None else "Dearest"
        parts += [Heading(f"{rank} steps, with every request that carried them"), _steps(report)]
    if report.savings:
        parts += [Heading("Worth acting on"), Bullets([_saving(each, report) for each in report.savings])]
    more = "`outlay why SESSION` opens one. " if report.session_count > 1 else ""
    return [
        *parts,
        Span(f"Prices: {report.prices}.", "dim"),
        Span(f"{more}Causes are inferred from token counts.", "dim"),
    ]


def label(cause: str) -> str:
    return CAUSE_LABELS.get(cause) or f"Tool: {cause.removeprefix(causes.TOOL)}"


def _causes(rows: Sequence[_Row], column: str, show: Callable[[Decimal], str], total: str, most: int) -> Table:
    """An MCP server's tools share a row, and so do the tools that are not among the `most` largest causes."""

    def amount_of(group: Sequence[_Row]) -> Decimal:
        return sum((row.amount for row in group), Decimal(0))

    groups: dict[str, list[_Row]] = {}
    for row in rows:
        server = causes.server_of(row.cause)
        groups.setdefault(f"MCP server: {server}" if server else label(row.cause), []).append(row)
    groups = dict(sorted(groups.items(), key=lambda item: -amount_of(item[1])))
    if len(rest := [name for name in list(groups)[most:] if name not in CAUSE_LABELS.values()]) > 1:
        groups[f"{len(rest):,} other tools"] = [row for name in rest for row in groups.pop(name)]
    whole, largest = amount_of(rows), max(map(amount_of, groups.values()))
    lines: list[list[str | Span]] = []
    for name, group in groups.items():
        amount, tokens = amount_of(group), compact(sum(row.tokens for row in group))
        length = Span(bar(float(amount / largest), _BAR), "dim")
        lines.append([name, tokens, "≥" * group[0].floor + show(amount), percent(float(amount / whole)), length])
    return Table(["Cause", "Tokens", column, "Share", ""], lines, "lrrr", ["Total", "", total, "", ""])


def _growth(context: ContextGrowth) -> Iterator[Span]:
    sizes = [tokens for _, tokens in context.points]
    peak, step = max(*sizes, 1), -(-len(sizes) // _GROWTH_WIDTH)
    if len(sizes) > 1:
        yield Span("".join("▁▂▃▄▅▆▇█"[max(sizes[at : at + step]) * 7 // peak] for at in range(0, len(sizes), step)))
    peaked = f", with a peak of {compact(peak)}" if peak > max(sizes[0], sizes[-1]) else ""
    compacted = f" It was compacted or cleared {count(context.compactions, 'time')}." if context.compactions else ""
    over = count(len(sizes), "request")
    yield Span(f"From {compact(sizes[0])} to {compact(sizes[-1])} tokens over {over}{peaked}.{compacted}")


def _fitted(header: list[str], rows: list[list[str]], align: str) -> Table:
    """With the last column cut to the room that is left."""
    used = sum(max(map(columns_of, column)) + 2 for column in list(zip(header, *rows, strict=True))[:-1])
    return Table(header, [[*row[:-1], shortened(row[-1], max(16, _WIDTH - used))] for row in rows], align)


def _subagents(report: Why) -> Table:
    shown, rest = report.subagents[:_MOST_SUBAGENTS], report.subagents[_MOST_SUBAGENTS:]
    floor = "≥" * bool(report.cost.unknown)
    rows = [[floor + money(each.cost), f"{each.requests:,}", each.name or "(no name)"] for each in shown]
    if rest:
        amount, requests = sum((each.cost for each in rest), Decimal(0)), sum(each.requests for each in rest)
        rows.append([floor + money(amount), f"{requests:,}", f"{len(rest):,} more"])
    return _fitted(["Cost", "Requests", "Subagent"], rows, "rr")


def _sessions(report: Why) -> Table:
    rows = [[cost(spent), each.short_id, str(each.day), each.project, each.title] for each, spent, _ in report.sessions]
    header = ["Cost", "Session", "Date", "Project", "Title"][: 5 if any(row[-1] for row in rows) else 4]
    return _fitted(header, [row[: len(header)] for row in rows], "r")


def _steps(report: Why) -> Table:
    several = report.session_count > 1
    rows = [
        [
            _cost_of(step),
            compact(step.tokens),
            f"{step.requests:,}",
            *[step.session.short_id] * several,
            _named(step, 34 if several else 46),
        ]
        for step in report.steps[: _MOST_STEPS_OF_MANY if several else None]
    ]
    return _fitted(["Cost", "Tokens", "Requests", *["Session"] * several, "Step"], rows, "rrr")


def _cost_of(step: Step) -> str:
    return "unknown" if step.cost is None else money(step.cost)


def _named(step: Step, width: int) -> str:
    """A path that is too long loses its start, and anything else its end."""
    tool, target = step.tool.removeprefix("mcp__") or "Prompt:", from_home(step.target)
    room = max(12, width - len(tool))
    if len(target) > room and "/" in target and " " not in target:
        target = "…" + target[1 - room :]
    return f"{tool} {shortened(target, room)}".rstrip(": ")


def _saving(saving: Saving, report: Why) -> str:
    amount, step = money(saving.cost), saving.dearest
    if step is None:
        began = f"{count(saving.times, 'conversation')} began with {'a median of ' * (saving.times > 1)}"
        return (
            f"{amount} for each 1,000 tokens of starting context: {began}{compact(saving.median_tokens or 0)}. "
            "Trim memory files, and turn off MCP servers that go unused."
        )
    where = f" in {step.session.short_id}" if report.session_count > 1 else ""
    lead = f"The dearest, {_cost_of(step)}{where}," if saving.times > 1 else f"The one{where}" if where else "It"
    tokens = f"{compact(step.tokens)} tokens"
    if saving.kind in _MISSES:
        reason, advice = _MISSES[saving.kind]
        if saving.kind == causes.IDLE:
            tokens += f" after {duration(round(step.idle_seconds / 60) * 60).removesuffix(' 0 s')}"
        misses = count(saving.times, "cache miss", "cache misses")
        return f"{amount} on {misses} {reason}. {lead} paid again for {tokens}. {advice}"
    carried = f"{lead} came from {_named(step, 60)}: {tokens}, in {count(step.requests, 'request')}."
    if saving.kind == causes.LARGE:
        results = f"{count(saving.times, 'result')} of {compact(causes.LARGE_RESULT_TOKENS)} tokens or more"
        return f"{amount} on {results}. {carried} Ask for a range or a filter, or leave the reading to a subagent."
    repeats = f"{count(saving.times, 'repeat')} of a call whose result, of the same size, was still in the context"
    return f"{amount} on {repeats}. {carried}"

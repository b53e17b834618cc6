"""What each merged change cost."""

from outlay.core.money import Cost, share
from outlay.core.words import count
from outlay.estimate.changes.report import STATES, Change, Changes
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table, Tone
from outlay.reports.figures import cost, percent

_TONES: dict[str, Tone] = {"merged": "good", "abandoned": "bad", "open": "plain", "unknown": "warn"}
_LATEST, _DEAREST = 15, 5
_TITLE_COLUMNS = 32
_NOTE = (
    "Open and unknown work stand apart. Merged is not an acceptance test, and no list of tasks was fixed beforehand."
)


def document(report: Changes) -> Document:
    caveats: list[Part] = [Bullets(report.caveats, "warn")] if report.caveats else []
    if not report.changes:
        return [Span(f"No agent has logged work in {report.project}."), *caveats, Span("See `outlay --by project`.")]
    parts: list[Part] = [*_headline(report), *caveats, _states(report)]
    latest, older = report.changes[:_LATEST], report.changes[_LATEST:]
    parts += [Heading("Latest"), _table(latest)] if older else [_table(latest)]
    if older:
        dearest = sorted(older, key=lambda change: change.cost.known, reverse=True)[:_DEAREST]
        parts += [Heading("Dearest before those"), _table(tuple(dearest))]
        if more := len(older) - len(dearest):
            parts.append(Span(f"{more:,} more; `--format csv` has them all.", "dim"))
    return [*parts, Span(f"{_NOTE} `outlay forecast` gives the next change.", "dim")]


def _headline(report: Changes) -> list[Span]:
    each, merged = report.per_merged_change, report.in_state("merged")
    if each is None:
        return [Span(f"No merged change yet in {report.project}", "strong")]
    lines = [Span(f"{cost(each)} per merged change in {report.project} (list price, not a bill)", "strong")]
    commits = sum(change.is_commit for change in merged)
    kinds = [count(len(merged) - commits, "merged branch", "merged branches")] if len(merged) > commits else []
    kinds += [f"{count(commits, 'commit')} straight on {report.default_branch}"] if commits else []
    return [*lines, Span(f"That is merged and abandoned work, over {' and '.join(kinds)}.")]


def _states(report: Changes) -> Table:
    whole = report.cost(*STATES)

    def row(state: str, changes: int, spent: Cost) -> tuple[str | Span, ...]:
        part = percent(float(share(spent.known, whole.known))) if whole.known else ""
        return Span(state.capitalize(), _TONES[state]), f"{changes:,}", cost(spent), part

    rows = [row(state, len(found), report.cost(state)) for state in STATES if (found := report.in_state(state))]
    footer = ("Total", f"{len(report.changes):,}", cost(whole), "") if rows[1:] else ()
    return Table(("State", "Changes", "Cost", "Share"), rows, "lrrr", footer)


def _table(changes: tuple[Change, ...]) -> Table:
    rows = [
        (
            _name(change),
            Span(change.state + (f": {change.reason}" if change.reason else ""), _TONES[change.state]),
            change.ended_at.astimezone().date().isoformat(),
            f"{len(change.sessions):,}",
            cost(change.cost),
        )
        for change in changes
    ]
    return Table(("Change", "State", "Last work", "Sessions", "Cost"), rows, "llrrr")


def _name(change: Change) -> str:
    if change.is_commit:
        name = f"{change.commit[:7]} {change.title}"
        return name if len(name) <= _TITLE_COLUMNS else f"{name[: _TITLE_COLUMNS - 1]}…"
    name = (change.branch or "(no branch)") + (f" #{change.pull_request}" if change.pull_request else "")
    return f"{name} and {len(change.other_branches):,} more" if change.other_branches else name

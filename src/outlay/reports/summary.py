"""Cost per accepted task, as text and as a page, with configurations side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from outlay.accounting.report import ConfigurationSummary, Summary
from outlay.core.money import Cost
from outlay.core.words import count, some
from outlay.reports import figures
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table, as_span
from outlay.reports.page import Axis, Chart, Page, Point, Series, Tile
from outlay.reports.terminal import columns_of

_ROOM_FOR_ACCOUNTS = 56  # of 80 columns, beside the labels
MOST_TILES = 6
MOST_CHARTED = 40
MOST_SIDE_BY_SIDE = 6

Column = dict[str, Span]
"""A configuration's cells by their labels. The one with no label heads the column."""


def document(report: Summary) -> Document:
    basis = figures.BASIS_LABELS[report.basis] if report.basis else "list prices and reported costs: see each basis"
    parts: list[Part] = [Heading(f"Cost per accepted task ({basis})")]
    groups = list(_groups_that_fit(_columns(report)))
    if report.overall or len(groups) > 1:
        parts.append(_overview(_ranked(report)))
    if len(report.overall) > 1:
        parts.append(Span(_finding(report), "strong"))
    parts += map(_side_by_side, groups)
    if caveats := _caveats(report):
        parts.append(Bullets(caveats, "warn"))
    return [*parts, Span(" ".join(_footnotes(report)), "dim")]


def _ranked(report: Summary) -> list[ConfigurationSummary]:
    """The configurations, cheapest first. A round's repeats are added up, or the luckiest would read as the winner."""
    return sorted(
        report.overall or report.configurations,
        key=lambda each: (each.cost_per_accepted_task is None, each.cost_per_accepted_task or 0),
    )


def _finding(report: Summary) -> str:
    """Which configuration is cheapest, and how far that can be trusted."""
    accounts = _ranked(report)
    first, kinds = accounts[0], {(each.cost.currency, each.cost.basis) for each in accounts if each.attempts}
    if first.cost_per_accepted_task is None or len(kinds) > 1:
        return "These costs cannot be ranked."
    fact = f"{first.label} is cheapest, at {_unit_cost(first).text} an accepted task"
    unranked = [each.label for each in accounts if each.why_no_cost_per_accepted_task not in ("", "no task accepted")]
    if unranked:
        return f"{fact}, of those whose cost is known; that of {some(unranked)} is not."
    if all(each.cost_per_accepted_task is None for each in accounts[1:]):
        return f"Only {first.label} had a task accepted, at {_unit_cost(first).text} each."
    if not report.overall:
        return f"{fact}."
    return f"{fact}, beyond noise." if report.cheapest else f"{fact}, but that may be noise; more cases would tell."


def _footnotes(report: Summary) -> Iterator[str]:
    if repeats := max((each.repeat or 0 for each in report.configurations), default=0):
        yield f"Each case counts as a task in each of its {repeats:,} repeats; the JSON has them apart."
    yield "Costs include failed attempts and retries. Rates are over planned tasks."


def _columns(report: Summary) -> list[Column]:
    """A round's columns are in the order of its overview, and lack people's minutes, which a round does not record."""
    accounts = _ranked(report) if report.overall else report.configurations
    judged = any(account.judge_cost for account in accounts)
    return [_column(account, judged, report.basis is None, not report.overall) for account in accounts]


def _side_by_side(columns: Sequence[Column]) -> Table:
    labels = [label for label in columns[0] if label] if columns else []
    rows = [[Span(label), *(column[label] for column in columns)] for label in labels]
    return Table(["", *(column[""].text for column in columns)], rows, "l" + "r" * len(columns))


def _caveats(report: Summary) -> list[str]:
    return [*(gap for account in report.overall or report.configurations for gap in _gaps(account)), *report.warnings]


def _column(account: ConfigurationSummary, judged: bool, mixed: bool, with_minutes: bool) -> Column:
    seconds = account.cumulative_attempt_duration_seconds
    cells: dict[str, str | Span] = {
        "": account.label,
        "Cost per accepted task": _unit_cost(account),
        **({"Cost basis": account.cost.basis} if mixed else {}),
        "Total cost": _cost(account, account.cost),
        "Spent on failed attempts": _failed_cost(account),
        **({"Judge's cost, apart": figures.cost(account.judge_cost or Cost())} if judged else {}),
        "Tasks accepted": _accepted(account),
        "Accepted at first try": _of_planned(
            account, account.first_attempt_successful_tasks, account.first_attempt_success_rate
        ),
        "Tasks attempted": f"{account.observed_tasks:,} of {account.planned_tasks:,}",
        "Coverage": Span(account.status, "plain" if account.status == "complete" else "warn"),
        "Attempts": f"{account.attempts:,}",
        "Failed attempts": f"{account.failed_attempts:,}",
        "Input tokens, uncached": _tokens(account.input_uncached_tokens),
        "Input tokens, cached": _tokens(account.input_cached_tokens),
        "Output tokens": _tokens(account.output_tokens),
        "Attempt time, summed": figures.duration(None if seconds is None else float(seconds)),
    }
    if with_minutes:
        cells["Human review"] = _minutes(account.human_review_minutes)
        cells["Human fixes"] = _minutes(account.human_fix_minutes)
    return {label: as_span(cell) for label, cell in cells.items()}


def _groups_that_fit(columns: Sequence[Column]) -> Iterator[list[Column]]:
    group: list[Column] = []
    used = 0
    for cells in columns:
        width = 2 + max(columns_of(cell.text) for cell in cells.values())
        if group and used + width > _ROOM_FOR_ACCOUNTS:
            yield group
            group, used = [], 0
        group.append(cells)
        used += width
    yield group


def _overview(accounts: Sequence[ConfigurationSummary]) -> Table:
    """A row for each configuration, with its main figures."""
    columns: dict[str, Callable[[ConfigurationSummary], str | Span]] = {
        "Configuration": lambda each: each.label,
        "Per accepted": _unit_cost,
        "95% interval": _interval,
        "Accepted": lambda each: _rate(each, each.success_rate),
        "On failures": lambda each: _cost(each, each.failed_cost),
    }
    if not any(each.interval for each in accounts):
        del columns["95% interval"]
    rows = [[cell(each) for cell in columns.values()] for each in accounts]
    return Table(list(columns), rows, "l".ljust(len(columns), "r"))


def _interval(account: ConfigurationSummary) -> str:
    return "–".join(figures.money(end, account.cost.currency) for end in account.interval or ()) or "n/a"


def _gaps(account: ConfigurationSummary) -> Iterator[str]:
    if account.status == "missing":
        yield f"{account.label}: planned, but it has no attempts"
    elif account.not_attempted:
        tasks = count(len(account.not_attempted), "task")
        yield f"{account.label}: no cost per accepted task, with {tasks} not attempted: {some(account.not_attempted)}"
    if account.cut_off_tasks:
        yield f"{account.label}: {count(account.cut_off_tasks, 'task')} cut off before a verdict"
    if account.cost.unknown:
        attempts = f"{account.cost.unknown:,} of {count(account.attempts, 'attempt')}"
        yield f"{account.label}: no total, since the cost of {attempts} is unknown"


def _unit_cost(account: ConfigurationSummary) -> Span:
    if account.cost_per_accepted_task is not None:
        return Span(figures.money(account.cost_per_accepted_task, account.cost.currency), "strong")
    if floor := account.known_cost_per_accepted_task:
        return Span(figures.cost(floor), "warn")
    return Span("unknown" if account.unique_accepted_tasks or account.undecided_tasks else "none accepted", "warn")


def _cost(account: ConfigurationSummary, spent: Cost) -> str:
    return figures.cost(spent) if account.attempts else "n/a"


def _failed_cost(account: ConfigurationSummary) -> str:
    share = account.failed_cost_share
    return _cost(account, account.failed_cost) + ("" if share is None else f" ({figures.percent(share)})")


def _accepted(account: ConfigurationSummary) -> str:
    return _of_planned(account, account.unique_accepted_tasks, account.success_rate)


def _of_planned(account: ConfigurationSummary, tasks: int, rate: float) -> str:
    return f"{tasks:,} of {account.planned_tasks:,} ({_rate(account, rate)})"


def _rate(account: ConfigurationSummary, rate: float) -> str:
    """A share of the planned tasks, which is a floor if some were cut off."""
    if account.undecided_tasks == account.planned_tasks:
        return "not run"
    return ("≥" if account.cut_off_tasks else "") + figures.percent(rate)


def _tokens(tokens: int | None) -> str:
    return "unknown" if tokens is None else f"{tokens:,}"


def _minutes(minutes: Decimal) -> str:
    return f"{minutes:,.2f}".rstrip("0").removesuffix(".") + " min"


def page(report: Summary) -> Page:
    accounts = _ranked(report)
    charted = accounts[:MOST_CHARTED]
    alike: dict[tuple[str, str], list[ConfigurationSummary]] = defaultdict(list)
    for account in charted:
        if account.cost.known:
            alike[account.cost.currency, account.cost.basis].append(account)
    # Amounts in two currencies, or a bill and a list price, never share an axis.
    charts = [
        *(draw(group) for group in alike.values() for draw in (_unit_cost_chart, _spend_chart)),
        _accepted_chart(charted),
    ]
    limits = list(_footnotes(report))
    if len(accounts) > MOST_CHARTED:
        limits.append(f"The charts show the cheapest {MOST_CHARTED} of {len(accounts):,}; the table has them all.")
    return Page(
        "figures",
        kind="Summary",
        source=report.source,
        headline=_finding(report).removesuffix(".") if len(accounts) > 1 else "Cost per accepted task",
        warnings=_caveats(report),
        tiles=_tiles(accounts) if len(accounts) <= MOST_TILES else [],
        charts=[charts],
        tables=[
            ("Cost per accepted task", _overview(accounts), ""),
            ("All the figures", _page_table(_columns(report)), ""),
        ],
        limits=limits,
    )


def _tiles(accounts: Sequence[ConfigurationSummary]) -> list[Tile]:
    """One configuration's main figures, or each configuration's cost per accepted task."""
    tiles = []
    for account in accounts:
        note = account.why_no_cost_per_accepted_task or figures.BASIS_LABELS[account.cost.basis]
        unit_cost = _unit_cost(account)
        tiles.append(Tile(account.label, unit_cost.text, note, unit_cost.tone))
        if len(accounts) == 1:
            tiles += [
                Tile("Total cost", _cost(account, account.cost)),
                Tile("Spent on failed attempts", _failed_cost(account)),
                Tile("Tasks accepted", _accepted(account)),
            ]
    return tiles


def _page_table(columns: Sequence[Column]) -> Table:
    if len(columns) <= MOST_SIDE_BY_SIDE:
        return _side_by_side(columns)
    return Table(list(columns[0]), [list(column.values()) for column in columns], "l" + "r" * len(columns[0]))


def _unit_cost_chart(accounts: Sequence[ConfigurationSummary]) -> Chart | None:
    costs = [(each.cost_per_accepted_task, each.label) for each in accounts if each.cost_per_accepted_task is not None]
    if len(costs) < 2:
        return None
    kind = accounts[0].cost
    points = [Point(label, figures.money(cost, kind.currency), at, cost) for at, (cost, label) in enumerate(costs)]
    return Chart(
        "What an accepted task cost",
        Axis(labels=[label for _, label in costs]),
        Axis(unit=kind.currency),
        [Series("Per accepted task", "bar", points)],
        f"Cheapest first; {figures.BASIS_LABELS[kind.basis]}.",
        sideways=True,
    )


def _spend_chart(accounts: Sequence[ConfigurationSummary]) -> Chart:
    accepted, failed = [], []
    for at, each in enumerate(accounts):
        accepted.append(Point(each.label, figures.cost(each.accepted_cost), at, each.accepted_cost.known))
        failed.append(Point(each.label, figures.cost(each.failed_cost), at, each.failed_cost.known))
    return Chart(
        "Where the money went",
        Axis(labels=[each.label + (" (at least)" if each.cost.unknown else "") for each in accounts]),
        Axis(unit=accounts[0].cost.currency),
        [Series("Accepted attempts", "bar", accepted), Series("Failed attempts", "bar", failed)],
        f"All attempts; {figures.BASIS_LABELS[accounts[0].cost.basis]}.",
        sideways=True,
        totals=[figures.cost(each.cost) for each in accounts],
    )


def _accepted_chart(accounts: Sequence[ConfigurationSummary]) -> Chart | None:
    def points(rates: list[float]) -> list[Point]:
        return [Point(accounts[at].label, _rate(accounts[at], rate), at, rate) for at, rate in enumerate(rates)]

    if not accounts:
        return None
    return Chart(
        "Tasks accepted",
        Axis(labels=[each.label for each in accounts]),
        Axis(unit="percent", top=1),
        [
            Series("In the end", "bar", points([each.success_rate for each in accounts]), "series-3"),
            Series("At first try", "dots", points([each.first_attempt_success_rate for each in accounts]), "ink"),
        ],
        "Of all the planned tasks, attempted or not.",
        sideways=True,
    )

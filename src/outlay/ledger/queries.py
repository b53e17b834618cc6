"""Answers questions about a selection of the ledger. No SQL about the ledger is written outside this package.

The status line and every report import this module, so single requests are read in `requests.py`.
"""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from itertools import count
from operator import call
from typing import TYPE_CHECKING, NamedTuple

from outlay.core.dates import day_of, start_of
from outlay.core.errors import Problem
from outlay.core.money import Cost, from_picodollars
from outlay.ledger.projects import distinct_names
from outlay.ledger.store import QUARTER_HOUR_MS, Ledger, setting

if TYPE_CHECKING:
    from outlay.ledger.notices import Noticed
    from outlay.pricing.book import PriceBook

LOCAL = "local"
"""What reports call the source of this machine's own requests, until a merge names it."""
CURSOR = "cursor"
"""The agent and the provider of rows from Cursor's usage CSV. Each of them adds up the calls of one turn."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END_OF_TIME_MS = QUARTER_HOUR_MS << 32
_TABLE_NUMBERS = count()


def instant_of(at_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=at_ms)


class Selection(NamedTuple):
    """The part of the ledger that a question is about. Each field that is set narrows it."""

    since: datetime | None = None
    until: datetime | None = None
    """Exclusive."""
    agents: Collection[str] = ()
    projects: Collection[str] = ()
    """Names, as `project_names` gives them."""
    sessions: Collection[str] = ()
    branches: Collection[str] = ()
    models: Collection[str] = ()
    sources: Collection[str] = ()
    """As stored: this machine's is empty."""

    @property
    def span_ms(self) -> tuple[int, int]:
        start = round(self.since.timestamp() * 1000) if self.since else 0
        return start, round(self.until.timestamp() * 1000) if self.until else _END_OF_TIME_MS


EVERYTHING = Selection()


def context_condition(ledger: Ledger, selection: Selection, column: str) -> tuple[str, list[object]]:
    """SQL that tests the context id in `column` against all of a selection but its times, and the SQL's values."""
    named = {
        "agent": selection.agents,
        "session": selection.sessions,
        "branch": selection.branches,
        "model": selection.models,
        "source": selection.sources,
    }
    allowed = [(name, values) for name, values in named.items() if values]
    if selection.projects:
        allowed.append(("cwd", [cwd for cwd, name in project_names(ledger).items() if name in selection.projects]))
    if not allowed:
        return "TRUE", []
    tests = " AND ".join(f"{name} IN (SELECT value FROM json_each(?))" for name, _ in allowed)
    return f"{column} IN (SELECT id FROM strands WHERE {tests})", [json.dumps(list(names)) for _, names in allowed]


def distinct_values(ledger: Ledger, column: str) -> list[str]:
    """The values that a field of `RequestContext` has in the ledger's spend, in order."""
    query = f"SELECT DISTINCT {column} FROM strands WHERE EXISTS (SELECT 1 FROM sums WHERE strand = id) ORDER BY 1"
    return [value for (value,) in ledger.execute(query)]


# Names


def folders(ledger: Ledger) -> dict[str, tuple[str, str]]:
    """Each working folder's repository and project name."""
    query = "SELECT cwd, repository, coalesce(name, project) FROM folders LEFT JOIN repositories ON path = repository"
    return {cwd: (repository, name) for cwd, repository, name in ledger.execute(query)}


def project_names(ledger: Ledger) -> dict[str, str]:
    """For each working folder, the name that reports give its project. A project's clones share one."""
    mains = dict(ledger.execute("SELECT path, main FROM repositories"))
    known = {cwd: (mains.get(repository, repository), name) for cwd, (repository, name) in folders(ledger).items()}
    names = distinct_names(dict(known.values()))
    return {cwd: names[repository] for cwd, (repository, _) in known.items()}


def local_name(ledger: Ledger) -> str:
    """What reports call this machine: the name that a merge gave it, or else `local`."""
    return setting(ledger, "local name") or LOCAL


def namer(ledger: Ledger, key: str) -> Callable[[str], str]:
    """A function from a key's stored value, such as a project's working folder, to its name in reports."""
    if key == "project":
        return project_names(ledger).__getitem__
    if key == "source":
        local = local_name(ledger)
        return lambda source: source or local
    if key == "subagent":
        return lambda subagent: "subagent" if subagent else "main"
    return cache(str)  # so that a name which many rows have is held once


# Totals


class Totals(NamedTuple):
    """What some requests add up to."""

    requests: int = 0
    derived: int = 0
    incomplete: int = 0
    unpriced: int = 0
    input: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    output: int = 0
    cost_picodollars: int = 0
    saved_picodollars: int = 0

    @property
    def cost(self) -> Cost:
        """A floor while any request is unpriced, or has a count that is only a lower bound."""
        return Cost(from_picodollars(self.cost_picodollars), self.unpriced + self.incomplete)

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write_5m + self.cache_write_1h

    @staticmethod
    def sum(parts: Iterable["Totals"]) -> "Totals":
        return Totals(*map(sum, zip(*parts, strict=True)))


class PriceCaveat(NamedTuple):
    """Rows of one model that have no price, or whose price rests on an assumption."""

    model: str
    tier: str
    assumed: str
    rows: int
    unpriced: int


_COUNTED = [name for name in Totals._fields if not name.endswith("_picodollars")]
_SUMS = ", ".join(f"sum({name})" for name in (*_COUNTED, "cost_micro", "cost_pico", "saved_micro", "saved_pico"))


class Spend:
    """The totals of a selection, read from the quarter-hour sums.

    A key is `project` or a field of `RequestContext`. A project has several folders, and a source may name this
    machine too, so the same names can come more than once.

    `book` must be that of the last scan: it prices the ends of a selection that begins or ends within a quarter hour.
    Only the newest such selection can be read.
    """

    def __init__(self, ledger: Ledger, selection: Selection, book: "PriceBook") -> None:
        self._ledger, self._table, self._contexts = ledger, "sums", "TRUE"
        self.selection, self.book = selection, book
        start_ms, end_ms = selection.span_ms
        self._quarters = start_ms // QUARTER_HOUR_MS, -(-end_ms // QUARTER_HOUR_MS)
        if start_ms % QUARTER_HOUR_MS or end_ms % QUARTER_HOUR_MS:
            from outlay.ledger.totals import cut_sums

            self._table = cut_sums(ledger, book, start_ms, end_ms)
        is_chosen, values = context_condition(ledger, selection, "id")
        if values:  # listed once, since there is a query for each day
            chosen = f"chosen_{next(_TABLE_NUMBERS)}"
            ledger.execute(f"CREATE TEMP TABLE {chosen} (id INTEGER PRIMARY KEY)")
            ledger.execute(f"INSERT INTO {chosen} SELECT id FROM strands WHERE {is_chosen}", values)
            # With a plus sign SQLite walks the sums by time, and does not look up every context for every day.
            self._contexts = f"+strand IN {chosen}"
        self._where = self._contexts
        if selection.since or selection.until:
            self._where += " AND quarter >= {} AND quarter < {}".format(*self._quarters)

    def by(self, keys: Sequence[str]) -> Iterator[tuple[tuple[str, ...], Totals]]:
        """The totals of each combination of the keys' names."""
        return self._reader(keys, self._where)(())

    def by_day(
        self, zone: tzinfo | None, keys: Sequence[str], hourly: bool = False
    ) -> Iterator[tuple[date, tuple[str, ...], Totals]]:
        """The same for each day in `zone` or, if `hourly`, for each hour, which is given as a `datetime`."""
        # A query a day sorts the least, and not at all if there are no keys.
        read = self._reader(keys, f"quarter >= ? AND quarter < ? AND {self._contexts}")
        for quarters, day in self._days(zone, hourly):
            for names, totals in read(quarters):
                yield day, names, totals

    def charged(self) -> "Spend | None":
        """The same selection, with what was charged as its cost, and only those requests. None if there are none."""
        if not self._ledger.execute(f"SELECT 1 FROM charge_sums WHERE {self._where} LIMIT 1").fetchone():
            return None
        from copy import copy

        from outlay.ledger.charges import cut_charge_sums

        charged, is_cut = copy(self), self._table != "sums"
        charged._table = cut_charge_sums(self._ledger, *self.selection.span_ms) if is_cut else "charge_sums"
        return charged

    def price_caveats(self) -> list[PriceCaveat]:
        """Those with the most rows come first."""
        table = "sums INDEXED BY sums_in_doubt" if self._table == "sums" else self._table
        query = f"""SELECT model, tier, assumed, sum(requests + derived), sum(unpriced)
                    FROM {table} CROSS JOIN strands ON strands.id = strand
                    WHERE (unpriced OR assumed != '') AND {self._where} GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3"""
        return [PriceCaveat(*row) for row in self._ledger.execute(query)]

    def known_only_as_copies(self, agent: str) -> int:
        """How many of an agent's requests were seen only where a fork replays them."""
        query = f"""SELECT total(requests) FROM strands CROSS JOIN {self._table} ON strand = strands.id
                    WHERE copy AND agent = ? AND {self._where}"""
        return int(self._ledger.execute(query, [agent]).fetchone()[0])

    def missing_subagents(self) -> int:
        """How many rows stand for a subagent with no log."""
        query = f"""SELECT count(*) FROM (
                        SELECT strand, requests.at_ms / {QUARTER_HOUR_MS} AS quarter FROM subagents
                        CROSS JOIN (SELECT id, at_ms FROM requests) AS requests USING (id) WHERE NOT logged)
                    WHERE {self._where}"""
        return int(self._ledger.execute(query).fetchone()[0])

    def notices(self) -> "list[Noticed]":
        if not self._ledger.execute("SELECT 1 FROM notices LIMIT 1").fetchone():
            return []
        from outlay.ledger.notices import notices

        return notices(self._ledger, self._where, self.book)

    def _reader(
        self, keys: Sequence[str], where: str
    ) -> Callable[[Sequence[int]], Iterator[tuple[tuple[str, ...], Totals]]]:
        """A function from the values of the parameters in `where` to the totals by these keys."""
        columns = ", ".join("cwd" if key == "project" else key for key in keys)
        query = f"SELECT {_SUMS} FROM {self._table} WHERE {where}"
        if keys:
            query = f"""SELECT {columns}, {_SUMS} FROM {self._table} CROSS JOIN strands ON strands.id = strand
                        WHERE {where} GROUP BY {columns}"""
        namers = [namer(self._ledger, key) for key in keys]

        def read(values: Sequence[int]) -> Iterator[tuple[tuple[str, ...], Totals]]:
            for row in self._ledger.execute(query, values):
                *counted, cost_micro, cost_pico, saved_micro, saved_pico = row[len(keys) :]
                if cost_micro is not None:
                    amounts = cost_micro * 10**6 + cost_pico, saved_micro * 10**6 + saved_pico
                    yield tuple(map(call, namers, row)), Totals._make((*counted, *amounts))

        return read

    def _days(self, zone: tzinfo | None, hourly: bool) -> Iterator[tuple[tuple[int, int], date]]:
        """Each day or hour that has any spend, after the range of quarter hours that holds that spend."""
        start, end = self._quarters
        query = f"SELECT min(quarter) FROM {self._table} WHERE quarter >= ? AND quarter < ?"
        while (first := self._ledger.execute(query, (start, end)).fetchone()[0]) is not None:
            if hourly:
                instant = datetime.fromtimestamp(first * QUARTER_HOUR_MS // 1000, zone)
                start = first + 4 - instant.minute // 15
                yield (first, min(start, end)), instant.replace(minute=0)
                continue
            day = day_of(first * QUARTER_HOUR_MS // 1000, zone)
            midnight_ms = int(start_of(day + timedelta(days=1), zone).timestamp()) * 1000
            start = max(first + 1, midnight_ms // QUARTER_HOUR_MS)
            yield (first, min(start, end)), day


def request_count(ledger: Ledger) -> int:
    return int(ledger.execute("SELECT coalesce(sum(requests), 0) FROM sums").fetchone()[0])


def is_empty(ledger: Ledger) -> bool:
    return not ledger.execute("SELECT 1 FROM sums LIMIT 1").fetchone()


def local_session_cost(ledger: Ledger, session: str) -> Cost:
    """What one of this machine's sessions has cost."""
    return _local_cost(ledger, "strand IN (SELECT id FROM strands WHERE session = ?)", session)


def local_cost(ledger: Ledger, first_ms: int, last_ms: int) -> Cost:
    """What this machine spent in the quarter hours that hold two instants, and those between."""
    return _local_cost(ledger, "quarter BETWEEN ? AND ?", first_ms // QUARTER_HOUR_MS, last_ms // QUARTER_HOUR_MS)


def _local_cost(ledger: Ledger, condition: str, *values: object) -> Cost:
    query = f"""SELECT sum(cost_micro), sum(cost_pico), sum(unpriced + incomplete) FROM sums
                CROSS JOIN strands ON strands.id = strand WHERE source = '' AND {condition}"""
    micro, pico, unknown = (value or 0 for value in ledger.execute(query, values).fetchone())
    return Cost(from_picodollars(micro * 10**6 + pico), unknown)


# What the scans found


def was_scanned(ledger: Ledger) -> bool:
    """Whether a whole scan has ever finished."""
    return setting(ledger, "closed folders") is not None


def log_counts(ledger: Ledger) -> dict[str, int]:
    """How many logs each agent has."""
    return dict(ledger.execute("SELECT agent, count(*) FROM logs GROUP BY agent"))


class Unread(NamedTuple):
    """What the scans could not read, and the totals therefore lack."""

    lines: int
    files: int


def unread(ledger: Ledger) -> Unread:
    query = "SELECT total(unreadable), total(failure != '') FROM logs WHERE unreadable OR failure != ''"
    lines, files = map(int, ledger.execute(query).fetchone())
    return Unread(lines, files + len(_closed_folders(ledger)))


def problems(ledger: Ledger) -> list[Problem]:
    """The files that could not be read, then the first unreadable lines of each file."""
    remedy = "check its permissions; it is tried again at every scan"
    found = [Problem("cannot list this folder", remedy, folder) for folder in _closed_folders(ledger)]
    for path, failure in ledger.execute("SELECT path, failure FROM logs WHERE failure != '' ORDER BY path"):
        found.append(Problem(f"cannot read this log ({failure})", "mend or remove it", os.fsdecode(path)))
    for path, line, cause in ledger.execute("SELECT * FROM problems ORDER BY path, line"):
        found.append(Problem(cause, "", os.fsdecode(path), line or None))
    return found


def _closed_folders(ledger: Ledger) -> list[str]:
    return str(setting(ledger, "closed folders") or "").splitlines()

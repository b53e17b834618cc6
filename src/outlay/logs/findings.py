"""What a reader hands over.

A reader reports a request each time that it sees one, and need not know of any other file. Reports with one id are one
request: the ledger keeps the fullest counts among them, and credits the original session.
"""

import marshal
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

REQUEST, SEARCH, UNLOGGED = range(3)
"""Kinds of row: a logged response, searches known only from their results, and what a session's total adds."""

MAX_COUNT = 10**12
"""No request is this large, and sums of such counts stay within SQLite's integers."""
LAST_INSTANT_MS = 7_258_118_400_000  # the year 2200
MAX_LISTED_PROBLEMS = 20

UNKNOWN, WRONG_TOTAL, OTHER_COST, ASSUMED_TIER = "unknown", "total", "cost", "tier"
"""Kinds of notice: something that Outlay does not know, a total that is not the sum of its counts, a cost that is not
the list price, and a tier that is taken from an earlier turn."""
_QUARTER_HOUR_MS = 900_000
_MAX_NAME_LENGTH = 80
_MAX_NOTICES = 10_000


class RequestContext(NamedTuple):
    """What a run of requests has in common: first whose they are, then how they are priced.

    The ledger stores each context once, under a digest of its values in this order. Readers' states hold it as a list.
    """

    agent: str
    session: str
    cwd: str = ""
    branch: str = ""
    subagent: bool = False
    copy: bool = False
    """The log shows these to be replayed from another session."""
    born_ms: int = 0
    """When the transcript began. Of two that hold a request, the earlier is credited."""
    duplicate_rank: int = 0
    """Which row to keep when a session, or its fork, logs one message under two request ids. The lowest rank wins.

    Example: a Claude Code side question (rank 1) repeats its parent's message (rank 0).
    """
    source: str = ""
    """Set by the ledger: the label of a merged export."""
    log: int = 0
    """Set by the ledger: which reading of which file."""

    model: str = ""
    provider: str = ""
    tier: str = "standard"
    region: str = ""
    unsplit: bool = False
    """The log does not say how long its cache writes last, so they count as five-minute ones."""
    kind: int = REQUEST
    version: int = 0
    """Set by the ledger: the version of the reader."""


class Counts(NamedTuple):
    """What a request used. No token is in two of the counts."""

    input: int = 0
    """Uncached input."""
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    output: int = 0
    """Reasoning included."""
    searches: int = 0


PlainCounts = tuple[int, int, int, int, int, int]
"""The values of `Counts`, for a reader that makes millions."""

LoggedRequest = tuple[int, int, int, int, int, int, int, int, int, str, str]
"""One report of a request: id, `at_ms`, the six `Counts`, `incomplete`, `message` and `line_id`.

It is a plain tuple of the types that SQLite takes fastest, since millions pass to it.
"""


class SessionTotal(NamedTuple):
    """A session's own running total, by model."""

    context: RequestContext
    at_ms: int
    started_ms: int
    """When the total was last zero. Resumes and forks keep it."""
    parent: str
    """The session that this one was forked from, if the log says."""
    models: dict[str, Counts]


class Notice(NamedTuple):
    """Something in a log that was not understood. It is named beside every total that includes its quarter hour."""

    context: RequestContext
    quarter: int
    kind: str
    name: str


class LoggedCost(NamedTuple):
    """What an agent says that some counts cost."""

    counts: Counts
    dollars: float


def identity(key: str) -> int:
    """A key as 64 bits, which SQLite stores and indexes as one integer."""
    return xxh3_64_intdigest(key.encode()) - (1 << 63)


class Findings:
    """All that was found in one stretch of one log."""

    def __init__(self) -> None:
        self.requests: dict[RequestContext, list[LoggedRequest]] = {}
        self.withdrawn: list[int] = []
        """Ids of requests that the agent has since recorded differently."""
        self.prompts: dict[RequestContext, list[tuple[int, int]]] = {}
        """Ids and instants."""
        self.totals: list[SessionTotal] = []
        self.forks: list[tuple[str, str]] = []
        """Sessions, each with one whose requests it may repeat."""
        self.pull_requests: list[tuple[RequestContext, int, int, str]] = []
        """Each with its instant, its number and its repository's `owner/name`."""
        self.launched_subagents: list[tuple[str, RequestContext, int]] = []
        """Subagents that a session names, each with the instant."""
        self.logged_subagents: set[str] = set()
        self.notices: set[Notice] = set()
        self.unknown_counts: list[str] = []
        """The names of counts that the record just decoded has and Outlay does not know. See `place_unknown_counts`."""
        self.costs: dict[tuple[RequestContext, int], LoggedCost] = {}
        """One for each context and quarter hour, which is enough to show that an agent's rates are not Outlay's."""
        self.versions: set[tuple[str, str]] = set()
        """Agents, each with a version of it that wrote the log."""
        self.problems: list[tuple[int, str]] = []
        self.unreadable = 0
        self._last_context: RequestContext | None = None
        self._last_requests: list[LoggedRequest] = []

    def __getstate__(self) -> dict[str, Any]:
        """What a worker hands over. Requests are nearly all of it, and `marshal` packs them faster than `pickle`."""
        packed = {context: marshal.dumps(logged, 2) for context, logged in self.requests.items()}
        return vars(self) | {"requests": packed, "_last_context": None, "_last_requests": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, requests={context: marshal.loads(each) for context, each in state["requests"].items()})

    def request(
        self,
        key: str,
        at_ms: int,
        context: RequestContext,
        counts: PlainCounts,
        incomplete: bool = False,
        message: str = "",
        line_id: str = "",
    ) -> None:
        """Report a request.

        `key` must be the same for every copy of it, wherever that is found, and must never change. `incomplete` says
        that the output is a lower bound. `message` names the reply, for `duplicate_rank`.
        """
        if not 0 < at_ms < LAST_INSTANT_MS:
            self.problem(0, "a request has no usable timestamp")
            return
        if self.unknown_counts:
            self.place_unknown_counts(context, at_ms)
        if context is not self._last_context:
            self._last_context, self._last_requests = context, self.requests.setdefault(context, [])
        fresh, read, write_5m, write_1h, output, searches = counts
        request = identity(key), at_ms, fresh, read, write_5m, write_1h, output, searches, +incomplete, message, line_id
        self._last_requests.append(request)

    def prompt(self, key: str, at_ms: int, context: RequestContext) -> None:
        if 0 < at_ms < LAST_INSTANT_MS:
            self.prompts.setdefault(context, []).append((identity(key), at_ms))

    def notice(self, kind: str, name: str, at_ms: int, context: RequestContext) -> None:
        if 0 < at_ms < LAST_INSTANT_MS and len(self.notices) < _MAX_NOTICES:
            self.notices.add(Notice(context, at_ms // _QUARTER_HOUR_MS, kind, name[:_MAX_NAME_LENGTH]))

    def place_unknown_counts(self, context: RequestContext, at_ms: int) -> None:
        """Say whose the `unknown_counts` are. By default they belong to the next request that is reported."""
        while self.unknown_counts:
            self.notice(UNKNOWN, f"count {self.unknown_counts.pop()}", at_ms, context)

    def check_total(self, total: int | None, counts: Counts, at_ms: int, context: RequestContext) -> None:
        """Compare a request's counts with the total that the log gives for them, if it gives one."""
        if total and total != sum(counts) - counts.searches:
            self.notice(WRONG_TOTAL, context.model, at_ms, context)

    def check_cost(self, dollars: float | None, counts: Counts, at_ms: int, context: RequestContext) -> None:
        """Have the ledger compare the list price with the agent's own figure. An agent with no rates logs zero."""
        if dollars and 0 < dollars < MAX_COUNT and 0 < at_ms < LAST_INSTANT_MS:
            self.costs[context, at_ms // _QUARTER_HOUR_MS] = LoggedCost(counts, dollars)

    def problem(self, line: int, cause: str) -> None:
        """Report what cannot be read. `line` counts from 1, and is 0 where there is none to name."""
        self.unreadable += 1
        if len(self.problems) < MAX_LISTED_PROBLEMS:
            self.problems.append((line, cause))

"""Splits one conversation's cost by cause, from its requests' counts and the steps between them.

A prompt grows by the last reply and by what answered it. Each token is paid for once when it enters, and again at the
cache-read rate on every later request. Whatever else the prompt cost is a cache miss. All amounts are picodollars, and
each request's price is only ever divided, so the causes add up to it exactly.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from outlay.logs.activity import Step

START, REPLIES, PROMPTS, OUTPUT, SEARCHES = "start", "replies", "prompts", "output", "searches"
CACHE_MISS, COMPACTION, UNATTRIBUTED = "cache_miss", "compaction", "unattributed"
TOOLS_AND_PROMPTS = "tools_and_prompts"
"""The growth beyond the replies, where the log does not say what caused it."""
TOOL = "tool:"
OF_OUTPUT = OUTPUT, UNATTRIBUTED
"""The causes that are floors while an output count is a lower bound."""

IDLE, MODEL_CHANGE, UNEXPLAINED = "idle", "model_change", "unexplained"
MISS_REASONS = IDLE, MODEL_CHANGE, COMPACTION, UNEXPLAINED
LARGE, REPEATED = "large_results", "repeated_results"

LARGE_RESULT_TOKENS = 10_000
_MOST_STEPS = 10
_LEAST_MISS_TOKENS = 1024  # less is only the end of a prompt, which vendors do not cache
_LEAST_REPEAT_TOKENS = 200
_SHORT_CACHE_MS, _LONG_CACHE_MS = 300_000, 3_600_000


def server_of(cause: str) -> str:
    """`docs` for `tool:mcp__docs__search`, and empty for a cause that is no MCP tool."""
    return cause.split("__")[1] if cause.startswith(f"{TOOL}mcp__") else ""


class PricedRequest(Struct, gc=False):
    """A request that is unpriced, or outside the selection, has every amount 0: it only adds to the context."""

    at_ms: int
    model: str
    prompt: int
    cache_read: int
    cache_write: int
    caches_for_an_hour: bool
    output: int
    selected: bool
    part: Hashable = None
    """Where in `Split.parts` its causes go too, if anywhere."""
    prompt_cost: int = 0
    output_cost: int = 0
    search_cost: int = 0
    read_rate: int = 0

    @property
    def cost(self) -> int:
        return self.prompt_cost + self.output_cost + self.search_cost

    def in_tokens(self) -> "PricedRequest":
        """This request at a price of 1 for every token if it has no price, and outside the selection if it has one."""
        if self.selected and not self.cost:
            return replace(self, prompt_cost=self.prompt, output_cost=self.output, read_rate=1)
        return replace(self, selected=False, prompt_cost=0, output_cost=0, search_cost=0, read_rate=0)


class Event(Struct, gc=False):
    """A step with all that it cost until it left the context, or a cache miss."""

    cost: int
    tokens: int
    at_ms: int
    session: str
    requests: int = 1
    """How many of the selected requests carried it."""
    step: Step | None = None
    idle_ms: int = 0


_RANK = attrgetter("cost", "tokens", "at_ms", "session")


class Finding:
    """Events of one kind: how many, their cost, and the dearest."""

    def __init__(self) -> None:
        self.count = self.cost = 0
        self.dearest = Event(0, 0, 0, "")

    def add(self, event: Event) -> None:
        self.count += 1
        self.cost += event.cost
        self.dearest = max(self.dearest, event, key=_RANK)


class Evidence:
    """What stands out in any number of conversations."""

    def __init__(self) -> None:
        self.steps: list[Event] = []
        """The dearest few."""
        self.findings = defaultdict[str, Finding](Finding)
        """Cache misses by their reason, and results that were large or repeated."""
        self.starts: list[tuple[int, int]] = []
        """For each conversation, the tokens that it began with and their cost."""

    def add_steps(self, steps: Iterable[Event]) -> None:
        """Take the steps that left one context together."""
        seen, least = set(), self.steps[-1].cost if len(self.steps) == _MOST_STEPS else 1
        for event in steps:
            step = event.step
            # Growth that a result is too short to account for, such as the harness's own notes, is no evidence.
            if step and step.tool and _LEAST_REPEAT_TOKENS <= event.tokens <= step.size:
                call = step.tool, str(step.arguments), step.size
                if event.cost and call in seen and step.target:
                    self.findings[REPEATED].add(event)
                elif event.cost and event.tokens >= LARGE_RESULT_TOKENS:
                    self.findings[LARGE].add(event)
                seen.add(call)
            if event.cost >= least:
                self.steps.append(event)
        self.steps = sorted(self.steps, key=_RANK, reverse=True)[:_MOST_STEPS]


class Split:
    """The causes of any number of conversations' cost."""

    def __init__(self) -> None:
        self.costs = defaultdict[str, int](int)
        self.tokens = defaultdict[str, int](int)
        """What each cause put into a context or, for a cache miss, had to be paid for again."""
        self.parts = defaultdict[Hashable, dict[str, int]](lambda: defaultdict(int))
        """`costs` for each part, such as a day: what they would be if only its requests were selected."""

    def add(self, cause: str, cost: int, tokens: int) -> None:
        if cost:
            self.costs[cause] += cost
            self.tokens[cause] += tokens


class Conversation:
    """Follows the tokens that a conversation holds, and adds their costs to a `Split`.

    No request has to visit them: `_rate` is the sum of the read rates so far, so a token that entered at one value and
    leaves at another has cost the difference.
    """

    def __init__(self, session: str, split: Split, evidence: Evidence | None) -> None:
        self.compactions = 0
        self._session, self._split, self._evidence = session, split, evidence
        self._rate = self._requests = 0
        self._cache_ms = _SHORT_CACHE_MS
        self._held = defaultdict[str, int](int)
        self._steps: list[tuple[Step, int, int, int]] = []
        """Those still held, each with its tokens, and with its cost and `_requests` when it entered."""
        self._settled = dict(split.costs)

    def follow(self, requests: Sequence[PricedRequest], steps: Sequence[Step], compactions: Sequence[int]) -> None:
        """Split all of it. `requests` are in order, and `compactions` are the instants that the log marks."""
        steps = sorted(steps, key=attrgetter("at_ms"))
        instants, unnamed = [step.at_ms for step in steps], PROMPTS if steps else TOOLS_AND_PROMPTS
        before, position, part = None, 0, requests[0].part
        start, earlier_starts = 0, self._split.costs[START]
        for request in requests:
            if request.part != part:
                self._settle(part)
                part = request.part
            self._split.add(OUTPUT, request.output_cost, request.output)
            self._split.add(SEARCHES, request.search_cost, 0)
            if not request.prompt:
                continue
            first, position = position, bisect_left(instants, request.at_ms, position)
            if before is None:
                self._count(request)
                self._enter(START, start := request.prompt, request.prompt_cost)
            else:
                self._go_on(before, request, steps[first:position] or unnamed, compactions)
            before = request
        self._clear(0)
        if part is not None:
            self._settle(part)
        if self._evidence and start and (cost := self._split.costs[START] - earlier_starts) > 0:
            self._evidence.starts.append((start, cost))

    def _count(self, request: PricedRequest) -> None:
        self._rate += request.read_rate
        self._requests += request.selected

    def _go_on(
        self, before: PricedRequest, request: PricedRequest, added: Sequence[Step] | str, compactions: Sequence[int]
    ) -> None:
        """Split a later request's prompt. `added` is the steps since the one before or, with none, their cause."""
        kept = min(before.prompt, request.prompt)
        # Vendors drop earlier reasoning from the prompt when a new turn begins, so a small fall is no compaction.
        compacted = before.prompt - kept > self._held[REPLIES]
        if compactions and not compacted:
            compacted = any(before.at_ms <= each < request.at_ms for each in compactions)
        if compacted:
            self._clear(kept := min(request.prompt, self._held[START]))
            self.compactions += request.selected
        elif kept < before.prompt:
            self._release(REPLIES, before.prompt - kept)
        self._count(request)
        self._cache_ms = _LONG_CACHE_MS if before.caches_for_an_hour else self._cache_ms
        new, cost = request.prompt - kept, request.prompt_cost - kept * request.read_rate
        if request.prompt_cost and kept > request.cache_read:
            cost -= self._miss(before, request, kept - request.cache_read, compacted)
        if compacted:
            self._enter(COMPACTION, new, cost)
            return
        reply = min(before.output, new)
        reply_cost = _share(cost, reply, new)
        self._enter(REPLIES, reply, reply_cost)
        if isinstance(added, str):
            self._enter(added, new - reply, cost - reply_cost)
        else:
            self._share_among(added, new - reply, cost - reply_cost, request.selected)

    def _miss(self, before: PricedRequest, request: PricedRequest, tokens: int, compacted: bool) -> int:
        """Add and return the extra that was paid for `tokens`, which were held but not read from the cache."""
        uncached_cost = request.prompt_cost - request.cache_read * request.read_rate
        cost = max(0, _share(uncached_cost, tokens, request.prompt - request.cache_read) - tokens * request.read_rate)
        self._split.add(CACHE_MISS, cost, tokens)
        # What the request before left after its last cache marker is written now, and nothing was lost.
        is_late_write = before.cache_write and request.cache_read >= before.cache_read + before.cache_write
        if self._evidence and cost and tokens >= _LEAST_MISS_TOKENS and not is_late_write:
            idle_ms = request.at_ms - before.at_ms
            if request.model != before.model:
                reason = MODEL_CHANGE
            else:
                reason = COMPACTION if compacted else IDLE if idle_ms > self._cache_ms else UNEXPLAINED
            self._evidence.findings[reason].add(Event(cost, tokens, request.at_ms, self._session, idle_ms=idle_ms))
        return cost

    def _share_among(self, steps: Sequence[Step], tokens: int, cost: int, selected: bool) -> None:
        """Add tokens for the steps between two requests, in proportion to their sizes."""
        size = sum([step.size + 1 for step in steps])
        for step in steps:
            own_tokens = _share(tokens, step.size + 1, size)
            own_cost = _share(cost, own_tokens, tokens)
            self._enter(TOOL + step.tool if step.tool else PROMPTS, own_tokens, own_cost)
            if self._evidence:
                self._steps.append((step, own_tokens, own_cost - own_tokens * self._rate, self._requests - selected))
            size, tokens, cost = size - step.size - 1, tokens - own_tokens, cost - own_cost

    def _enter(self, cause: str, tokens: int, cost: int) -> None:
        """Add tokens, with what the current request paid for them."""
        self._held[cause] += tokens
        self._split.tokens[cause] += tokens if cost else 0
        self._split.costs[cause] += cost - tokens * self._rate

    def _release(self, cause: str, tokens: int) -> None:
        self._held[cause] -= tokens
        self._split.costs[cause] += tokens * self._rate

    def _clear(self, start: int) -> None:
        """Drop all but `start` tokens of what the conversation began with."""
        for cause, tokens in self._held.items():
            self._release(cause, tokens - start if cause == START else tokens)
        if self._evidence and self._steps:
            self._evidence.add_steps(
                Event(cost + tokens * self._rate, tokens, step.at_ms, self._session, self._requests - requests, step)
                for step, tokens, cost, requests in self._steps
            )
            self._steps = []

    def _settle(self, part: Hashable) -> None:
        """Give `part` what each cause has cost since the last call."""
        costs = {cause: cost + self._held[cause] * self._rate for cause, cost in self._split.costs.items()}
        own = self._split.parts[part]
        for cause, cost in costs.items():
            own[cause] += cost - self._settled.get(cause, 0)
        self._settled = costs


def _share(amount: int, part: int, whole: int) -> int:
    """All of nothing is the whole amount, so that no amount is lost."""
    return amount if part == whole else amount * part // whole

"""Joins the ledger's requests to the steps in their logs, and splits each session's cost by cause."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from outlay.core.money import from_picodollars
from outlay.ledger.conversations import Thread, Threads
from outlay.ledger.queries import Selection
from outlay.ledger.scan import Progress
from outlay.ledger.store import QUARTER_HOUR_MS, Ledger
from outlay.ledger.totals import Pricer, rates_of
from outlay.logs.activity import Activity, Log, read_activities
from outlay.logs.findings import REQUEST, SEARCH, RequestContext
from outlay.pricing.book import PriceBook
from outlay.spending.causes import SEARCHES, UNATTRIBUTED, Conversation, Evidence, PricedRequest, Split
from outlay.spending.sessions import files_of, without_secrets
from outlay.spending.why_report import Subagent

PartOf = Callable[[RequestContext, int], Hashable]
"""Names a request's part, from its context and instant. It is asked once for each quarter hour."""


class SessionSplit(Split):
    title = ""


class Detail:
    """What `why` shows beside the sessions' causes."""

    def __init__(self) -> None:
        self.evidence = Evidence()
        self.unpriced, self.unpriced_evidence = Split(), Evidence()
        """The requests that have no price, with tokens in place of costs."""
        self.context: list[tuple[int, int]] = []
        """Each of a session's own requests' instant and prompt size. This and the rest are for one session only."""
        self.compactions = 0
        self.subagents: list[Subagent] = []

    def describe(self, thread: Thread, purpose: str, requests: Sequence[PricedRequest], compactions: int) -> None:
        selected = [each for each in requests if each.selected]
        if not thread.subagent:
            self.context += [(each.at_ms, each.prompt) for each in selected]
            self.compactions += compactions
        elif selected:
            cost = from_picodollars(sum(each.cost for each in selected))
            self.subagents.append(Subagent(without_secrets(purpose), len(selected), cost))


def split_sessions(
    ledger: Ledger,
    selection: Selection,
    book: PriceBook,
    progress: Progress | None = None,
    part_of: PartOf | None = None,
    detail: Detail | None = None,
) -> dict[str, SessionSplit]:
    """The causes and title of every session in a selection. Each log is read once, on several cores if need be."""
    threads, pricer = Threads(ledger, selection), Pricer(book)
    splits = {thread.session: SessionSplit() for thread in threads.context_ids}
    for thread, activity in _with_activity(threads, progress):
        split, conversations = splits[thread.session], defaultdict[str, list[PricedRequest]](list)
        for request, message, cause in _priced_requests(threads, thread, pricer, part_of):
            if activity and not cause:
                named = activity.conversation_of
                conversations[named.get(message) or named.get(request.at_ms, "")].append(request)
            elif request.selected:
                cause, tokens = cause or UNATTRIBUTED, request.prompt + request.output
                split.add(cause, request.cost, tokens)
                split.parts[request.part][cause] += request.cost
                if detail and not request.cost:
                    detail.unpriced.add(cause, tokens, tokens)
        if activity is None:
            continue
        if thread.has_title:
            split.title = split.title or without_secrets(activity.title_of(thread.session))
        for name, requests in conversations.items():
            logged = activity.steps.get(name, ()), activity.compactions.get(name, ())
            conversation = Conversation(thread.session, split, detail.evidence if detail else None)
            conversation.follow(requests, *logged)
            if detail and any(each.selected and not each.cost for each in requests):
                in_tokens = [each.in_tokens() for each in requests]
                Conversation(thread.session, detail.unpriced, detail.unpriced_evidence).follow(in_tokens, *logged)
            if detail and len(splits) == 1:
                detail.describe(thread, activity.subagents.get(name, ""), requests, conversation.compactions)
    return splits


def _with_activity(threads: Threads, progress: Progress | None) -> Iterator[tuple[Thread, Activity | None]]:
    """Each thread once. Its activity is None if its log is gone, and empty if that gives only counts."""
    held = dict(files_of(threads.context_ids))
    logs = [Log(file, {thread.session for thread in its_threads}) for file, its_threads in held.items()]
    waiting, done, size = set(threads.context_ids), 0, sum(file.size for file in held)
    unknown_to_log = set()
    for file, activity in read_activities(logs):
        for thread in waiting.intersection(held[file]):
            if activity and (len(thread.paths) == 1 or thread.session in activity.steps):
                waiting.remove(thread)
                yield thread, activity
            else:
                unknown_to_log.add(thread)
        if progress:
            progress(done := done + file.size, size)
    for thread in waiting:
        yield thread, Activity() if thread in unknown_to_log else None


def _priced_requests(
    threads: Threads, thread: Thread, pricer: Pricer, part_of: PartOf | None
) -> Iterator[tuple[PricedRequest, str, str]]:
    """Each of a thread's requests with its `message` and, if it is no turn of a conversation, its cause."""
    last_line, priced_for, tariff, part = "", None, None, None
    for at_ms, message, line_id, context_id, *counts in threads.requests(thread):
        context, quarter = threads.contexts[context_id], at_ms // QUARTER_HOUR_MS
        if priced_for != (context_id, quarter):
            priced_for = context_id, quarter
            tariff = pricer.tariff(context.model, context.provider, context.tier, context.region, quarter)
            part = part_of(context, at_ms) if part_of else None
        fresh, read, short_write, long_write, output, searches = counts
        written, selected = short_write + long_write, at_ms >= threads.start_ms and context_id in threads.selected
        prompt = fresh + read + written
        request = PricedRequest(at_ms, context.model, prompt, read, written, long_write > 0, output, selected, part)
        rates = rates_of(tariff, context.kind, prompt) if tariff and selected else None
        if rates and (price := rates.picodollars(*counts)):
            request.output_cost, request.search_cost = output * (rates.output or 0), searches * (rates.search or 0)
            request.prompt_cost = price - request.output_cost - request.search_cost
            request.read_rate = rates.input or 0 if rates.cache_read is None else rates.cache_read
        # One response can bill several steps, such as an advisor's. Only one of them is the conversation's own.
        if context.kind != REQUEST or (line_id and line_id == last_line):
            yield request, message, SEARCHES if context.kind == SEARCH else UNATTRIBUTED
        else:
            last_line = line_id
            yield request, message, ""

"""What is left to count of each request, given the claims on it.

Usually that is all or nothing. But a response that was still being written has grown since it was claimed. And spend
can move between requests and a derived row, which holds what no logged request of its session explains. The row
shrinks when a subagent's log turns up late, and grows if the ledger is rebuilt without one. What moved was counted.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import add
from typing import NamedTuple

from outlay.core.money import Cost, from_picodollars
from outlay.core.request import Request
from outlay.core.tokens import Tokens
from outlay.estimate.claims.store import Amount, Claim
from outlay.pricing.book import load_prices

_NOTHING = (0,) * 6
_WRITE_5M, _WRITE_1H = 2, 3
_PAYS_FOR = (*((part, part) for part in range(6)), (_WRITE_5M, _WRITE_1H), (_WRITE_1H, _WRITE_5M))
"""Which part of an amount can stand for which. A session's own total does not tell the two cache writes apart."""


class Share(NamedTuple):
    """The uncounted part of a request."""

    request: Request
    amount: Amount
    claim: Claim | None = None
    """Set if this is growth: the rest of the request was counted under this claim."""

    @property
    def tokens(self) -> Tokens:
        return Tokens(*self.amount[:5])

    def claimed_by(self, owner: str) -> Claim:
        request, claim = self.request, self.claim
        if claim:
            return claim._replace(amount=tuple(map(max, claim.amount, amount_of(request))))
        return Claim(request.id, request.session, request.derived, owner, amount_of(request))


def amount_of(request: Request) -> Amount:
    tokens = request.tokens
    writes = tokens.cache_write_5m, tokens.cache_write_1h
    return tokens.input, tokens.cache_read, *writes, tokens.output, request.searches


def share_of(request: Request, claim: Claim | None) -> Share | None:
    """None if all of it has been counted."""
    amount = amount_of(request)
    if claim is None:
        return Share(request, amount)
    growth = _NOTHING if amount == claim.amount else _beyond(amount, claim.amount)
    return Share(request, growth, claim) if any(growth) else None


def offset(
    shares: Sequence[Share], requests: Iterable[Request], claims: Mapping[str, Claim]
) -> tuple[list[Share], list[Claim]]:
    """The shares less what has moved into them from claimed rows, and those rows' claims, lowered to match."""
    now = {request.id: amount_of(request) for request in requests}
    surpluses: dict[str, list[tuple[Claim, list[int]]]] = defaultdict(list)
    for claim in claims.values():
        amount = now.get(claim.request, _NOTHING)
        if amount != claim.amount and any(surplus := _beyond(claim.amount, amount)):
            surpluses[claim.session].append((claim, list(surplus)))
    reduced = []
    for share in shares:
        for claim, credit in surpluses.get(share.request.session, ()):
            if claim.derived or share.request.derived or claim.request == share.request.id:
                share = share._replace(amount=_spend(credit, share.amount))
        reduced.append(share)
    lowered = {}
    for claim, credit in chain.from_iterable(surpluses.values()):
        kept = map(min, claim.amount, now.get(claim.request, _NOTHING))
        lowered[claim.request] = claim._replace(amount=tuple(map(add, kept, credit)))
    return [share._replace(claim=lowered.get(share.request.id, share.claim)) for share in reduced], [*lowered.values()]


def cost_of(shares: Iterable[Share]) -> Cost:
    """At list price. A part of a request is priced at the rates that the whole request's size selects.

    As in `usage`, the unknown parts are the unpriced requests and the incomplete ones.
    """
    book = cache(load_prices)

    def price(share: Share) -> Cost:
        request = share.request
        if share.amount == amount_of(request):
            is_unpriced = request.cost.unknown and not request.cost.known and any(share.amount)
            return Cost(request.cost.known, bool(is_unpriced) + request.incomplete)
        tariff = book().tariff(
            request.model, request.at, tier=request.tier, provider=request.provider, region=request.region
        )
        rates = tariff.rates(0 if request.derived else request.tokens.prompt) if tariff else None
        picodollars = rates.picodollars(*share.amount) if rates else None
        if picodollars is None:
            return Cost(unknown=0 if share.claim and request.cost.unknown else 1)  # one request is one unknown
        return Cost(from_picodollars(picodollars), int(request.incomplete and not share.claim))

    return Cost.sum(map(price, shares))


def _beyond(amount: Amount, other: Amount) -> Amount:
    return tuple(max(0, part - other_part) for part, other_part in zip(amount, other, strict=True))


def _spend(credit: list[int], amount: Amount) -> Amount:
    """Take as much of `amount` out of `credit` as it covers, and return the rest."""
    rest = list(amount)
    for source, part in _PAYS_FOR:
        paid = min(credit[source], rest[part])
        credit[source] -= paid
        rest[part] -= paid
    return tuple(rest)

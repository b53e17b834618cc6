"""A vendor's trouble: which replies show it, and how the round slows down and tries again."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from outlay.core.stop_reasons import is_vendors_refusal
from outlay.meter.calls import Call, CallResult

RETRY_SECONDS = (1.0, 4.0)
"""About how long a run waits before each further try, where the vendor names no time."""
MAX_WAIT_SECONDS = 120
"""A vendor that asks for longer has run out of a quota, and `--resume` is the way to wait for that."""
MAX_GIVEN_UP = 5
"""So many of a configuration's runs in a row, each with all its tries refused, stop the round."""
POLL_SECONDS = 0.05
_SECONDS_TO_TAKE_EFFECT = 1.0
"""The 429s that come this soon after slowing down are for calls that were already under way."""


class VendorTrouble(NamedTuple):
    what: str
    retry_after_seconds: float | None = None
    lasting: bool = False
    """Whether trying again is of no use until someone sees to the account."""


def trouble_in(result: CallResult, key_has_worked: bool) -> VendorTrouble | None:
    """A 401 after a model has answered is left out, since it may be for a call that the agent can do without."""
    if result.account_refused or result.status == 402 or (result.status == 401 and not key_has_worked):
        return VendorTrouble(f"its key or its credit was refused with HTTP {result.status}", lasting=True)
    if is_vendors_refusal(result.status):
        return VendorTrouble(f"its last call was refused with HTTP {result.status}", result.retry_after_seconds)
    if result.unreachable:
        return VendorTrouble("its last call found no connection")
    if result.broke_off:
        return VendorTrouble("the vendor broke off its last call")
    return None


class Throttle:
    """A 429 halves the runs at a time. As many runs as are then allowed, with no 429 among them, add one back."""

    def __init__(self, concurrency: int, is_stopping: Callable[[], bool]) -> None:
        self._concurrency, self._is_stopping = concurrency, is_stopping
        self.max_runs = float(concurrency)
        self._slowed_at = -_SECONDS_TO_TAKE_EFFECT
        self._no_calls_until: dict[tuple[str, str], float] = {}
        """By seller and model, so that an agent's fallback to another is not kept waiting."""
        self._given_up = Counter[str]()

    def note_reply(self, call: Call, result: CallResult) -> None:
        if not is_vendors_refusal(result.status):
            return
        if result.status == 429:
            self.slow_down()
        if 0 < (seconds := result.retry_after_seconds or 0) <= MAX_WAIT_SECONDS:
            key = call.provider, call.model
            self._no_calls_until[key] = max(self._no_calls_until.get(key, 0), time.monotonic() + seconds)

    def slow_down(self) -> None:
        if (now := time.monotonic()) - self._slowed_at >= _SECONDS_TO_TAKE_EFFECT:
            self.max_runs, self._slowed_at = max(1, self.max_runs / 2), now

    def note_run(self, configuration: str) -> None:
        """A run ended with no vendor's error."""
        self._given_up[configuration] = 0
        self.max_runs = min(self._concurrency, self.max_runs + 1 / self.max_runs)

    async def wait_to_call(self, call: Call) -> None:
        """Honour Retry-After for every run, not only for the one that was told."""
        while time.monotonic() < self._no_calls_until.get((call.provider, call.model), 0) and not self._is_stopping():
            await asyncio.sleep(POLL_SECONDS)

    def seconds_to_next_try(self, trouble: VendorTrouble, retries: int) -> float | None:
        """None if the run is not to be tried again."""
        if trouble.lasting or retries >= len(RETRY_SECONDS):
            return None
        if trouble.retry_after_seconds is None:
            return RETRY_SECONDS[retries] * random.uniform(0.5, 1.5)
        return trouble.retry_after_seconds if trouble.retry_after_seconds <= MAX_WAIT_SECONDS else None

    def give_up(self, configuration: str, trouble: VendorTrouble) -> str:
        """Count a run that is not tried again. Returns why the round must stop, if it must."""
        self._given_up[configuration] += 1
        if (seconds := trouble.retry_after_seconds or 0) > MAX_WAIT_SECONDS:
            return f"a vendor asked for a wait of {seconds:,.0f} s; `--resume` finishes it after that"
        if self._given_up[configuration] >= MAX_GIVEN_UP:
            mend = "see to its key and its credit, and " if trouble.lasting else ""
            return f"a vendor kept refusing the calls of {configuration}; {mend}`--resume` finishes it"
        return ""

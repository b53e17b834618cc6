"""The last reading of each subscription limit, and the user's plans and budgets. No limit is ever estimated."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import tzinfo
from typing import Any, NamedTuple

from outlay.core.dates import parse_zone
from outlay.ledger.scan import Progress
from outlay.logs.agents import AGENTS, logs_under
from outlay.logs.codex.limits import readings
from outlay.pricing.book import load_prices
from outlay.spending.budgets import Spending, against_settings
from outlay.spending.settings import load_settings, settings_path
from outlay.spending.sync import current_ledger
from outlay.spending.windows import Window, remembered, window

_MOST_ROLLOUTS = 50


class Limits(NamedTuple):
    windows: tuple[Window, ...]
    spending: Spending
    settings: str
    """The path of the settings file, which may not exist."""
    now: float
    zone: tzinfo | None

    def to_json(self) -> dict[str, Any]:
        windows = [each.to_json() | {"has_reset": each.has_reset(self.now)} for each in self.windows]
        return {"windows": windows, **self.spending.to_json(), "settings": self.settings}


def limits(*, timezone: str | tzinfo | None = None, progress: Progress | None = None) -> Limits:
    """What Claude Code last handed the status line, what Codex last logged, and spend against the settings."""
    zone, book = parse_zone(timezone), load_prices()
    with current_ledger(book, progress) as ledger:
        spending = against_settings(load_settings(), ledger, book, zone)
    return Limits((*remembered(), *_codex_windows()), spending, settings_path(), time.time(), zone)


def _codex_windows() -> Iterable[Window]:
    """From the rollouts that were written last."""
    rollouts = []
    for root in AGENTS["codex"].roots(os.environ):
        for file in logs_under(root, "codex", lambda error: None):
            with suppress(OSError):
                rollouts.append((os.path.getmtime(file.path), file))
    latest: dict[str, Window] = {}
    for _, file in sorted(rollouts, reverse=True)[:_MOST_ROLLOUTS]:
        for at, limit, reading in readings(file):
            resets_at = reading.resets_at if reading.resets_in_seconds is None else at + reading.resets_in_seconds
            minutes = reading.window_minutes
            found = window("codex", minutes, reading.used_percent, resets_at, at, limit) if minutes else None
            if found and _recency(found) >= _recency(latest.get(found.name, found)):
                latest[found.name] = found
    return latest.values()


def _recency(reading: Window) -> float:
    """A fork replays old readings under new timestamps, so one logged after its own reset counts as of that reset."""
    return min(reading.seen_at, reading.resets_at or reading.seen_at)

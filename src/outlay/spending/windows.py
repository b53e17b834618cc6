"""Readings of a subscription's limits. Claude Code logs none, so those that it hands the status line are kept."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from outlay.files.home import data_folder

_CLAUDE_MINUTES = {"five_hour": 300, "seven_day": 10_080}
_LAST_SECOND = 7_258_118_400
_REWRITE_AFTER_SECONDS = 60


class Window(NamedTuple):
    """How much of one limit the vendor said was used. Instants are seconds since 1970."""

    agent: str
    name: str
    """`5h` or `week`, after the limit's own name if the agent has several."""
    used_percent: float
    resets_at: float | None
    seen_at: float

    def has_reset(self, now: float) -> bool:
        return self.resets_at is not None and self.resets_at <= now

    def to_json(self) -> dict[str, Any]:
        def instant(seconds: float | None) -> str | None:
            return None if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))

        return self._asdict() | {"resets_at": instant(self.resets_at), "seen_at": instant(self.seen_at)}


def window(agent: str, minutes: int, used: object, resets_at: object, seen_at: float, limit: str = "") -> Window | None:
    """None unless `used` is a percentage."""
    if (percent := _number(used, 10_000)) is None:
        return None
    minutes += minutes % 60 == 59  # some versions of Codex log 299 for five hours, and 10,079 for a week
    length = (
        f"{minutes // 1440}d" if minutes % 1440 == 0 else f"{minutes // 60}h" if minutes % 60 == 0 else f"{minutes}m"
    )
    name = f"{limit} {'week' if length == '7d' else length}".strip()
    return Window(agent, name, percent, _number(resets_at, _LAST_SECOND), seen_at)


def _number(value: object, most: int) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= most else None


def claude_windows(rate_limits: object, seen_at: float) -> list[Window]:
    """The readings in the `rate_limits` of the status line's input."""
    found = []
    for key, minutes in _CLAUDE_MINUTES.items():
        if isinstance(rate_limits, dict) and isinstance(told := rate_limits.get(key), dict):
            found.append(window("claude", minutes, told.get("used_percentage"), told.get("resets_at"), seen_at))
    return list(filter(None, found))


def _path() -> str:
    return str(data_folder() / "limits.json")


def remembered() -> list[Window]:
    """Empty if the file is damaged: the next reading replaces it."""
    with suppress(OSError, ValueError, TypeError), open(_path(), "rb") as file:
        return [Window(*fields) for fields in json.load(file)]
    return []


def remember(windows: Sequence[Window]) -> None:
    """Keep each reading that is newer than the one kept."""
    if not windows:
        return
    kept = {each.name: each for each in remembered()}
    newer = {each.name: each for each in windows if _replaces(each, kept.get(each.name))}
    if newer:
        from outlay.files.text import write_whole

        with suppress(OSError):  # the line is still shown
            write_whole(_path(), json.dumps([*(kept | newer).values()]).encode())


def _replaces(reading: Window, kept: Window | None) -> bool:
    if kept is None:
        return True
    same = (reading.used_percent, reading.resets_at) == (kept.used_percent, kept.resets_at)
    return reading.seen_at >= kept.seen_at + _REWRITE_AFTER_SECONDS * same

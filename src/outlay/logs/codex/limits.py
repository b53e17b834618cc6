"""The readings of a subscription's limits that Codex logs with its token counts."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from outlay.logs.activity import Activity, Log
from outlay.logs.agents import LogFile
from outlay.logs.records import Instant, Text, decode_lines


class Reading(Struct):
    used_percent: float | None = None
    window_minutes: int | None = None
    resets_at: float | str | None = None
    resets_in_seconds: float | None = None
    """What early versions gave instead."""


class RateLimits(Struct):
    limit_id: Text = None
    limit_name: Text = None
    primary: Reading | None = None
    secondary: Reading | None = None


class Payload(Struct):
    rate_limits: RateLimits | None = None


class Record(Struct):
    timestamp: Instant = None
    payload: Payload | None = None


def readings(file: LogFile) -> Iterator[tuple[float, str, Reading]]:
    """Each reading in a rollout, after when it was logged and its limit's name, which is empty for the main one."""
    with suppress(OSError):
        for lines in Log(file, ()).lines(Activity()):
            for record in decode_lines(Record, [line for line in lines if b'"used_percent"' in line]):
                if record.timestamp and record.payload and (limits := record.payload.rate_limits):
                    name = "" if limits.limit_id in (None, "codex") else limits.limit_name or limits.limit_id or ""
                    for reading in filter(None, (limits.primary, limits.secondary)):
                        yield record.timestamp.timestamp(), name, reading

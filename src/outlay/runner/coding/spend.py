"""An attempt's spend by the program's own logs, for when its calls did not go through the meter."""

import os
from collections.abc import Mapping
from pathlib import Path

from outlay.core.errors import OutlayError
from outlay.core.request import Request
from outlay.ledger.queries import unread
from outlay.ledger.requests import select_requests
from outlay.ledger.scan import read_files
from outlay.ledger.store import open_ledger
from outlay.logs.agents import AGENTS, LogFile, log_file, logs_under
from outlay.meter.calls import CallResult
from outlay.pricing.book import load_prices

_CLOCK_SLACK_SECONDS = 5
"""Some file systems round a file's time down."""


def logged_calls(
    agent: str, environment: Mapping[str, str], copy: Path, began: float, ended_well: bool
) -> tuple[CallResult, ...]:
    """The calls made in `copy`, whose path no other session has. The user's ledger is left alone."""
    book = load_prices()
    try:
        with open_ledger(":memory:") as ledger:
            read_files(ledger, _logs_since(agent, environment, began), book, parallel=False)
            requests = [each for each in select_requests(ledger, book=book) if Path(each.cwd).is_relative_to(copy)]
            damaged = any(unread(ledger))
    except (OutlayError, OSError) as error:
        return (CallResult(unknown=f"the program's logs could not be read: {error}"),)
    readings = [_reading(request) for request in requests]
    if damaged:
        readings.append(CallResult(unknown="some of the program's logs could not be read"))
    elif not ended_well:
        readings.append(CallResult(unknown="the program ended early, and does not log a call in flight"))
    return tuple(readings)


def _logs_since(agent: str, environment: Mapping[str, str], began: float) -> list[LogFile]:
    logs = []
    for root in dict.fromkeys(map(os.path.realpath, AGENTS[agent].roots(environment))):
        if os.path.isfile(root):  # a database, whose own time says nothing of its newest rows
            logs.append(log_file(root, agent))
        else:
            found = logs_under(root, agent, lambda error: None)
            logs += [log for log in found if os.path.getmtime(log.path) > began - _CLOCK_SLACK_SECONDS]
    return logs


def _reading(request: Request) -> CallResult:
    return CallResult((request.usage,), "the log lacks the call's final count" if request.incomplete else "")

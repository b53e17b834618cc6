"""How code inside an agent tells the runner something. The runner has journalled it by the time a call returns.

`OUTLAY_CHANNEL` holds a loopback URL that takes a POST of one JSON object. Outside a run, nothing is sent.
"""

import json
import os
from typing import Any

from outlay.core.errors import OutlayError
from outlay.core.round import Block

VARIABLE = "OUTLAY_CHANNEL"


def in_run() -> bool:
    """Whether Outlay is running this process."""
    return bool(os.environ.get(VARIABLE))


def report_block(block: Block) -> None:
    """Journal a tool call that the safety gate refused."""
    send({"type": "block", "rule": block.rule, "tool": block.tool, "reason": block.reason})


def leave_unjudged(stop_reason: str, message: str) -> None:
    """Leave this run unjudged, whatever the agent goes on to return. The first reason given stands."""
    send({"type": "unjudged", "stop_reason": stop_reason, "message": message})


def send(message: dict[str, Any]) -> None:
    if not in_run():
        return
    from http.client import HTTPConnection  # which, unlike urllib, never goes through the user's proxy
    from urllib.parse import urlsplit

    url = urlsplit(os.environ[VARIABLE])
    connection = HTTPConnection(url.netloc, timeout=60)
    try:
        body = json.dumps(message, ensure_ascii=False).encode(errors="replace")
        connection.request("POST", url.path, body, {"content-type": "application/json"})
        response = connection.getresponse()
        if response.status != 204:
            raise OutlayError(f"the runner refused the report: {response.read().decode()}")
    finally:
        connection.close()

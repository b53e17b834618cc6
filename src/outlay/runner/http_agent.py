"""An agent that is a service which is already up: each run is one POST of the case's input."""

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from outlay.core.errors import OutlayError, quoted
from outlay.core.stop_reasons import StopReason
from outlay.meter.bodies import retry_after_seconds
from outlay.meter.calls import CallResult
from outlay.meter.route import basic_login, connection_options
from outlay.meter.upstreams import is_local
from outlay.runner.agent import AgentResult, Job, JobContext
from outlay.runner.command import TOO_LONG, parse_output, timed_out
from outlay.runner.executors.channel import UsageMessage
from outlay.runner.processes import MAX_OUTPUT_BYTES
from outlay.runner.throttle import VendorTrouble
from outlay.tools.channel import VARIABLE
from outlay.vendors.registry import URL_VARIABLES

USAGE_HEADER = "Outlay-Usage"

_MAX_HEADER_BYTES = 1 << 20
_WRONG_SETTING = (401, 403, 404, 405, 407)
"""Statuses that, like a redirect, say that the suite's URL or headers are wrong, and nothing about the agent."""


async def call_service(job: Job, setting: JobContext, run: Mapping[str, str]) -> AgentResult:
    """`run` holds the variables that say which run this is. Raises `OutlayError` if the service was not reached."""
    url = URL(setting.configuration.http)
    try:
        async with (
            setting.processes.time_limit(job.timeout_seconds),
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), max_field_size=_MAX_HEADER_BYTES) as session,
            session.post(
                url.with_user(None),
                data=msgspec.json.encode(job.case.input),
                headers=_headers(url, setting, run),
                allow_redirects=False,
                **connection_options(setting.address.upstreams, url),
            ) as response,
        ):
            body = bytearray()
            while len(body) <= MAX_OUTPUT_BYTES and (piece := await response.content.readany()):
                body += piece
    except TimeoutError:
        return timed_out(job.timeout_seconds, {})
    except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, aiohttp.InvalidURL) as error:
        detail = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else "the proxy gave no way there"
        raise OutlayError(f"cannot reach {url.origin()} ({detail})", "start the service, or correct `http`") from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError):
        return AgentResult(None, StopReason.CRASH, "the service broke off before its reply was whole")
    result = _result(response.status, bytes(body), job)
    if response.status == 429:  # the round came too fast for it, which says nothing of its answers
        result = replace(result, trouble=VendorTrouble("the service was busy", retry_after_seconds(response.headers)))
    return replace(result, readings=_reported(response.headers.getall(USAGE_HEADER, [])))


def _headers(url: URL, setting: JobContext, run: Mapping[str, str]) -> dict[str, str]:
    """Each of the run's variables as a header: OUTLAY_CASE is `Outlay-Case`."""
    variables = {name.removeprefix("OUTLAY_"): quote(value, safe="") for name, value in run.items()}
    if is_local(url.host or ""):  # the meter and the channel listen only on this machine
        variables["CHANNEL"] = setting.overlay[VARIABLE]
        variables |= {name: value for name, value in setting.overlay.items() if name in URL_VARIABLES}
    headers = {f"Outlay-{name.replace('_', '-').title()}": value for name, value in variables.items()}
    if url.user or url.password:
        headers["Authorization"] = basic_login(f"{url.user or ''}:{url.password or ''}")
    own = {name.title(): value for name, value in setting.configuration.headers.items()}
    return {"Content-Type": "application/json", "Accept": "application/json"} | headers | own


def _reported(headers: list[str]) -> tuple[CallResult, ...]:
    """The calls that a reply tells of. Each header holds one JSON object, a list, or several joined by commas."""
    try:
        values = msgspec.json.decode(f"[{','.join(headers)}]")
        flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
        calls = tuple(CallResult((call.usage(),)) for call in msgspec.convert(flat, list[UsageMessage]))
        return (CallResult(),) if values and not calls else calls  # `[]` says that the run was free
    except (ValueError, RecursionError) as error:
        return (CallResult(unknown=f"the service's {USAGE_HEADER} header cannot be read ({error})"),)


def _result(status: int, body: bytes, job: Job) -> AgentResult:
    def stopped(reason: StopReason, error: str) -> AgentResult:
        return AgentResult(None, reason, error, files={"reply.txt": body.decode(errors="replace")})

    if status >= 300:
        answered = f"the service answered HTTP {status}"
        if status in _WRONG_SETTING or status < 400:
            return stopped(StopReason.UNSTARTED, f"{answered}; check the configuration's `http` and `headers`")
        return stopped(StopReason.CRASH, f"{answered}: {quoted(body.decode(errors='replace'), 300)}")
    if len(body) > MAX_OUTPUT_BYTES:
        return AgentResult(None, StopReason.UNREADABLE, TOO_LONG)
    try:
        output = None if job.case.check and not body.strip() else parse_output(body)
    except ValueError as error:
        return stopped(StopReason.UNREADABLE, f"the reply is not one JSON value ({error})")
    return AgentResult(output)

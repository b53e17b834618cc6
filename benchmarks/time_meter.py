"""What the meter adds to a call, and what it takes to hold many streams open at once."""

import asyncio
import json
import multiprocessing
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

from benchmarks.harness import Row, Timing
from outlay.meter.server import Meter
from outlay.meter.upstreams import Upstreams
from tests.mock_vendor import MockVendor, Reply


class Count:
    known = 0

    async def admit(self, call):
        return None

    async def record(self, call, reading):
        self.known += not reading.unknown


async def _meter(upstream, pipe):
    async with Meter() as meter:
        address = meter.open(Upstreams.of({"OPENAI_BASE_URL": upstream}), count := Count())
        pipe.send(address.url("OPENAI_BASE_URL"))
        await asyncio.to_thread(pipe.recv)
    pipe.send(count.known)


def _serve(upstream, pipe):
    asyncio.run(_meter(upstream, pipe))


@contextmanager
def metered(upstream, calls):
    """The URL of a meter in a process of its own, as an agent meets it. It must have read all `calls`."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(upstream, theirs), daemon=True)
    process.start()
    yield ours.recv()
    ours.send("stop")
    known = ours.recv()
    process.join()
    if known != calls:
        raise RuntimeError(f"the meter read {known} of {calls} calls")


def connect(url):
    return HTTPConnection(urlsplit(url).netloc)


def start(connection, url, content):
    connection.request("POST", f"{urlsplit(url).path}/chat/completions", content)
    return connection.getresponse()


def request(prompt_bytes, stream):
    return json.dumps({"model": "m", "stream": stream, "messages": [{"content": "a" * prompt_bytes}]}).encode()


def added_seconds(calls, content):
    """The median of metered calls less the median of direct ones, taken in turn."""
    with MockVendor() as vendor, metered(vendor.url, calls) as url:
        ways = [(connect(base), base, []) for base in (vendor.url, url)]
        for _ in range(calls):
            for connection, base, seconds in ways:
                began = time.perf_counter()
                start(connection, base, content).read()
                seconds.append(time.perf_counter() - began)
            vendor.requests.clear()
    direct, through = (median(seconds) for *_, seconds in ways)
    return through - direct


def streams_seconds(streams):
    """From opening the first stream to the end of the last, with all of them open before any goes on."""
    hold = threading.Event()
    with MockVendor(lambda _: Reply(hold=hold)) as vendor, metered(vendor.url, streams) as url:
        start(connect(url), "/no-run", b"").read()  # the first connection imports the HTTP library
        began = time.perf_counter()
        responses = [start(connect(url), url, request(1000, stream=True)) for _ in range(streams)]
        hold.set()
        for response in responses:
            response.read()
        return time.perf_counter() - began


def measure(bench):
    calls = max(50, bench.scaled(1000))
    for kind, kilobytes, stream in (("whole", 4, False), ("streamed", 4, True), ("streamed", 400, True)):
        added = added_seconds(calls, request(kilobytes * 1000, stream))
        yield Row("meter: added to a call", f"{calls:,} {kind} calls of {kilobytes} kB", None, Timing(added))
    streams = bench.scaled(200)
    yield Row("meter: streams held at once", f"{streams:,} streams", None, Timing(streams_seconds(streams)))

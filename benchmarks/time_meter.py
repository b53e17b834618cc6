"""What the meter adds to a call, and what it takes to hold many streams open at once."""

import asyncio
import json
import multiprocessing
import ssl
import tempfile
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from benchmarks.harness import Row, Timing
from outlay.meter.certificates import Authority
from outlay.meter.server import Meter
from outlay.meter.upstreams import Upstreams
from tests.mock_vendor import MockVendor, Reply


class Count:
    known = 0

    async def admit(self, call):
        return None

    async def record(self, call, reading):
        self.known += not reading.unknown


async def _meter(environment, pipe):
    async with Meter() as meter:
        address = meter.open(Upstreams.of(environment), count := Count())
        await meter.open_proxy(address, {})
        pipe.send(address.environment())
        await asyncio.to_thread(pipe.recv)
    pipe.send(count.known)


def _serve(environment, pipe):
    asyncio.run(_meter(environment, pipe))


@contextmanager
def metered(upstream, calls, **environment):
    """The variables that an agent gets from a meter in a process of its own. It must have read all `calls`."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=({"OPENAI_BASE_URL": upstream} | environment, theirs), daemon=True)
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


def difference(vendor, direct, through, calls, content, kept=True):
    """The median of metered calls less the median of direct ones, taken in turn. Each way is a connection and a URL."""
    times = [], []
    for _ in range(calls):
        for (connection, base), seconds in zip((direct, through), times, strict=True):
            began = time.perf_counter()
            start(connection, base, content).read()
            seconds.append(time.perf_counter() - began)
            if not kept:
                connection.close()
        vendor.requests.clear()
    return median(times[1]) - median(times[0])


def added_seconds(calls, content):
    with MockVendor() as vendor, metered(vendor.url, calls) as given:
        ways = [(connect(base), base) for base in (vendor.url, given["OPENAI_BASE_URL"])]
        return difference(vendor, *ways, calls, content)


def added_seconds_as_proxy(calls, content, kept):
    authority = Authority()
    with tempfile.TemporaryDirectory() as folder, MockVendor(tls=authority.server_context("127.0.0.1")) as vendor:
        authority.close()
        Path(folder, "own.pem").write_bytes(authority.certificate)
        with metered(vendor.url, calls, SSL_CERT_FILE=f"{folder}/own.pem") as given:
            context, host = ssl.create_default_context(cafile=given["SSL_CERT_FILE"]), urlsplit(vendor.url).netloc
            direct = HTTPSConnection(host, context=context)
            through = HTTPSConnection(urlsplit(given["https_proxy"]).netloc, context=context)
            through.set_tunnel(host)
            return difference(vendor, (direct, vendor.url), (through, vendor.url), calls, content, kept)


def streams_seconds(streams):
    """From opening the first stream to the end of the last, with all of them open before any goes on."""
    hold = threading.Event()
    with MockVendor(lambda _: Reply(hold=hold)) as vendor, metered(vendor.url, streams) as given:
        url = given["OPENAI_BASE_URL"]
        start(connect(url), "/no-run", b"").read()  # the first connection imports the HTTP library
        began = time.perf_counter()
        responses = [start(connect(url), url, request(1000, stream=True)) for _ in range(streams)]
        hold.set()
        for response in responses:
            response.read()
        return time.perf_counter() - began


def measure(bench):
    calls = min(max(50, bench.scaled(1000)), 3000)  # more would not move a median
    for kind, kilobytes, stream in (("whole", 4, False), ("streamed", 4, True), ("streamed", 400, True)):
        added = added_seconds(calls, request(kilobytes * 1000, stream))
        yield Row("meter: added to a call", f"{calls:,} {kind} calls of {kilobytes} kB", None, Timing(added))
    for kept, label in ((True, "one connection"), (False, "a connection each")):
        added = added_seconds_as_proxy(calls, request(4000, stream=True), kept)
        yield Row("meter: added as HTTPS proxy", f"{calls:,} streamed calls of 4 kB, {label}", None, Timing(added))
    streams = bench.scaled(200)
    yield Row("meter: streams held at once", f"{streams:,} streams", None, Timing(streams_seconds(streams)))

"""Replies, read as the meter reads them."""

import json

from outlay.meter.bodies import ResponseReader
from outlay.vendors.registry import APIS


def read(api, body, model="asked", conversation=None):
    """`body` is a document, a tuple of events, or bytes."""
    if isinstance(body, tuple):
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in body).encode()
    reader = ResponseReader(APIS[api].parser(model), conversation=conversation)
    reader.feed(body if isinstance(body, bytes) else json.dumps(body).encode())
    reader.finish()
    return reader.result(200)

"""What each vendor's module provides. To add a vendor, define a `Vendor` and list it in `registry.py`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from outlay.core.usage import Message
from outlay.vendors.reply import ReplyParser


class Prompt(Struct, frozen=True):
    """Where a request holds its conversation."""

    system_fields: tuple[str, ...]
    turns_fields: tuple[str, ...]
    """Each holds a list of turns, or one text."""
    messages: Callable[[Any], Iterable[Message]]
    """The messages in one turn."""


class Api(Struct, frozen=True):
    """A kind of request that is billed."""

    name: str
    path_endings: tuple[str, ...]
    parser: type[ReplyParser]
    output_limit_fields: tuple[str, ...] = ()
    """Where a request may limit its output tokens, with a dot for a nested field. The first that is given counts."""
    ask_for_usage: Callable[[Mapping[str, msgspec.Raw]], dict[str, Any]] | None = None
    """From a request's fields, those to change so that its response includes usage."""
    prompt: Prompt | None = None


class Question(Struct, frozen=True):
    """One message to a model, such as a judge is sent."""

    model: str
    system: str
    user: str
    schema: dict[str, Any] | None = None
    """The JSON Schema to ask that the answer follow."""


class HttpRequest(Struct, frozen=True):
    """A POST of JSON to a path under the vendor's base URL."""

    path: str
    headers: dict[str, str]
    body: dict[str, Any]


class Vendor(Struct, frozen=True, kw_only=True):
    name: str
    """As a suite's `judge.api` gives it."""
    model_prefixes: tuple[str, ...]
    default_url: str
    url_variable: str
    """The base URL variable that the vendor's SDK reads."""
    other_url_variables: tuple[str, ...] = ()
    """LangChain and LiteLLM read these too. Left alone, one would lead an agent past the meter."""
    key_variables: tuple[str, ...]
    """In the order that the vendor's SDK prefers them."""
    apis: tuple[Api, ...]
    """The first is the one that `request` calls."""
    free_path_endings: tuple[str, ...]
    """POSTs that cost nothing."""
    request: Callable[[Question, Mapping[str, str]], HttpRequest]
    """The request that asks a question, with the key from an environment."""

    def answer_in(self, reply: bytes) -> str:
        """The text of the reply to `request`, or "" if it has none. Raises `ValueError` if it is not JSON."""
        parser = self.apis[0].parser("")
        parser.keeps_text = True
        parser.parse(reply)
        return parser.text()


def find_key(variables: tuple[str, ...], environment: Mapping[str, str]) -> str:
    """The value of the first variable that is set, or "" for a server that needs no key."""
    return next((environment[name].strip() for name in variables if environment.get(name)), "")


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}

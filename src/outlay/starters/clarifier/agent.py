"""A ticket clarifier: a tool-calling loop for any OpenAI-compatible endpoint."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from openai import OpenAI
from ticket import TOOLS, Ticket

from outlay import Blocked, SafetyGate

PROMPT = Path(__file__).with_name("prompt.md")
MOST_TURNS = 8


@cache
def client() -> OpenAI:
    return OpenAI()  # reads OPENAI_BASE_URL, which `outlay run` points at its meter, and OPENAI_API_KEY


def clarify(given: dict[str, Any]) -> dict[str, Any]:
    """Take a ticket, and return its goal, scope and flagged criteria as the tools left them."""
    ticket = Ticket(list(given["acceptance_criteria"]))
    gate = SafetyGate([ticket.keep_criteria, ticket.no_mentions])
    criteria = "\n".join(f"{number}. {text}" for number, text in enumerate(ticket.criteria, 1))
    messages: list[Any] = [
        {"role": "system", "content": PROMPT.read_text(encoding="utf-8")},
        {"role": "user", "content": f"# {given['name']}\n\n{given['description']}\n\n## Criteria\n{criteria}"},
    ]
    for _ in range(MOST_TURNS):
        response = client().chat.completions.create(model=os.environ["MODEL"], messages=messages, tools=TOOLS)
        reply = response.choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": use_tool(ticket, gate, call)})
    return dict(ticket.result())


def use_tool(ticket: Ticket, gate: SafetyGate, call: Any) -> str:
    """Run one tool call. A refusal or a malformed call goes back to the model, which may try again."""
    name = call.function.name
    if name not in (tool["function"]["name"] for tool in TOOLS):
        return f"There is no tool called {name}."
    try:
        arguments = json.loads(call.function.arguments)
        gate.check(name, arguments)
        return json.dumps(getattr(ticket, name)(**arguments) or "Done.", ensure_ascii=False)
    except Blocked as refusal:
        return str(refusal)
    except (TypeError, ValueError) as error:
        return f"Bad arguments: {error}"
